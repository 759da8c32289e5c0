package lock

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// Two frozen nodes cost no time, and no goroutine per request.
func TestFrozenMinoritySlowsNothing(t *testing.T) {
	f := usedFleet(t, 5)
	l := f.locker().warm()
	f.Pause(0, 1)
	before := runtime.NumGoroutine()

	took := timed(func() {
		for range 100 {
			lease, err := l.TryAcquire(f.ctx, "job", longTTL)
			require.NoError(t, err)
			require.NoError(t, lease.Extend(f.ctx))
			require.NoError(t, lease.Release(f.ctx))
		}
	})
	assert.Less(t, took, nodeTimeout, "not one of 300 rounds may wait for a frozen node")
	assert.Less(t, runtime.NumGoroutine()-before, 60, "for 600 unanswered requests")

	f.heal()
	require.NoError(t, l.Close())
	assert.Zero(t, f.copies("job"))
}

// When a connection breaks after the request ran, the sender still gets its lock, and its release.
func TestLostReplyDoesNotBlockTheSender(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5, testfleet.WithLinks())
	l := f.locker().warm()

	f.links(holdReplies)
	waiter := l.start(f.ctx, "job", redlock.WithMaxWait(0))
	f.awaitKey("job")
	f.links(dropHeld)
	lease := f.granted(waiter)
	requireHeld(t, f.directLocker().refusal("job"))

	l.awaitIdle()
	f.links(holdReplies)
	released := background(func() error { return lease.Release(f.ctx) })
	await(t, "a quorum has deleted the key", func() bool { return f.copies("job") < 3 })
	f.links(dropHeld)
	require.NoError(t, receive(t, released))
	f.awaitNoKey("job")
}

// When replies vanish without a trace, the waiter does not end up behind its own keys.
func TestSilentlyLostGrantsAreTakenBack(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker(redlock.WithNodeTimeout(time.Second)).warm()

	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Replies, Lose: true}) })
	waiter := l.start(f.ctx, "job")
	f.awaitKey("job")
	requireNoQuorum(t, l.awaitEvents("job", redlock.EventRefused, 1).Err)

	f.heal()
	require.NoError(t, f.granted(waiter).Release(f.ctx))
	f.awaitNoKey("job")
}

// A short TTL does not shorten the node timeout.
func TestShortTTLWorksAtADistance(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5, testfleet.WithLinks())
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Both, Delay: 15 * time.Millisecond}) })

	f.locker().take("job", redlock.WithTTL(300*time.Millisecond))
}

// A long TTL does not lengthen the default node timeout, and the error names it. What the
// frozen nodes grant when they thaw is taken back.
func TestLongTTLFailsSoonOnAFrozenMajority(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	l, err := redlock.New(f.Clients())
	require.NoError(t, err)
	defer l.Close()
	require.NoError(t, l.Do(f.ctx, "warm-up", nothing))
	f.awaitNoKey("warm-up")
	f.Pause(0, 1, 2)

	assert.Less(t, timed(func() { _, err = l.TryAcquire(f.ctx, "job", redlock.WithTTL(10*time.Hour)) }), soon)
	requireNoQuorum(t, err)
	assert.ErrorContains(t, err, "node timeout of 1s")
	assert.NotErrorIs(t, err, context.DeadlineExceeded, "the caller's context has not ended")

	f.heal()
	require.NoError(t, l.Do(f.ctx, "job", nothing))
	f.awaitNoKey("job")
}

// New does not wait for the network, and a wait goes on through an outage of the majority.
func TestWaitSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	f.links(partition, 0, 1)
	l := f.locker(redlock.WithNodeTimeout(time.Second))

	waiter := l.queue(f.ctx, "job")
	f.heal()
	f.granted(waiter)
}

// Broken connections and an emptied script cache fail no call.
func TestReconnectsAndReloadsItsScript(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	lease := l.hold("job")

	for _, call := range []func(context.Context) error{
		lease.Extend,
		lease.Release,
		func(ctx context.Context) error { return l.Do(ctx, "other", nothing, redlock.WithMaxWait(0)) },
	} {
		f.run([]any{"SCRIPT", "FLUSH"})
		f.run([]any{"CLIENT", "KILL", "TYPE", "normal"})
		require.NoError(t, call(f.ctx))
	}
}
