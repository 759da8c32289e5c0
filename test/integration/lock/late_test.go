package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A renewal whose last answer comes after a later one has won says nothing about the present.
// Node 2 lacks the key and refuses the first renewal, which puts the key there. Node 1 hears
// that renewal only after its own key has run out.
func TestOvertakenRenewalDoesNotEndTheLease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker().warm()
	lease := l.hold("job", redlock.WithTTL(2*short))
	l.awaitIdle()

	f.links(holdRequests, 1)
	f.remove("job", 2)
	f.awaitNoKey("job", 1)
	requireAlive(t, lease)
	f.deliver(1)

	outlived := lease.ValidUntil().Add(-short)
	await(t, "the late answer has had its effect", func() bool { return lease.Context().Err() != nil || time.Now().After(outlived) })
	requireAlive(t, lease)
	assert.NoError(t, lease.Extend(f.ctx))
}

// The same holds between two calls of Extend.
func TestOvertakenExtendDoesNotEndTheLease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker().warm()
	lease := l.hold("job", redlock.WithTTL(2*short), redlock.WithoutRenewal())
	l.awaitIdle()

	f.links(holdRequests, 1)
	f.remove("job", 2)
	overtaken := background(func() error { return lease.Extend(f.ctx) })
	f.awaitCaught(1)
	f.awaitKey("job", 2)
	for f.value("job", 1) != "" {
		require.NoError(t, lease.Extend(f.ctx))
		time.Sleep(short / 3)
	}
	f.deliver(1)

	assert.NotErrorIs(t, receive(t, overtaken), redlock.ErrLost)
	requireAlive(t, lease)
}

// Requests that arrive after their sender's lease would have ended do not start a TTL afresh:
// a dead holder's lock is free within one TTL.
func TestLateRequestsOfADeadHolderBlockNobody(t *testing.T) {
	t.Parallel()
	ttl := redlock.WithTTL(2 * time.Second)
	for name, prepare := range map[string]func(*locker) (send func()){
		"acquire": func(l *locker) func() { return func() { _, _ = l.TryAcquire(l.f.ctx, "job", ttl) } },
		"renewal": func(l *locker) func() {
			lease := l.hold("job", ttl, redlock.WithoutRenewal())
			return func() { _ = lease.Extend(l.f.ctx) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3, testfleet.WithLinks())
			bob, began := f.directLocker().warm(), time.Now()
			alice := f.locker().warm()
			send := prepare(alice)
			alice.awaitIdle()
			// Alice knows a node's clock only to within a round trip, and none took longer than this.
			doubt := time.Since(began)

			f.links(holdRequests)
			go send()
			f.awaitCaught()
			alice.die()
			time.Sleep(2*time.Second + glance + doubt)
			f.deliver()

			_, err := bob.TryAcquire(f.ctx, "job")
			assert.NoError(t, err)
		})
	}
}

// A quorum that is gathered before and after another holder's turn gives the later token.
func TestLateGrantGivesNoOldToken(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	alice := f.locker().warm()
	f.links(holdRequests, 1, 2)
	slow := alice.start(f.ctx, "job")
	f.awaitKey("job", 0)
	f.awaitCaught(1, 2)

	between := f.directLocker().take("job")
	require.NoError(t, between.Release(f.ctx))
	f.deliver(1, 2)
	assert.Greater(t, f.granted(slow).Token(), between.Token())
}

// A release that arrives during the next lease leaves it alone, although one locker has both.
func TestLateReleaseSparesTheNextLease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker(redlock.WithNodeTimeout(time.Second)).warm()
	first := l.hold("job", redlock.WithoutRenewal())
	l.awaitIdle()

	f.links((*link.Link).Strand)
	_ = first.Release(f.ctx) // it gets through only by a retry
	next := l.take("job")
	f.deliver()
	assert.NoError(t, next.Extend(f.ctx))
}

// ForceRelease is meant for the holder that it saw. A late one spares whoever came after.
func TestLateForceReleaseSparesTheNextHolder(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	operator, holder := f.locker().warm(), f.directLocker()
	operator.inspect("job") // so that the nodes know its script
	seen := holder.hold("job")

	f.links(holdReplies)
	forced := background(func() error { return operator.ForceRelease(f.ctx, "job") })
	f.awaitOn(nil, "the operator has looked", func(i int) bool { return f.Links[i].Held(link.Replies) > 0 })
	_ = seen.Release(f.ctx)
	next := holder.take("job")
	f.deliver()

	require.NoError(t, receive(t, forced))
	assert.NoError(t, next.Extend(f.ctx))
}
