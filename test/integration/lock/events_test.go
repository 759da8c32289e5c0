package lock

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func kindsOf(events []redlock.Event) []redlock.EventKind {
	var kinds []redlock.EventKind
	for _, e := range events {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

// The observer sees a lease's whole life in order, with the numbers that the validity came from.
func TestEventsTellTheStoryOfALease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	rival, l := f.locker(longDelay).hold("job"), f.locker(longDelay)
	waiter := l.queue(context.WithValue(f.ctx, traceKey{}, "trace"), "job")
	require.NoError(t, rival.Release(f.ctx))
	lease := f.granted(waiter)
	require.NoError(t, lease.Extend(f.ctx))
	require.NoError(t, lease.Release(f.ctx))

	events := l.events("job")
	require.Equal(t,
		[]redlock.EventKind{redlock.EventRefused, redlock.EventAcquired, redlock.EventRenewed, redlock.EventReleased},
		slices.Compact(kindsOf(events)))
	refused, last := events[0], events[len(events)-3:]
	requireHeld(t, refused.Err)
	assert.Zero(t, refused.Token)
	assert.Len(t, refused.Votes, 3)
	for _, e := range last {
		assert.Equal(t, lease.Token(), e.Token)
		assert.Equal(t, "trace", e.Context.Value(traceKey{}))
		assert.Positive(t, e.Elapsed)
		assert.NoError(t, e.Err)
	}
	for _, e := range last[:2] {
		assert.Equal(t, long, e.TTL)
		assert.Equal(t, long/100+2*time.Millisecond, e.Drift)
		assert.Equal(t, e.Start.Add(e.TTL-e.Drift), e.ValidUntil)
		assert.Len(t, e.Votes, 3)
	}
	assert.GreaterOrEqual(t, last[0].Waited, last[0].Start.Sub(refused.Start))
	assert.Equal(t, last[0].Start, last[2].Start)
}

// However a lease ends, it has exactly one final event, so a gauge of held locks stays true.
func TestEveryLeaseEndsWithOneEvent(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	released, handed, stolen := l.take("released"), l.take("handed over"), l.hold("stolen")
	expired, closed := l.take("expired", redlock.WithTTL(glance), redlock.WithoutRenewal()), l.take("closed")
	l.once("once")

	require.NoError(t, released.Release(f.ctx))
	handOver(t, handed)
	f.plant("stolen", "thief")
	require.ErrorIs(t, stolen.Extend(f.ctx), redlock.ErrLost)
	assert.ErrorIs(t, l.awaitEvents("expired", redlock.EventLost, 1).Err, redlock.ErrLost)
	require.NoError(t, l.Close())
	for _, lease := range []*redlock.Lease{released, handed, stolen, expired, closed} {
		_ = lease.Release(f.ctx)
	}

	for name, end := range map[string]redlock.EventKind{
		"released": redlock.EventReleased, "handed over": redlock.EventReleased, "closed": redlock.EventReleased,
		"once": redlock.EventReleased, "stolen": redlock.EventLost, "expired": redlock.EventLost,
	} {
		got := l.events(name, redlock.EventAcquired, redlock.EventReleased, redlock.EventLost)
		assert.Equal(t, []redlock.EventKind{redlock.EventAcquired, end}, kindsOf(got), name)
	}
}
