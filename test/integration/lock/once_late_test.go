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

// Bob's votes straddle the end of Alice's run, and none of them sees her record: node 2 grants
// and node 1 refuses before she records there, and node 0, which she cannot reach, grants after.
func TestOnceWhoseVotesStraddleARunDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]redlock.LockOption{
		"waiting":     {longTTL},
		"not waiting": {longTTL, redlock.WithMaxWait(0)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			alice, bob := f.ownLinks().locker().warm(), f.ownLinks().locker().warm()
			require.True(t, bob.once("warm-up"))
			f.awaitRecord("warm-up")
			bob.awaitIdle()

			var second <-chan onceResult
			ran, err := alice.Once(f.ctx, "job", long, func(context.Context, *redlock.Lease) error {
				f.awaitKey("job")
				f.remove("job", 2) // as if it had never granted
				alice.f.links(partition, 0)
				bob.f.links(holdRequests, 0)
				bob.f.links(holdReplies, 1)
				second = background(func() onceResult {
					ran, err := bob.Once(f.ctx, "job", long, nothing, opts...)
					return onceResult{ran, err}
				})
				f.awaitKey("job", 2)
				await(t, "node 1 has refused", func() bool { return bob.f.Links[1].Held(link.Replies) > 0 })
				bob.f.deliver(1)
				return nil
			}, longTTL, redlock.WithoutRenewal())
			require.NoError(t, err)
			require.True(t, ran)

			f.remove("job", 0) // as its TTL would
			bob.f.deliver(0)
			assert.Equal(t, onceResult{ran: false}, receive(t, second), "the second caller")
		})
	}
}

const briefKeep = 2 * time.Second

func (l *locker) onceBriefly(during func()) bool {
	l.f.t.Helper()
	ran, err := l.Once(l.f.ctx, "job", briefKeep, func(context.Context, *redlock.Lease) error { during(); return nil }, longTTL)
	require.NoError(l.f.t, err)
	return ran
}

// awaitKeepsEnd allows a glance for a record that was sent promptly but arrived last.
func (f *fleet) awaitKeepsEnd(nodes ...int) {
	f.t.Helper()
	f.awaitOn(nodes, "the record has run out", func(i int) bool { return f.admin(i).Exists(f.ctx, recordKey("job")).Val() == 0 })
	time.Sleep(glance)
}

// A node that freezes during a run finds the record in its socket when it thaws. If keep began
// then, that one record would swallow the job's next run.
func TestRecordOnAThawedNodeDoesNotSkipTheNextRun(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]time.Duration{"the client still waits": nodeTimeout, "the client has hung up": time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 5)
			l := f.locker(redlock.WithNodeTimeout(timeout)).warm()
			require.True(t, l.onceBriefly(func() {
				f.awaitKey("job")
				l.awaitIdle()
				f.Pause(4)
			}))

			f.awaitKeepsEnd(0, 1, 2, 3)
			f.Resume(4)
			f.awaitBacklog(4)
			assert.True(t, f.locker().onceBriefly(func() {}), "the run after keep")
		})
	}
}

// A caller that finds a record copies it to the nodes that lack it. A late copy adds no time either.
func TestLateCopyOfARecordDoesNotSkipTheNextRun(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	copier := f.locker().warm()
	require.True(t, f.directLocker().onceBriefly(func() {}))
	f.awaitRecord("job")
	f.loseRecords(2)

	// Node 2 gets the copier's question, and then whatever follows it only late.
	f.links(holdReplies)
	skipped := background(func() onceResult {
		ran, err := copier.Once(f.ctx, "job", briefKeep, nothing, shortTTL)
		return onceResult{ran, err}
	})
	f.awaitOn(nil, "the node has answered", func(i int) bool { return f.Links[i].Held(link.Replies) > 0 })
	f.links((*link.Link).Deliver, 2)
	f.links(holdRequests, 2)
	f.links((*link.Link).Deliver, 0, 1)
	require.Equal(t, onceResult{ran: false}, receive(t, skipped))
	f.awaitCaught(2)

	f.awaitKeepsEnd(0, 1)
	f.deliver(2)
	assert.True(t, f.directLocker().onceBriefly(func() {}), "the run after keep")
}

// A record lasts for keep on every node, whatever time its clock shows.
func TestRecordLastsForKeepUnderClockSkew(t *testing.T) {
	t.Parallel()
	f := skewedFleet(t, -time.Minute, 0, time.Minute)
	require.True(t, f.locker(redlock.WithRejoinDelay(5*time.Minute)).once("job"))
	f.awaitRecord("job")
	for i := range f.Servers {
		left := f.admin(i).PTTL(f.ctx, recordKey("job")).Val()
		assert.InDelta(t, long, left, float64(soon), "node %d keeps it for %s", i, left)
	}
}
