package lock

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// Releasing a lease that ran out reports the loss, and leaves the next holder's key alone.
func TestReleaseAfterExpiry(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	alice := f.locker()
	stale := alice.take("job", redlock.WithTTL(200*time.Millisecond), redlock.WithoutRenewal())
	_ = awaitLoss(t, stale)
	// Alice's acquire may reach a node only now. Renewal takes that node once her key is gone.
	bob := f.locker().take("job", redlock.WithOwner("bob"))
	f.awaitOn(nil, "the key is Bob's", func(node int) bool {
		return bob.Extend(f.ctx) == nil && strings.HasSuffix(f.value("job", node), ":bob")
	})
	before := f.values("job")

	assert.ErrorIs(t, stale.Extend(f.ctx), redlock.ErrLost)
	assert.ErrorIs(t, stale.Release(f.ctx), redlock.ErrLost)
	require.NoError(t, alice.Close())
	assert.Equal(t, before, f.values("job"))
}

// Release ends the lease's context without a loss, and is safe twice, at once and on nil.
func TestReleaseIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	lease := l.hold("job")
	ctx := lease.Context()

	var group errgroup.Group
	for range 8 {
		group.Go(func() error { return lease.Release(f.ctx) })
	}
	require.NoError(t, group.Wait())
	require.Error(t, ctx.Err())
	assert.NotErrorIs(t, context.Cause(ctx), redlock.ErrLost)
	assert.False(t, lease.ValidUntil().After(time.Now()))

	next := l.take("job")
	assert.NoError(t, lease.Release(f.ctx))
	assert.NoError(t, next.Extend(f.ctx))
	assert.NoError(t, (*redlock.Lease)(nil).Release(f.ctx))
}

// Release on a dead context still waits until a quorum has deleted the key.
func TestReleaseOnADeadContext(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5, testfleet.WithLinks())
	lease := f.locker().hold("job")
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Requests, Delay: glance}) })

	require.NoError(t, lease.Release(cancelled()))
	assert.Less(t, f.copies("job"), 3)
	f.awaitNoKey("job")
}

// Without a quorum Release says so, the lease is over anyway, and the deletes outlast the outage.
func TestReleaseWithoutAQuorum(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	lease := f.locker(redlock.WithNodeTimeout(time.Second)).take("job")
	f.links(partition, 0, 1)

	err := lease.Release(f.ctx)
	requireNoQuorum(t, err)
	assert.NotErrorIs(t, err, redlock.ErrLost)
	assert.Error(t, lease.Context().Err())

	f.heal()
	f.awaitNoKey("job")
}

// A renewal that is on its way during the release leaves no key, and is the last one.
func TestReleaseDuringARenewal(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker()
	const ttl = 2 * short
	lease := l.hold("job", redlock.WithTTL(ttl))
	l.awaitIdle()
	f.links(holdRequests)
	f.awaitCaught()

	released := background(func() error { return lease.Release(f.ctx) })
	receive(t, lease.Context().Done())
	f.heal()
	require.NoError(t, receive(t, released))
	assert.Less(t, timed(func() { f.awaitNoKey("job") }), ttl/2, "the keys expired instead")

	l.awaitIdle()
	calls := f.count(scriptCounter)
	time.Sleep(ttl / 2) // longer than the time between renewals
	assert.Equal(t, calls, f.count(scriptCounter))
	assert.Zero(t, f.copies("job"))
}
