package lock

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A cancelled wait matches the context's error, its cause and the last reason, and leaves the line.
func TestCancelWhileWaiting(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	holder, l := f.locker().hold("job"), f.locker()
	shutdown := errors.New("shutting down")
	ctx, cancel := context.WithCancelCause(f.ctx)
	head, behind := l.queue(ctx, "job"), l.start(ctx, "job")
	l.awaitNext("job", redlock.EventRefused)

	cancel(shutdown)
	err := receive(t, head).err
	requireHeld(t, err)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, shutdown)
	assert.ErrorIs(t, receive(t, behind).err, context.Canceled)

	// Close only flushes. A ticket left to expire would keep the next caller out.
	require.NoError(t, l.Close())
	require.NoError(t, holder.Release(f.ctx))
	_, err = f.locker().TryAcquire(f.ctx, "job")
	assert.NoError(t, err)
}

// A call with a dead context gives the context's error, and sends nothing.
func TestDeadContextSendsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	l, ctx := f.locker(), cancelled()

	_, acquireErr := l.Acquire(ctx, "job")
	_, tryErr := l.TryAcquire(ctx, "job")
	_, onceErr := l.Once(ctx, "job", long, nothing)
	_, inspectErr := l.Inspect(ctx, "job")
	_, checkErr := l.Check(ctx)
	for i, err := range []error{acquireErr, tryErr, onceErr, inspectErr, checkErr, l.Do(ctx, "job", nothing), l.ForceRelease(ctx, "job")} {
		assert.ErrorIs(t, err, context.Canceled, "call %d", i)
	}
	require.NoError(t, l.Close())
	assert.Zero(t, f.count(scriptCounter))
}

// A deadline ends the call although default clients ignore it on their sockets.
func TestDeadlineEndsACallToFrozenNodes(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker().warm()
	lease := l.hold("held")
	f.Pause(0, 1, 2)

	for name, call := range map[string]func(context.Context) error{
		"Acquire":      func(ctx context.Context) error { _, err := l.Acquire(ctx, "job", longTTL); return err },
		"TryAcquire":   func(ctx context.Context) error { _, err := l.TryAcquire(ctx, "job", longTTL); return err },
		"Inspect":      func(ctx context.Context) error { _, err := l.Inspect(ctx, "job"); return err },
		"Check":        func(ctx context.Context) error { _, err := l.Check(ctx); return err },
		"ForceRelease": func(ctx context.Context) error { return l.ForceRelease(ctx, "job") },
		"Extend":       lease.Extend,
	} {
		ctx, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
		assert.Less(t, timed(func() { assert.ErrorIs(t, call(ctx), context.DeadlineExceeded, name) }), soon/2, name)
		cancel()
	}
	f.heal()
	f.locker().take("job")
	requireAlive(t, lease)
}

// After a cancel the grants so far are deleted at once, and so are those that come late.
func TestCancelAfterTwoGrants(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5, testfleet.WithLinks())
	l := f.locker().warm()
	f.links(holdRequests, 2, 3, 4)
	ctx, cancel := context.WithCancel(f.ctx)
	waiter := l.start(ctx, "job")
	f.awaitKey("job", 0, 1)
	f.awaitCaught(2, 3, 4)

	cancel()
	require.ErrorIs(t, receive(t, waiter).err, context.Canceled)
	f.awaitNoKey("job", 0, 1)

	sets := f.count(setCounter)
	f.heal()
	await(t, "the late requests have run", func() bool { return f.count(setCounter) >= sets+3 })
	f.awaitNoKey("job")
}

// The context of Acquire bounds the wait alone: the lease outlives it, and keeps its values.
func TestLeaseOutlivesTheContextOfAcquire(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	ctx, cancel := context.WithCancel(context.WithValue(f.ctx, traceKey{}, "trace"))
	lease := f.granted(l.start(ctx, "job", shortTTL, redlock.WithMaxWait(patience)))

	cancel()
	l.awaitNext("job", redlock.EventRenewed)
	requireAlive(t, lease)
	assert.Equal(t, "trace", lease.Context().Value(traceKey{}))
}

type traceKey struct{}

// WithMaxWait ends a wait with both the deadline and the last reason; zero does not wait.
func TestMaxWait(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.locker().hold("job")
	l := f.locker().warm()

	_, err := l.Acquire(f.ctx, "job", redlock.WithMaxWait(0))
	requireHeld(t, err)
	assert.Len(t, l.events("job", redlock.EventRefused), 1)

	took := timed(func() { _, err = l.Acquire(f.ctx, "job", redlock.WithMaxWait(short)) })
	requireHeld(t, err)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.GreaterOrEqual(t, took, short)
	assert.Less(t, took, short+soon)

	f.Kill(0, 1)
	_, err = l.Acquire(f.ctx, "free", redlock.WithMaxWait(short))
	requireNoQuorum(t, err)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
