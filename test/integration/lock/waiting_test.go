package lock

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
)

// awaitSubscribers waits until a waiter listens on every node.
func (f *fleet) awaitSubscribers() {
	f.t.Helper()
	f.awaitOn(nil, "a waiter listens", func(i int) bool { return len(f.admin(i).PubSubChannels(f.ctx, "*").Val()) > 0 })
}

// requireServedInOrder fails if any waiter gets the lock before those ahead of it.
// It returns when the first got it.
func (f *fleet) requireServedInOrder(waiters []<-chan acquired) (first time.Time) {
	f.t.Helper()
	type turn struct {
		place int
		acquired
	}
	turns := make(chan turn, len(waiters))
	for place, waiter := range waiters {
		go func() { turns <- turn{place, <-waiter} }()
	}
	for place := range waiters {
		got := receive(f.t, turns)
		require.NoError(f.t, got.err)
		require.Equal(f.t, place, got.place)
		if place == 0 {
			first = time.Now()
		}
		require.NoError(f.t, got.lease.Release(f.ctx))
	}
	return first
}

// Lockers get the lock in the order in which they asked.
func TestFirstComeFirstServedAcrossLockers(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	holder := f.locker().hold("job")
	var waiters []<-chan acquired
	for range 8 {
		waiters = append(waiters, f.locker().queue(f.ctx, "job"))
	}

	require.NoError(t, holder.Release(f.ctx))
	f.requireServedInOrder(waiters)
}

// The goroutines of one locker get the lock in the order in which they asked.
func TestFirstComeFirstServedWithinALocker(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	holder := l.hold("job")
	waiters := []<-chan acquired{l.queue(f.ctx, "job")}
	for i := range 10 {
		waiters = append(waiters, l.joinLine("job", i))
	}

	require.NoError(t, holder.Release(f.ctx))
	f.requireServedInOrder(waiters)
}

// A holder that releases and asks again at once goes behind those who wait.
func TestNobodyPassesTheLine(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	alice := f.locker()
	holder := alice.hold("job")
	waiter := f.locker().queue(f.ctx, "job")

	require.NoError(t, holder.Release(f.ctx))
	requireHeld(t, alice.refusal("job"))
	f.granted(waiter)
}

// Waiters that die or cancel delay the rest only briefly, do not reorder them, and leave nothing behind.
func TestDeadWaitersDoNotStallTheLine(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	holder := f.locker().hold("job")
	ctx, cancel := context.WithCancel(f.ctx)
	var doomed []*locker
	var survivors []<-chan acquired
	for place := range 10 {
		switch l := f.locker(); place {
		case 0, 1, 6:
			l.queue(f.ctx, "job")
			doomed = append(doomed, l)
		case 3, 8:
			l.queue(ctx, "job")
		default:
			survivors = append(survivors, l.queue(f.ctx, "job"))
		}
	}
	cancel()
	for _, l := range doomed {
		l.die()
	}

	require.NoError(t, holder.Release(f.ctx))
	assert.Less(t, timed(func() { f.requireServedInOrder(survivors) }), soon)
	f.awaitOnlyMarker()
}

// A release wakes the waiter before its next poll, also after its subscriptions were killed.
func TestReleaseWakesTheWaiterAfterKilledSubscriptions(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	alice, bob := f.locker(), f.locker()
	// After the attempt that refreshes its ticket a waiter rests for 250 ms, so a shorter gap is a wake-up.
	// Load can only lengthen a gap, so one short one is proof.
	const halfAPoll = 125 * time.Millisecond
	for round := 0; ; round++ {
		require.Less(t, round, 10, "the waiter was never woken")
		name := fmt.Sprint("job", round)
		holder := alice.hold(name)
		waiter := bob.queue(f.ctx, name)
		f.awaitSubscribers()
		f.run([]any{"CLIENT", "KILL", "TYPE", "pubsub"})
		f.awaitSubscribers()

		poll := bob.awaitNext(name, redlock.EventRefused)
		require.NoError(t, holder.Release(f.ctx))
		f.granted(waiter)
		if bob.awaitEvents(name, redlock.EventAcquired, 1).Start.Sub(poll.Start) < halfAPoll {
			return
		}
	}
}

