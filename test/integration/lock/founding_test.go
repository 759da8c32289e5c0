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

// The first TryAcquire on a new fleet succeeds, and any minority may die a moment later.
func TestNewFleetWorksAtOnce(t *testing.T) {
	t.Parallel()
	for size, dead := range map[int][]int{1: nil, 2: nil, 3: {0}, 5: {3, 4}} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, size)
			lease, err := f.locker().TryAcquire(f.ctx, "job", longTTL)
			require.NoError(t, err)

			f.Kill(dead...)
			_, err = f.locker().TryAcquire(f.ctx, "another job", longTTL)
			assert.NoError(t, err)
			assert.NoError(t, lease.Extend(f.ctx))
		})
	}
}

// race runs one TryAcquire on each of n new lockers, all at the same moment.
func (f *fleet) race(n int, name func(i int) string) []error {
	errs, gun := make([]error, n), make(chan struct{})
	var all sync.WaitGroup
	for i := range n {
		l := f.locker()
		all.Go(func() {
			<-gun
			_, errs[i] = l.TryAcquire(f.ctx, name(i), longTTL)
		})
	}
	close(gun)
	all.Wait()
	return errs
}

// Clients that race to be the first on a new fleet all succeed.
func TestRacingFoundersAllSucceed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5)
	for round := range 5 {
		f.run([]any{"FLUSHALL"})
		require.NoError(t, errors.Join(f.race(6, func(i int) string { return fmt.Sprint("job", round, i) })...))
	}
}

// Of racing founders that want one name, one gets it, and the rest are told that it is held.
func TestRacingFoundersOfOneName(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5)
	for round := range 5 {
		f.run([]any{"FLUSHALL"})
		refusals := slices.DeleteFunc(f.race(4, func(int) string { return fmt.Sprint("job", round) }), func(err error) bool { return err == nil })
		require.Len(t, refusals, 3)
		for _, err := range refusals {
			requireHeld(t, err)
		}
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

// The fleet is founded as soon as its last node is up, without the rest of the delay.
func TestLateNodeCompletesTheFounding(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	f.Kill(2)
	waiter := f.locker().queue(f.ctx, "job")

	f.Restart(servers.Empty, 2)
	f.granted(waiter)
}

// A client that lists only part of a fleet gains nothing from the fleet's founding.
func TestFoundingVouchesForOneFleetOnly(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	f.run([]any{"HDEL", metaKey, "lists"}) // as if an earlier release had founded it, or the sizes would clash first

	votesWith(t, f.lockerOn(f.Clients()[:3]).refusal("job"), redlock.VoteQuarantined, 2)
}
