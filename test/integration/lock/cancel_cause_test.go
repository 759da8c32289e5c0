package lock

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A caller that gives up before healthy nodes can answer has learnt nothing about them.
func TestCancelledCallDoesNotBlameTheNodes(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(context.Context, *locker) error{
		"Acquire":      func(ctx context.Context, l *locker) error { return callAcquire(ctx, l, nothing) },
		"DoAll":        func(ctx context.Context, l *locker) error { return callDoAll(ctx, l, nothing) },
		"Once":         func(ctx context.Context, l *locker) error { return callOnce(ctx, l, nothing) },
		"a permit":     func(ctx context.Context, l *locker) error { return callDo(ctx, l, nothing, oneOfTwo) },
		"TryAcquire":   func(ctx context.Context, l *locker) error { return errorOf(l.TryAcquire(ctx, "job")) },
		"Inspect":      func(ctx context.Context, l *locker) error { return errorOf(l.Inspect(ctx, "job")) },
		"List":         func(ctx context.Context, l *locker) error { return errorOf(l.List(ctx, "")) },
		"ForceRelease": func(ctx context.Context, l *locker) error { return l.ForceRelease(ctx, "job") },
		"Forget":       func(ctx context.Context, l *locker) error { return l.Forget(ctx, "job") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 1, testfleet.WithLinks())
			l := f.locker().warm()
			f.links(holdRequests)
			ctx, cancel := context.WithCancel(f.ctx)
			result := background(func() error { return call(ctx, l) })
			f.awaitCaught()
			cancel()

			err := receive(t, result)
			assert.ErrorIs(t, err, context.Canceled)
			assert.NotErrorIs(t, err, redlock.ErrNoQuorum)
			assert.NotContains(t, err.Error(), "no quorum")
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }
