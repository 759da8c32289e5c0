package lock

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestAnotherNumberOfPermitsIsRefused(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	holders := []*redlock.Lease{l.take("pool", oneOfTwo), l.take("pool", oneOfTwo)}
	for _, other := range []redlock.LockOption{redlock.WithPermits(5), redlock.WithAllPermits(5)} {
		_, err := f.locker().Acquire(f.ctx, "pool", other, redlock.WithMaxWait(glance))
		require.Error(t, err, "a third holder")
		requireSizes(t, err.Error(), 2, 5)
	}

	for _, lease := range holders {
		require.NoError(t, lease.Release(f.ctx))
	}
	f.locker().take("pool", redlock.WithPermits(5), redlock.WithMaxWait(soon))
}

func TestStatusShowsPermits(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()
	l.take("pool", redlock.WithPermits(3))
	l.take("pool", redlock.WithPermits(3))

	list, err := l.List(f.ctx, "")
	require.NoError(t, err)
	require.NotEmpty(t, list)
	for _, status := range []redlock.Status{l.inspect("pool"), list[0]} {
		assert.NotEqual(t, redlock.StateFree, status.State)
		assert.Equal(t, 3, status.Permits)
		assert.Equal(t, 2, status.PermitsHeld)
	}
}

// The operator is further away than the waiters, who get in while the force is under way.
func TestForceSparesThoseWhomItLetsIn(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	writer := f.locker().take("pool", allOfTwo)
	readers := []<-chan acquired{f.locker().queue(f.ctx, "pool", oneOfTwo), f.locker().queue(f.ctx, "pool", oneOfTwo)}
	route := f.ownLinks()
	operator := route.locker().warm()
	route.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Both, Delay: 25 * time.Millisecond}) })

	require.NoError(t, operator.ForceRelease(f.ctx, "pool"))
	assert.ErrorIs(t, writer.Extend(f.ctx), redlock.ErrLost)
	for _, reader := range readers {
		assert.NoError(t, f.granted(reader).Extend(f.ctx))
	}
}

// The first runner has lost its lease, and records its success while the second waits for a worker.
func TestOnceWithAllPermitsLooksAgainWhenItIsAlone(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	second := f.locker()
	var (
		worker *redlock.Lease
		result <-chan onceResult
	)
	_, err := f.locker().Once(f.ctx, "job", long, func(_ context.Context, lease *redlock.Lease) error {
		_ = awaitLoss(t, lease)
		f.awaitNoKey("job")
		worker = f.locker().take("job", oneOfTwo)
		f.awaitNoKey("job")
		result = background(func() onceResult {
			ran, err := second.Once(f.ctx, "job", long, nothing, allOfTwo, longTTL)
			return onceResult{ran, err}
		})
		second.awaitEvents("job", redlock.EventRefused, 2)
		return nil
	}, allOfTwo, shortTTL, redlock.WithoutRenewal())
	require.ErrorIs(t, err, redlock.ErrLost)
	f.awaitRecord("job")

	require.NoError(t, worker.Release(f.ctx))
	assert.Equal(t, onceResult{ran: false}, receive(t, result))
}

func TestLateHolderOfAllPermitsHasTheHighestToken(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	late := f.locker().warm()
	f.links(holdRequests)
	writer := late.start(f.ctx, "pool", allOfTwo)
	f.awaitCaught()

	reader := f.directLocker().take("pool", oneOfTwo)
	require.NoError(t, reader.Release(f.ctx))
	f.awaitNoKey("pool")
	f.deliver()
	assert.Greater(t, f.granted(writer).Token(), reader.Token())
}
