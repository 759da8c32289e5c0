package lock

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

var callsWithAFunction = map[string]lockCall{"Do": callDo, "DoAll": callDoAll, "Once": callOnce}

// closeUnder closes the locker while the function of call runs. That function goes on after its
// context has ended, until finish is called. finish returns the call's error.
func (l *locker) closeUnder(call lockCall, ttl redlock.LockOption) (closed <-chan error, finish func() error) {
	l.f.t.Helper()
	entered, windUp := make(chan context.Context, 1), make(chan struct{})
	result := background(func() error {
		return call(l.f.ctx, l, func(ctx context.Context, _ *redlock.Lease) error {
			entered <- ctx
			select {
			case <-windUp:
			case <-l.f.ctx.Done():
			}
			return ctx.Err()
		}, ttl)
	})
	ctx := receive(l.f.t, entered)
	closed = background(l.Close)
	receive(l.f.t, ctx.Done())
	require.ErrorIs(l.f.t, context.Cause(ctx), redlock.ErrClosed)
	return closed, func() error {
		close(windUp)
		return receive(l.f.t, result)
	}
}

func TestCloseKeepsTheKeysUntilTheFunctionReturns(t *testing.T) {
	t.Parallel()
	forEachCall(t, callsWithAFunction, func(t *testing.T, l *locker, call lockCall) {
		rival := l.f.locker()
		closed, finish := l.closeUnder(call, longTTL)
		_, err := rival.Acquire(l.f.ctx, "job", redlock.WithMaxWait(glance))
		requireHeld(t, err)

		assert.ErrorIs(t, finish(), redlock.ErrClosed)
		assert.NoError(t, receive(t, closed))
		rival.take("job", redlock.WithMaxWait(soon))
	})
}

func TestCloseLetsTheKeysOfAHungFunctionExpire(t *testing.T) {
	t.Parallel()
	forEachCall(t, map[string]lockCall{"Do": callDo}, func(t *testing.T, l *locker, call lockCall) {
		closed, finish := l.closeUnder(call, shortTTL)
		next := l.f.locker().take("job", redlock.WithMaxWait(short+soon))
		_ = receive(t, closed)

		assert.ErrorIs(t, finish(), redlock.ErrClosed)
		assert.NoError(t, next.Extend(l.f.ctx))
	})
}
