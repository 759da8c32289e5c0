package lock

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// forEachWipe runs test on fleets of one and three, with each way to make every node forget.
func forEachWipe(t *testing.T, test func(t *testing.T, f *fleet, wipe func())) {
	for name, wipe := range map[string]func(*fleet){
		"restart":  func(f *fleet) { f.Restart(servers.Empty, f.orAll(nil)...) },
		"FLUSHALL": func(f *fleet) { f.run([]any{"FLUSHALL"}) },
	} {
		for _, size := range []int{1, 3} {
			t.Run(fmt.Sprint(name, " of ", size), func(t *testing.T) {
				t.Parallel()
				f := usedFleet(t, size)
				test(t, f, func() { wipe(f) })
			})
		}
	}
}

// The holder is cut off, so only the nodes can keep the rival out.
func TestWipeOfEveryNodeAdmitsNobodyEarly(t *testing.T) {
	t.Parallel()
	forEachWipe(t, func(_ *testing.T, f *fleet, wipe func()) {
		holder := f.locker(briefDelay)
		lease := holder.hold("job", shortTTL)
		holder.die()
		wipe()
		f.locker(briefDelay).takeAfter(lease, shortTTL)
	})
}

func TestLeaseOutlivesAWipeOfEveryNode(t *testing.T) {
	t.Parallel()
	forEachWipe(t, func(t *testing.T, f *fleet, wipe func()) {
		holder := f.locker()
		lease := holder.hold("job", redlock.WithTTL(3*short))
		holder.awaitIdle()
		wipe()
		promised := lease.ValidUntil()

		await(t, "it is renewed or lost", func() bool {
			return lease.ValidUntil().After(promised.Add(glance)) || lease.Context().Err() != nil
		})
		requireAlive(t, lease)
		_ = f.locker().refusal("job")
		assert.NoError(t, lease.Extend(f.ctx))
	})
}

func TestForceDuringAQuarantineStopsAReclaim(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	lease := f.locker().hold("job")
	f.Restart(servers.Empty, 0)
	require.NoError(t, f.locker().ForceRelease(f.ctx, "job"))
	assert.Error(t, lease.Extend(f.ctx))
	assert.Empty(t, f.value("job", 0))
}

func TestNewServersWaitUntilInit(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	l := f.locker()
	err := l.refusal("job")
	requireNoQuorum(t, err)
	assert.ErrorContains(t, err, "redlock init")

	require.NoError(t, l.Init(f.ctx))
	lease := l.take("job", redlock.WithMaxWait(0))
	require.NoError(t, f.locker().Init(f.ctx), "a fleet that votes already")
	assert.NoError(t, lease.Extend(f.ctx))
}

func TestInitRefusesAFleetThatIsOnlyPartlyBlank(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.Restart(servers.Empty, 0, 1)
	l := f.locker()
	requireNoQuorum(t, l.Init(f.ctx))
	requireNoQuorum(t, l.refusal("job"))
}

// awaitAge waits until the servers have run for longer than d. They count whole seconds, rounded either way.
func (f *fleet) awaitAge(d time.Duration) {
	f.t.Helper()
	f.awaitOn(nil, "the server is old enough", func(i int) bool {
		seconds, _ := strconv.Atoi(f.admin(i).InfoMap(f.ctx, "server").Item("Server", "uptime_in_seconds"))
		return time.Duration(seconds-1)*time.Second > d
	})
}

func TestBlankServerOlderThanTheRejoinDelayGrantsAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	f.awaitAge(short)
	f.locker(briefDelay).take("job", shortTTL, redlock.WithMaxWait(0))
}

func TestOldServerThatWasFlushedIsNotNew(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	f.awaitAge(short)
	f.run([]any{"FLUSHDB"})
	votesWith(t, f.locker(briefDelay).refusal("job", shortTTL), redlock.VoteQuarantined, 1)
}

func TestDeadReplicaStopsNothing(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	replica := f.replicaOf(0)
	l := f.locker(briefDelay)
	lease := l.take("job", shortTTL)
	require.NoError(t, replica.Do(f.ctx, servers.Kill))

	killed := time.Now()
	for l.awaitNext("job", redlock.EventRenewed).Start.Before(killed.Add(short)) {
		requireAlive(t, lease)
	}
	f.locker(briefDelay).take("other", shortTTL, redlock.WithMaxWait(0))
}

func TestDeadHoldersLockIsFreeAsItsKeysExpire(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	holder, next := f.locker(), f.locker()
	holder.hold("job", shortTTL)
	holder.die()
	for i := range f.Servers {
		assert.LessOrEqual(t, f.admin(i).PTTL(f.ctx, prefix+"job").Val(), short)
	}
	f.awaitNoKey("job")
	time.Sleep(5 * time.Millisecond) // the nodes round to a millisecond
	next.take("job", redlock.WithMaxWait(0))
}
