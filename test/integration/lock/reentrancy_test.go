package lock

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// requestContext wraps a context, as a web framework's own type does.
type requestContext struct{ context.Context }

// mixedContext has the lifetime of one context and the values of another.
type mixedContext struct {
	context.Context
	values context.Context
}

func (c mixedContext) Value(key any) any { return c.values.Value(key) }

func callDoAll(ctx context.Context, l *locker, fn func(context.Context, *redlock.Lease) error, opts ...redlock.LockOption) error {
	return l.DoAll(ctx, []string{"job", "other:" + rand.Text()}, func(ctx context.Context, held leases) error { return fn(ctx, held["job"]) }, opts...)
}

var (
	reentrantCalls = map[string]lockCall{"Do": callDo, "DoAll": callDoAll}
	allCalls       = map[string]lockCall{"Acquire": callAcquire, "Do": callDo, "DoAll": callDoAll, "Once": callOnce}
)

func bounded(t *testing.T, ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	t.Cleanup(cancel)
	return ctx
}

// forEachCall runs test for each way to take the lock "job", on a fleet of its own.
func forEachCall(t *testing.T, calls map[string]lockCall, test func(t *testing.T, l *locker, call lockCall)) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, usedFleet(t, 1).locker(), call)
		})
	}
}

func TestGoroutinesUnderOneLeaseTakeTurns(t *testing.T) {
	t.Parallel()
	forEachCall(t, allCalls, func(t *testing.T, l *locker, outer lockCall) {
		var inside, ran atomic.Int64
		work := func(ctx context.Context, _ *redlock.Lease) error {
			assert.EqualValues(t, 1, inside.Add(1), "callers inside")
			defer inside.Add(-1)
			ran.Add(1)
			time.Sleep(2 * time.Millisecond)
			return callDo(ctx, l, nothing) // its own nested call needs no new turn
		}
		require.NoError(t, outer(l.f.ctx, l, func(ctx context.Context, lease *redlock.Lease) error {
			var all sync.WaitGroup
			for _, ctx := range []context.Context{ctx, lease.Context(), bounded(t, ctx), requestContext{ctx}} {
				all.Go(func() { assert.NoError(t, callDo(ctx, l, work)) })
				all.Go(func() { assert.NoError(t, callDoAll(ctx, l, work)) })
			}
			all.Wait()
			return nil
		}))
		assert.EqualValues(t, 8, ran.Load())
	})
}

func TestWaitForATurnHasTheUsualLimits(t *testing.T) {
	t.Parallel()
	forEachCall(t, reentrantCalls, func(t *testing.T, l *locker, call lockCall) {
		outer := l.take("job").Context()
		require.NoError(t, callDo(outer, l, func(context.Context, *redlock.Lease) error {
			requireHeld(t, call(outer, l, nothing, redlock.WithMaxWait(0)))

			err := call(outer, l, nothing, redlock.WithMaxWait(time.Millisecond))
			requireHeld(t, err)
			assert.ErrorIs(t, err, context.DeadlineExceeded)

			brief, cancel := context.WithTimeout(outer, time.Millisecond)
			defer cancel()
			assert.ErrorIs(t, call(brief, l, nothing), context.DeadlineExceeded)
			return nil
		}))
		assert.NoError(t, call(outer, l, nothing, redlock.WithMaxWait(0)), "those that gave up keep no turn")
	})
}

// A function returns while a reentrant call that it started is still winding up.
func TestLockOutlastsAnInnerCallThatWasLeftRunning(t *testing.T) {
	t.Parallel()
	forEachCall(t, map[string]lockCall{"Do": callDo, "DoAll": callDoAll, "Once": callOnce}, func(t *testing.T, l *locker, outer lockCall) {
		rival, entered := l.f.locker(), make(chan struct{})
		var inner <-chan error
		require.NoError(t, outer(l.f.ctx, l, func(_ context.Context, lease *redlock.Lease) error {
			inner = background(func() error {
				return callDo(lease.Context(), l, func(ctx context.Context, _ *redlock.Lease) error {
					close(entered)
					<-ctx.Done()
					return callDo(l.f.ctx, rival, nothing, redlock.WithMaxWait(glance))
				})
			})
			receive(t, entered)
			return nil
		}))
		requireHeld(t, receive(t, inner))
	})
}

