package lock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

type leases = map[string]*redlock.Lease

func nothingForAll(context.Context, leases) error { return nil }

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("n%04d", i))
	}
	return names
}

// blockedDoAll returns once a DoAll of a, b and c waits for b, which the caller holds.
func (l *locker) blockedDoAll(ctx context.Context, fn func(context.Context, leases) error, opts ...redlock.LockOption) <-chan error {
	l.f.t.Helper()
	done := background(func() error {
		return l.DoAll(ctx, []string{"c", "b", "a"}, fn, append([]redlock.LockOption{longTTL}, opts...)...)
	})
	l.awaitEvents("b", redlock.EventRefused, 3)
	return done
}

// requireFree tries each name without waiting, right after the call that may have kept it.
func (l *locker) requireFree(names ...string) {
	l.f.t.Helper()
	require.NoError(l.f.t, l.DoAll(l.f.ctx, names, nothingForAll, redlock.WithMaxWait(soon)))
}

// shuffleNames has goroutines of each locker take random names in random order.
func shuffleNames(ctx context.Context, t *testing.T, lockers ...*redlock.Locker) {
	names := numbered(6)
	inside := map[string]*atomic.Int64{}
	for _, name := range names {
		inside[name] = new(atomic.Int64)
	}
	var all sync.WaitGroup
	for _, l := range slices.Repeat(lockers, 3) {
		all.Go(func() {
			for range 15 {
				var mine []string
				for _, i := range rand.Perm(len(names))[:2+rand.IntN(4)] {
					mine = append(mine, names[i])
				}
				assert.NoError(t, l.DoAll(ctx, mine, func(_ context.Context, held leases) error {
					assert.Len(t, held, len(mine))
					for _, name := range mine {
						assert.Zero(t, inside[name].Swap(held[name].Token()), "%s has another holder", name)
					}
					time.Sleep(time.Millisecond)
					for _, name := range mine {
						inside[name].Store(0)
					}
					return nil
				}, longTTL))
			}
		})
	}
	all.Wait()
}

func TestDoAllExcludesAndNeverDeadlocks(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	shuffleNames(f.ctx, t, f.locker().Locker, f.locker().Locker, f.locker().Locker)
}

func TestDoAllTakesTwentyFreeNamesInAboutAsManyCallsAsOne(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker().warm()
	calls := func(names []string) int {
		before := f.count(batchCounter)
		require.NoError(t, l.DoAll(f.ctx, names, nothingForAll, longTTL))
		return f.count(batchCounter) - before
	}
	assert.LessOrEqual(t, calls(numbered(20)), 3*calls([]string{"one"}))
}

func TestWaitingDoAllKeepsOnlyLowerNames(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	other, l := f.locker(), f.locker()
	b := other.hold("b")
	done := l.blockedDoAll(f.ctx, nothingForAll)
	requireHeld(t, other.refusal("a"))
	other.requireFree("c")
	assert.Empty(t, l.events("a"), "events of a lease that the caller does not have yet")

	require.NoError(t, b.Release(f.ctx))
	require.NoError(t, receive(t, done))
	for _, name := range []string{"a", "b", "c"} {
		assert.Len(t, l.events(name, redlock.EventAcquired), 1, name)
		assert.Len(t, l.events(name, redlock.EventReleased), 1, name)
	}
}

func TestFailedDoAllKeepsNothing(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	other := f.locker()
	other.hold("b")
	never := func(context.Context, leases) error { return errors.New("fn ran") }
	names := []string{"c", "b", "a"}

	requireHeld(t, f.locker().DoAll(f.ctx, names, never, longTTL, redlock.WithMaxWait(0)))
	other.requireFree("a", "c")

	err := f.locker().DoAll(f.ctx, names, never, longTTL, redlock.WithMaxWait(glance))
	requireHeld(t, err)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	other.requireFree("a", "c")

	ctx, cancel := context.WithCancel(f.ctx)
	done := f.locker().blockedDoAll(ctx, never)
	cancel()
	err = receive(t, done)
	requireHeld(t, err)
	require.ErrorIs(t, err, context.Canceled)
	other.requireFree("a", "c")

	l := f.locker()
	done = l.blockedDoAll(f.ctx, never)
	require.NoError(t, l.Close())
	err = receive(t, done)
	require.ErrorIs(t, err, redlock.ErrClosed)
	require.NotErrorIs(t, err, redlock.ErrLost)
	other.requireFree("a", "c")

	assert.Panics(t, func() {
		_ = other.DoAll(f.ctx, []string{"a", "c"}, func(context.Context, leases) error { panic("in fn") }, longTTL)
	})
	other.requireFree("a", "c")
}