// A waiter whose wake-up is lost finds the free lock by polling.
func TestLostWakeUp(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	holder := f.locker().hold("job")
	f = f.ownLinksFor("subscribe")
	waiter := f.locker().queue(f.ctx, "job")
	f.awaitSubscribers()
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Replies, Lose: true}) })

	after(f.release(holder))
	assert.Less(t, timed(func() { f.granted(waiter) }), short)
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A hundred waiters cost the nodes what one does, and waiting longer takes no more memory.
func TestWaitingDoesNotFloodTheNodes(t *testing.T) {
	f := usedFleet(t, 3)
	holder, l := f.locker().hold("job"), f.locker()
	var group errgroup.Group
	for range 100 {
		group.Go(func() error { return l.Do(f.ctx, "job", nothing, longTTL) })
	}
	f.awaitSubscribers()
	time.Sleep(settle())

	heap, calls, start := liveHeap(), f.count(scriptCounter, 0), time.Now()
	time.Sleep(2 * time.Second)
	assert.Less(t, float64(f.count(scriptCounter, 0)-calls)/time.Since(start).Seconds(), 40.0, "script calls per second")
	assert.Less(t, f.admin(0).DBSize(f.ctx).Val(), int64(10))
	assert.Less(t, liveHeap()-heap, int64(1<<20))

	require.NoError(t, holder.Release(f.ctx))
	require.NoError(t, group.Wait())
}

// Past its bound a locker refuses at once, while its leases renew and release, and it recovers.
// The test runs alone because its goroutines would starve the others.
func TestOverloadRefusesButKeepsRenewing(t *testing.T) {
	f := usedFleet(t, 3)
	f.locker().hold("hot")
	l := f.locker(redlock.WithObserver(nil))
	lease := l.take("held", redlock.WithTTL(4*short))
	const limit, extra = 16384, 10
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	results := make(chan error, limit+extra)
	for range limit + extra {
		go func() { results <- l.Do(ctx, "hot", nothing) }()
	}
	for range extra {
		require.ErrorIs(t, receive(t, results), redlock.ErrOverloaded)
	}

	err := l.refusal("free")
	assert.ErrorIs(t, err, redlock.ErrOverloaded)
	assert.ErrorContains(t, err, "16384")
	before := lease.ValidUntil()
	await(t, "the lease is renewed", func() bool { return lease.ValidUntil().After(before) })
	require.NoError(t, lease.Release(f.ctx))

	cancel()
	for range limit {
		require.ErrorIs(t, receive(t, results), context.Canceled)
	}
	l.take("free")
}

// A goroutine that waited in its locker's line keeps its time of arrival before other lockers.
func TestLocalWaiterKeepsItsPlaceAcrossLockers(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	holder, alice, bob := f.locker().hold("job"), f.locker(), f.locker()
	first, second := alice.queue(f.ctx, "job"), alice.joinLine("job", 0)
	third := bob.queue(f.ctx, "job")

	require.NoError(t, holder.Release(f.ctx))
	lease := f.granted(first)
	alice.awaitNext("job", redlock.EventRefused)
	require.NoError(t, lease.Release(f.ctx))
	f.requireServedInOrder([]<-chan acquired{second, third})
}

// joinLine is queue for a goroutine behind others of its locker. The id tells its events from theirs.
func (l *locker) joinLine(name string, id int) <-chan acquired {
	l.f.t.Helper()
	waiter := l.start(context.WithValue(l.f.ctx, traceKey{}, id), name)
	await(l.f.t, "the goroutine is in line", func() bool {
		return slices.ContainsFunc(l.events(name), func(e redlock.Event) bool { return e.Context.Value(traceKey{}) == id })
	})
	return waiter
}

// With a bare majority alive every vote is needed, and contenders still all get their turns.
func TestContentionOnABareMajority(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	f.Kill(0)
	f.Pause(1)
	var (
		section criticalSection
		group   errgroup.Group
	)
	work := func(context.Context, *redlock.Lease) error { return section.pass() }
	for range 4 {
		l := f.locker(redlock.WithNodeTimeout(time.Second))
		group.Go(func() error { return repeat(20, func() error { return l.Do(f.ctx, "job", work, longTTL) }) })
	}
	require.NoError(t, group.Wait())
}
