package lock

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

var errWork = errors.New("the work failed")

// Do holds the lock while fn runs, returns fn's error and releases.
func TestDoHoldsAndReleases(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	alice, bob := f.locker(), f.locker()

	for _, want := range []error{nil, errWork} {
		var inner context.Context
		err := alice.Do(f.ctx, "job", func(ctx context.Context, _ *redlock.Lease) error {
			inner = ctx
			deadline, _ := ctx.Deadline()
			assert.WithinDuration(t, time.Now(), deadline, patience, "fn has the caller's deadline")
			requireHeld(t, bob.refusal("job"))
			require.ErrorIs(t, bob.Do(ctx, "job", nothing, redlock.WithMaxWait(0)), redlock.ErrHeld, "reentrancy is per locker")
			return want
		}, longTTL)
		assert.Equal(t, want, err)
		assert.Error(t, inner.Err())
		f.awaitNoKey("job")
	}
}

// A panic in fn goes on to the caller, and it or a Goexit still releases.
func TestDoReleasesOnPanic(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()

	assert.PanicsWithValue(t, "boom", func() {
		_ = l.Do(f.ctx, "job", func(context.Context, *redlock.Lease) error { panic("boom") }, longTTL)
	})
	assert.Less(t, f.copies("job"), 2)

	go func() {
		_ = l.Do(f.ctx, "exit", func(context.Context, *redlock.Lease) error { runtime.Goexit(); return nil }, longTTL)
	}()
	l.awaitEvents("exit", redlock.EventReleased, 1)
	f.awaitOnlyMarker()
}

// A loss ends fn's context, and Do reports it whatever fn returns.
func TestDoReportsALoss(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()

	for i, result := range []error{nil, errWork} {
		name := fmt.Sprint("job", i)
		err := l.Do(f.ctx, name, func(ctx context.Context, _ *redlock.Lease) error {
			f.plant(name, "thief")
			receive(t, ctx.Done())
			assert.ErrorIs(t, context.Cause(ctx), redlock.ErrLost)
			return result
		}, shortTTL)
		assert.ErrorIs(t, err, redlock.ErrLost)
		assert.Equal(t, result != nil, errors.Is(err, errWork))
		assert.Equal(t, []string{"thief", "thief", "thief"}, f.values(name))
	}
}

// The caller's cancel ends fn's context, but the lock stays until fn has returned.
func TestDoKeepsTheLockWhileCancelledWorkWindsDown(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()

	err := l.Do(ctx, "job", func(ctx context.Context, lease *redlock.Lease) error {
		cancel()
		receive(t, ctx.Done())
		l.awaitNext("job", redlock.EventRenewed)
		requireAlive(t, lease)
		return ctx.Err()
	}, shortTTL)
	assert.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, redlock.ErrLost)
	assert.Less(t, f.copies("job"), 2)
}

// A nested Do runs under the outer lease, past waiters and through other locks, and leaves it held.
func TestDoIsReentrant(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	var waiter <-chan acquired

	require.NoError(t, l.Do(f.ctx, "job", func(ctx context.Context, outer *redlock.Lease) error {
		waiter = l.queue(f.ctx, "job")
		nested := func(ctx context.Context, _ *redlock.Lease) error {
			return l.Do(ctx, "job", func(_ context.Context, inner *redlock.Lease) error {
				assert.Same(t, outer, inner)
				return errWork
			})
		}
		assert.Equal(t, errWork, nested(ctx, nil))
		assert.Equal(t, errWork, nested(outer.Context(), nil))
		assert.Equal(t, errWork, l.Do(ctx, "other", nested))

		requireHeld(t, l.Do(f.ctx, "job", nothing, redlock.WithMaxWait(0)))
		assert.NoError(t, ctx.Err())
		assert.Empty(t, waiter)
		return outer.Extend(ctx)
	}, longTTL))
	f.granted(waiter)
}

// A context that outlived its lease is no way in.
func TestDoDoesNotReenterAnEndedLease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	mustNotRun := func(context.Context, *redlock.Lease) error { return errWork }

	released := l.take("released")
	require.NoError(t, released.Release(f.ctx))
	f.locker().take("released")
	requireHeld(t, l.Do(context.WithoutCancel(released.Context()), "released", mustNotRun, redlock.WithMaxWait(0)))

	lost := l.take("lost", redlock.WithTTL(glance), redlock.WithoutRenewal())
	_ = awaitLoss(t, lost)
	err := l.Do(lost.Context(), "lost", mustNotRun)
	assert.ErrorIs(t, err, redlock.ErrLost)
	assert.NotErrorIs(t, err, errWork)
}