// Each name is freed within the wait, but not all of them are.
func TestMaxWaitBoundsTheWholeDoAll(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	names := numbered(10)
	for i, name := range names {
		f.run([]any{"SET", prefix + name, "other", "PX", 500 * (i + 1)})
	}
	require.ErrorIs(t, f.locker().DoAll(f.ctx, names, nothingForAll, redlock.WithMaxWait(time.Second)), context.DeadlineExceeded)
}

// The kept name goes to somebody else, long before its next renewal would notice.
func TestDoAllRetakesANameThatItLostWhileWaiting(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	other, l := f.locker(), f.locker()
	b := other.hold("b")
	var token int64
	done := l.blockedDoAll(f.ctx, func(_ context.Context, held leases) error {
		token = held["a"].Token()
		return nil
	})
	require.NoError(t, other.ForceRelease(f.ctx, "a"))
	a := other.take("a")
	l.awaitNext("b", redlock.EventRefused)
	require.NoError(t, b.Release(f.ctx))
	l.awaitEvents("a", redlock.EventRefused, 1)
	other.requireFree("b", "c")
	require.NoError(t, a.Release(f.ctx))
	require.NoError(t, receive(t, done))
	assert.Greater(t, token, a.Token())
}

func TestLimitsOnAHoldBeginWhenDoAllHasEveryName(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]redlock.LockOption{"no renewal": redlock.WithoutRenewal(), "max hold": redlock.WithMaxHold(short / 2)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			other, l := f.locker(), f.locker()
			b := other.hold("b")
			done := l.blockedDoAll(f.ctx, func(ctx context.Context, held leases) error {
				assert.NoError(t, ctx.Err())
				<-held["a"].Context().Done()
				return nil
			}, shortTTL, limit)
			f.awaitKey("a")
			kept := f.value("a", 0)
			time.Sleep(short + short/2) // what the limit would leave of the lease
			assert.Equal(t, kept, f.value("a", 0))
			require.NoError(t, b.Release(f.ctx))
			require.ErrorIs(t, receive(t, done), redlock.ErrLost)
		})
	}
}

func TestLosingOneNameEndsDoAll(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	err := l.DoAll(f.ctx, []string{"a", "b", "c", "a"}, func(ctx context.Context, held leases) error {
		assert.Len(t, held, 3)
		require.NoError(t, l.ForceRelease(f.ctx, "b")) // the loss may end ctx before this returns
		receive(t, ctx.Done())
		assert.ErrorIs(t, context.Cause(ctx), redlock.ErrLost)
		return nil
	}, shortTTL)
	require.ErrorIs(t, err, redlock.ErrLost)
	assert.ErrorContains(t, err, `"b"`)
}

func TestDoAllIsReentrant(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l, other := f.locker(), f.locker()
	other.hold("a")
	require.NoError(t, l.DoAll(f.ctx, []string{"c", "d"}, func(ctx context.Context, outer leases) error {
		require.NoError(t, l.Do(ctx, "c", func(_ context.Context, inner *redlock.Lease) error {
			assert.Same(t, outer["c"], inner)
			return nil
		}))
		require.NoError(t, l.DoAll(ctx, []string{"b", "c", "e"}, func(_ context.Context, inner leases) error {
			assert.Same(t, outer["c"], inner["c"])
			return nil
		}))
		requireHeld(t, other.refusal("c"))
		_, err := l.Acquire(ctx, "c")
		assert.ErrorContains(t, err, "would wait forever")

		err = l.DoAll(ctx, []string{"a", "c"}, nothingForAll)
		requireHeld(t, err)
		assert.ErrorContains(t, err, "could deadlock")
		return nil
	}))
}

func TestDoAllHasLimits(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	require.NoError(t, l.DoAll(f.ctx, append(numbered(1024), "n0000"), func(ctx context.Context, held leases) error {
		assert.Len(t, held, 1024)
		return ctx.Err()
	}, longTTL))
	f.awaitOnlyMarker()

	assert.ErrorContains(t, l.DoAll(f.ctx, numbered(1025), nothingForAll), "1025 names")
	assert.ErrorContains(t, l.DoAll(f.ctx, nil, nothingForAll), "0 names")
	assert.ErrorContains(t, l.DoAll(f.ctx, []string{"a", "__redlock__x"}, nothingForAll), "reserved")
	assert.ErrorContains(t, l.DoAll(f.ctx, []string{"a"}, nil), "fn is nil")
	assert.ErrorIs(t, l.DoAll(cancelled(), []string{"a"}, nothingForAll), context.Canceled)
}
