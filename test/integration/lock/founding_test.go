package lock

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// After Init, the first TryAcquire on a new fleet succeeds, and any minority may die a moment later.
func TestNewFleetWorksAtOnce(t *testing.T) {
	t.Parallel()
	for size, dead := range map[int][]int{1: nil, 2: nil, 3: {0}, 5: {3, 4}} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, size).init()
			lease, err := f.locker().TryAcquire(f.ctx, "job", longTTL)
			require.NoError(t, err)

			f.Kill(dead...)
			_, err = f.locker().TryAcquire(f.ctx, "another job", longTTL)
			assert.NoError(t, err)
			assert.NoError(t, lease.Extend(f.ctx))
		})
	}
}

// race runs call on each of n new lockers, all at the same moment.
func (f *fleet) race(n int, call func(i int, l *locker) error) []error {
	errs, gun := make([]error, n), make(chan struct{})
	var all sync.WaitGroup
	for i := range n {
		l := f.locker(briefDelay)
		all.Go(func() {
			<-gun
			errs[i] = call(i, l)
		})
	}
	close(gun)
	all.Wait()
	return errs
}

func TestRacingInitsAllSucceed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5)
	for range 3 {
		f.run([]any{"FLUSHALL"})
		require.NoError(t, errors.Join(f.race(6, func(_ int, l *locker) error {
			return errors.Join(l.Init(f.ctx), l.Close())
		})...))
	}
}

// Clients that race to be the first on old, blank servers all succeed. Of those that want one
// name, one gets it, and the rest are told that it is held.
func TestRacingFounders(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5)
	f.awaitAge(short)
	names := []string{"one", "another", "a third", "shared", "shared", "shared"}
	errs := f.race(len(names), func(i int, l *locker) error { return errorOf(l.TryAcquire(f.ctx, names[i], longTTL)) })

	require.NoError(t, errors.Join(errs[:3]...))
	refusals := slices.DeleteFunc(errs[3:], func(err error) bool { return err == nil })
	require.Len(t, refusals, 2)
	for _, err := range refusals {
		requireHeld(t, err)
	}
}

// With a node down, blank nodes may be a wiped majority of an old fleet. They wait out the delay.
func TestFirstBootWithANodeDown(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	f.Kill(2)
	l := f.locker(briefDelay)

	assert.GreaterOrEqual(t, timed(func() { l.take("job", shortTTL) }), short)
	first := l.awaitEvents("job", redlock.EventRefused, 1).Err
	requireNoQuorum(t, first)
	assert.ErrorContains(t, first, "quarantined")
}

// Init needs every node. Once the last is up it founds the fleet, also for those who wait already.
func TestLateNodeCompletesTheFounding(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	f.Kill(2)
	waiter := f.locker(longDelay).queue(f.ctx, "job")
	requireNoQuorum(t, f.locker(longDelay).Init(f.ctx))

	f.Restart(servers.Empty, 2)
	f.init(longDelay)
	f.granted(waiter)
}

// A client that lists only part of a fleet gains nothing from the fleet's founding.
func TestFoundingVouchesForOneFleetOnly(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	votesWith(t, f.lockerOn(f.Clients()[:3]).refusal("job"), redlock.VoteQuarantined, 2)
}
