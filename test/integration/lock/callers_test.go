package lock

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// lockCall is one of the ways to run fn under the lock "job".
type lockCall func(ctx context.Context, l *locker, fn func(context.Context, *redlock.Lease) error, opts ...redlock.LockOption) error

func callAcquire(ctx context.Context, l *locker, fn func(context.Context, *redlock.Lease) error, opts ...redlock.LockOption) error {
	lease, err := l.Acquire(ctx, "job", opts...)
	if err != nil {
		return err
	}
	return errors.Join(fn(lease.Context(), lease), lease.Release(ctx))
}

func callDo(ctx context.Context, l *locker, fn func(context.Context, *redlock.Lease) error, opts ...redlock.LockOption) error {
	return l.Do(ctx, "job", fn, opts...)
}

func callOnce(ctx context.Context, l *locker, fn func(context.Context, *redlock.Lease) error, opts ...redlock.LockOption) error {
	_, err := l.Once(ctx, "job", long, fn, opts...)
	return err
}

var lockCalls = map[string]lockCall{"Acquire": callAcquire, "Do": callDo, "Once": callOnce}

// A holder that asks for its own lock would wait for itself. It is told so, and keeps its lease.
func TestHolderDoesNotWaitForItself(t *testing.T) {
	t.Parallel()
	for name, outer := range lockCalls {
		t.Run("inside "+name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			l := f.locker()
			require.NoError(t, outer(f.ctx, l, func(ctx context.Context, lease *redlock.Lease) error {
				derived, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				for _, ctx := range []context.Context{ctx, derived, lease.Context()} {
					for _, inner := range []lockCall{callAcquire, callOnce} {
						err := inner(ctx, l, nothing, redlock.WithMaxWait(soon))
						require.Error(t, err)
						require.NotErrorIs(t, err, context.DeadlineExceeded, "it waited")
						assert.NotErrorIs(t, err, redlock.ErrLost)
					}
					_, err := l.TryAcquire(ctx, "job")
					requireHeld(t, err)
				}
				return lease.Extend(f.ctx)
			}, longTTL))
		})
	}
}

// The outer lease is seen through an inner lock on another name, which itself is free to take.
func TestHolderDoesNotWaitForItselfUnderAnotherLock(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()
	require.NoError(t, l.Do(l.take("job").Context(), "other", func(ctx context.Context, _ *redlock.Lease) error {
		_, err := l.Acquire(ctx, "job", redlock.WithMaxWait(soon))
		require.Error(t, err)
		assert.NotErrorIs(t, err, context.DeadlineExceeded, "it waited")
		return nil
	}))
}

// Work that a holder detaches from its lease is another caller, and waits for its turn.
func TestDetachedContextQueuesBehindItsLease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	lease := l.take("job")
	waiter := l.start(context.WithoutCancel(lease.Context()), "job")
	await(t, "it waits or has failed", func() bool { return len(l.events("job", redlock.EventRefused)) >= 2 || len(waiter) > 0 })
	require.Empty(t, waiter)

	require.NoError(t, lease.Release(f.ctx))
	assert.Greater(t, f.granted(waiter).Token(), lease.Token())
}

// distantFleet is 20 ms away.
func distantFleet(t *testing.T) *fleet {
	f := usedFleet(t, 3, testfleet.WithLinks())
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Both, Delay: 10 * time.Millisecond}) })
	return f
}

// A wait that is shorter than a round trip does as well as none: it gets a free lock, on a
// new locker too, and says of a held one that it is held.
func TestShortWaitIsNoWorseThanNone(t *testing.T) {
	t.Parallel()
	brief := redlock.WithMaxWait(time.Millisecond)
	for name, call := range lockCalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := distantFleet(t)
			l := f.locker()
			assert.ErrorIs(t, call(f.ctx, l, func(context.Context, *redlock.Lease) error { return errWork }, brief), errWork, "a new locker")

			holder := f.directLocker().take("job")
			assert.ErrorIs(t, call(f.ctx, l, nothing, brief), redlock.ErrHeld, "a held lock")
			require.NoError(t, holder.Release(f.ctx))
			f.awaitOnlyMarker()
			assert.NoError(t, call(f.ctx, l, nothing, brief), "a free lock")
		})
	}
}

// A test double may hand its function a zero Lease.
func TestZeroLeaseDoesNotPanic(t *testing.T) {
	t.Parallel()
	for method := range reflect.TypeFor[*redlock.Lease]().Methods() {
		args := []reflect.Value{reflect.ValueOf(&redlock.Lease{})}
		if method.Type.NumIn() > 1 {
			args = append(args, reflect.ValueOf(t.Context()))
		}
		assert.NotPanics(t, func() { method.Func.Call(args) }, method.Name)
	}

	assert.NotPanics(t, func() {
		lease := &redlock.Lease{}
		ctx, cancel := context.WithCancel(lease.Context())
		defer cancel()
		assert.Nil(t, ctx.Value(t))
		_, err := lease.HandOver()
		assert.Error(t, err, "there is no lock to hand over")
		_, _, _ = lease.Extend(ctx), lease.Release(ctx), lease.Context().Err()
	}, "one call after another")
}