func TestDetachedContextWaitsLikeAnyCaller(t *testing.T) {
	t.Parallel()
	forEachCall(t, allCalls, func(t *testing.T, l *locker, call lockCall) {
		lease := l.take("job")
		detached := context.WithoutCancel(lease.Context())
		for _, ctx := range []context.Context{detached, bounded(t, detached), requestContext{bounded(t, requestContext{detached})}} {
			err := call(ctx, l, nothing, redlock.WithMaxWait(time.Millisecond))
			requireHeld(t, err)
			require.ErrorIs(t, err, context.DeadlineExceeded, "it did not wait")
		}

		waiter := background(func() error {
			return call(bounded(t, detached), l, func(_ context.Context, own *redlock.Lease) error {
				assert.Greater(t, own.Token(), lease.Token())
				return nil
			})
		})
		l.awaitNext("job", redlock.EventRefused)
		require.NoError(t, lease.Release(l.f.ctx))
		assert.NoError(t, receive(t, waiter))
	})
}

func TestDetachedContextTakesALostLockAfresh(t *testing.T) {
	t.Parallel()
	forEachCall(t, allCalls, func(t *testing.T, l *locker, call lockCall) {
		lost := l.take("job", redlock.WithTTL(glance), redlock.WithoutRenewal())
		_ = awaitLoss(t, lost)
		var token int64
		require.NoError(t, call(bounded(t, context.WithoutCancel(lost.Context())), l, func(_ context.Context, own *redlock.Lease) error {
			token = own.Token()
			return nil
		}))
		assert.Greater(t, token, lost.Token())
	})
}

func TestHolderIsKnownThroughAFrameworksContext(t *testing.T) {
	t.Parallel()
	l := usedFleet(t, 1).locker()
	require.NoError(t, callDo(l.f.ctx, l, func(ctx context.Context, _ *redlock.Lease) error {
		wrapped := requestContext{ctx}
		for _, ctx := range []context.Context{wrapped, bounded(t, wrapped), requestContext{bounded(t, wrapped)}} {
			require.ErrorContains(t, callAcquire(ctx, l, nothing, redlock.WithMaxWait(soon)), "by the caller itself")
			assert.ErrorContains(t, callAcquire(ctx, l, nothing), "would wait forever")
			assert.ErrorContains(t, callOnce(ctx, l, nothing), "would wait forever")
			ran, err := l.Every(ctx, "job", long, nothing)
			assert.False(t, ran)
			assert.NoError(t, err, "the job is running, so Every skips")
			assert.NoError(t, callDo(ctx, l, nothing))
			assert.NoError(t, callDoAll(ctx, l, nothing))
		}
		return nil
	}))
}

// Such a caller could be the holder or a stranger, so it may neither enter nor wait.
func TestContextThatOnlyHasALeasesValuesIsRefused(t *testing.T) {
	t.Parallel()
	forEachCall(t, allCalls, func(t *testing.T, l *locker, call lockCall) {
		lease := l.take("job")
		another, err := l.Acquire(lease.Context(), "another")
		require.NoError(t, err)
		unclear := []context.Context{mixedContext{l.f.ctx, lease.Context()}, another.Context()}
		for _, ctx := range unclear {
			err := call(ctx, l, nothing, redlock.WithMaxWait(soon))
			requireHeld(t, err)
			require.ErrorContains(t, err, "context.WithoutCancel")
		}

		require.NoError(t, lease.Release(l.f.ctx))
		for _, ctx := range unclear {
			assert.NoError(t, call(ctx, l, nothing))
		}
	})
}

func TestDoEndsANestedDoAllThatStillWaits(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	f.locker().take("other")
	l := f.locker()
	var nested <-chan error
	outer := background(func() error {
		return l.Do(f.ctx, "job", func(_ context.Context, lease *redlock.Lease) error {
			nested = background(func() error { return l.DoAll(lease.Context(), []string{"job", "other"}, nothingForAll) })
			l.awaitEvents("other", redlock.EventRefused, 1)
			return nil
		})
	})
	require.NoError(t, receive(t, outer))
	require.ErrorIs(t, receive(t, nested), context.Canceled)
}
