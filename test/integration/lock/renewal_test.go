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

// Renewal keeps a waiter out for several TTLs, and the waiter has no retry limit.
func TestWaitOutlastsALongHold(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	alice := f.locker()
	holder := alice.take("job", shortTTL)
	waiter := f.locker().queue(f.ctx, "job", shortTTL)

	alice.awaitEvents("job", redlock.EventRenewed, 12) // four TTLs
	require.Empty(t, waiter)
	require.NoError(t, holder.Release(f.ctx))
	assert.Greater(t, f.granted(waiter).Token(), holder.Token())
}

// A holder that dies is replaced when its TTL runs out, and not before, although nobody announces it.
func TestDeadHolderIsReplacedAfterOneTTL(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	alice := f.locker()
	holder := alice.take("job", shortTTL)
	waiter := f.locker().queue(f.ctx, "job")
	alice.awaitEvents("job", redlock.EventRenewed, 6) // two TTLs
	require.Empty(t, waiter)

	alice.die()
	assert.Less(t, timed(func() { f.granted(waiter) }), 2*short)
	assert.True(t, time.Now().After(holder.ValidUntil()))
}

// A holder that is cut off from a majority is told before anybody else gets the lock,
// although its renewal calls hang for longer than the TTL.
func TestCutOffHolderIsToldFirst(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5, testfleet.WithLinks())
	holder := f.locker().take("job", shortTTL)
	told := holder.Context().Done()
	waiter := f.directLocker().queue(f.ctx, "job")

	f.links(partition, 0, 1, 2)
	f.granted(waiter)
	select {
	case <-told:
	default:
		require.FailNow(t, "two holders at once")
	}
	assert.ErrorContains(t, awaitLoss(t, holder), f.Addrs[0], "the cause names the silent nodes")

	f.heal()
	assert.ErrorIs(t, holder.Extend(f.ctx), redlock.ErrLost, "a lapse is final")
}

// A renewal that fails is tried again, so the lease outlives the validity that it had then.
func TestRenewalSurvivesAFailedRound(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.lockerAs([]any{"~*", "&*", "+@all"})
	lease := l.hold("job", redlock.WithTTL(2*short))

	f.run([]any{"ACL", "SETUSER", "app", "-@scripting"})
	failure := l.awaitNext("job", redlock.EventRenewalFailed)
	requireNoQuorum(t, failure.Err)
	f.run([]any{"ACL", "SETUSER", "app", "+@scripting"})

	await(t, "the old validity has passed", func() bool { return time.Now().After(failure.ValidUntil) })
	requireAlive(t, lease)
}

// A renewal that hangs is overtaken by the next, without waiting out the node timeout.
func TestRenewalPassesACallThatHangs(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	// The link holds only connections that have sent a script, so new ones can shake hands.
	wire, err := link.New(f.Addrs[0], "evalsha")
	require.NoError(t, err)
	t.Cleanup(wire.Close)
	f.Links, f.Addrs = []*link.Link{wire}, []string{wire.Addr()}
	l := f.locker()
	l.hold("job", redlock.WithTTL(2*short))
	l.awaitIdle()

	calls := f.count(scriptCounter)
	wire.Apply(link.Effect{Direction: link.Replies, Hold: true})
	assert.Less(t, timed(func() {
		await(t, "a second renewal arrives", func() bool { return f.count(scriptCounter) >= calls+2 })
	}), 2*short)
}

// Extend moves the validity and the keys' expiry of a lease that does not renew itself.
func TestExtend(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker(longDelay)
	lease := l.hold("job", redlock.WithoutRenewal())
	before := lease.ValidUntil()
	f.run([]any{"PEXPIRE", prefix + "job", (long / 2).Milliseconds()})

	require.NoError(t, lease.Extend(f.ctx))
	assert.True(t, lease.ValidUntil().After(before))
	f.awaitOn(nil, "the expiry is a full TTL", func(i int) bool {
		return f.admin(i).PTTL(f.ctx, prefix+"job").Val() > long-patience
	})

	before = lease.ValidUntil()
	f.Kill(0, 1)
	requireNoQuorum(t, lease.Extend(f.ctx))
	requireAlive(t, lease)
	assert.Equal(t, before, lease.ValidUntil())
}

// Without renewal a lease ends at its validity, and nothing is sent for it.
func TestWithoutRenewalRunsOut(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	lease := l.take("job", shortTTL, redlock.WithoutRenewal())
	validUntil := lease.ValidUntil()

	assert.ErrorContains(t, awaitLoss(t, lease), "renewal is off")
	assert.WithinRange(t, time.Now(), validUntil.Add(-short/10), validUntil.Add(short))
	assert.Empty(t, l.events("job", redlock.EventRenewed, redlock.EventRenewalFailed))
}

// WithMaxHold renews past the first TTL, then lets the lease run out whatever its holder does.
func TestMaxHold(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	const maxHold = short + short/2
	asked := time.Now()
	lease := f.locker().take("job", shortTTL, redlock.WithMaxHold(maxHold))
	got := time.Now()

	await(t, "Extend is refused", func() bool { time.Sleep(short / 10); return lease.Extend(f.ctx) != nil })
	assert.ErrorContains(t, awaitLoss(t, lease), "max hold")
	assert.WithinRange(t, lease.ValidUntil(), asked.Add(maxHold), got.Add(maxHold+short))
	f.locker().take("job")
}

// A lock that a minority has forgotten is taken again. Forgotten by a majority, the lease is
// lost at once and its other keys go.
func TestRenewalAfterNodesForgotTheLock(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	l := f.locker()
	lease := l.hold("job")

	f.remove("job", 0, 1)
	require.NoError(t, lease.Extend(f.ctx))
	f.awaitKey("job")

	f.remove("job", 0, 1, 2)
	require.ErrorIs(t, lease.Extend(f.ctx), redlock.ErrLost)
	assert.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrLost)
	require.NoError(t, l.Close())
	assert.Zero(t, f.copies("job"))
}
