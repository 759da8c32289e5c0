package lock

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func handOver(t *testing.T, lease *redlock.Lease) string {
	t.Helper()
	handle, err := lease.HandOver()
	require.NoError(t, err)
	return handle
}

func (l *locker) requireStale(handle string) {
	l.f.t.Helper()
	lease, err := l.Resume(l.f.ctx, handle)
	require.ErrorIs(l.f.t, err, redlock.ErrLost)
	require.Nil(l.f.t, lease)
}

// A lease moves to another locker with its token, is never free on the way, and renews there.
func TestHandOver(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	handler, worker := f.locker(), f.locker()
	sent := handler.hold("job", redlock.WithTTL(2*short))
	waiter := f.locker().queue(f.ctx, "job")

	handle := handOver(t, sent)
	assert.Error(t, sent.Context().Err())
	assert.ErrorIs(t, sent.Extend(f.ctx), redlock.ErrLost)
	_, err := sent.HandOver()
	assert.ErrorIs(t, err, redlock.ErrLost)
	require.NoError(t, sent.Release(f.ctx))
	require.NoError(t, handler.Close())
	assert.Equal(t, 5, f.copies("job"))

	lease, err := worker.Resume(f.ctx, handle, redlock.WithOwner("worker"))
	require.NoError(t, err)
	assert.Equal(t, sent.Token(), lease.Token())
	assert.Equal(t, "job", lease.Name())
	assert.Equal(t, "worker", worker.inspect("job").Owner)
	assert.Equal(t, 2*short, worker.awaitNext("job", redlock.EventRenewed).TTL)

	require.Empty(t, waiter)
	require.NoError(t, lease.Release(f.ctx))
	assert.Greater(t, f.granted(waiter).Token(), sent.Token())
}

// Do leaves alone a lease that fn has handed over.
func TestHandOverInsideDo(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	var handle string
	require.NoError(t, l.Do(f.ctx, "job", func(_ context.Context, lease *redlock.Lease) (err error) {
		handle, err = lease.HandOver()
		return err
	}, longTTL))
	require.NoError(t, l.Close())

	_, err := f.locker().Resume(f.ctx, handle)
	assert.NoError(t, err)
}

// A handle that is delivered again is refused, harms nobody, and stays dead after the release.
func TestHandleWorksOnce(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	l := f.locker()
	handle := handOver(t, l.hold("job"))
	lease, err := l.Resume(f.ctx, handle)
	require.NoError(t, err)

	l.requireStale(handle)
	require.NoError(t, lease.Extend(f.ctx))
	lease, err = l.Resume(f.ctx, handOver(t, lease))
	require.NoError(t, err, "a resumed lease can move on")
	require.NoError(t, lease.Release(f.ctx))
	l.requireStale(handle)
	f.awaitNoKey("job")
}

// Of two workers that get the same handle at the same moment, exactly one continues the lease.
func TestHandleDeliveredTwiceAtOnce(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	sender, workers := f.locker(), []*locker{f.locker().warm(), f.locker().warm()}
	for round := range 20 {
		handle := handOver(t, sender.hold(fmt.Sprint("job", round)))
		var winners atomic.Int32
		var all sync.WaitGroup
		for _, worker := range workers {
			all.Go(func() {
				if _, err := worker.Resume(f.ctx, handle); err == nil {
					winners.Add(1)
				} else {
					assert.ErrorIs(t, err, redlock.ErrLost)
				}
			})
		}
		all.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
}

// A handle that expired or was forced open creates nothing, and leaves the next holder alone.
func TestStaleHandleCreatesNothing(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	expired := handOver(t, l.hold("expired", shortTTL))
	forced, replaced := handOver(t, l.hold("forced")), handOver(t, l.hold("replaced"))
	require.NoError(t, l.ForceRelease(f.ctx, "forced"))
	require.NoError(t, l.ForceRelease(f.ctx, "replaced"))
	next := l.hold("replaced", redlock.WithoutRenewal())
	f.awaitNoKey("expired")

	// A Resume may note its locker's settings in the marker, so only keys are counted.
	keysSet, worker := f.count(setCounter), f.locker()
	for _, handle := range []string{expired, forced, replaced} {
		worker.requireStale(handle)
	}
	require.NoError(t, worker.Close())
	assert.Equal(t, keysSet, f.count(setCounter))
	l.take("expired", redlock.WithMaxWait(0))
	l.take("forced", redlock.WithMaxWait(0))
	assert.NoError(t, next.Extend(f.ctx))
}

// A damaged handle reaches no node, so the whole one still works.
func TestDamagedHandle(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()
	handle := handOver(t, l.hold("job"))

	calls := f.count(scriptCounter)
	for _, damaged := range []string{"", "job", handle[:len(handle)-1], handle + "A", strings.ToLower(handle), strings.Repeat(handle, 1000)} {
		_, err := l.Resume(f.ctx, damaged)
		assert.ErrorIs(t, err, redlock.ErrBadHandle)
	}
	assert.Equal(t, calls, f.count(scriptCounter))
	_, err := l.Resume(f.ctx, handle)
	assert.NoError(t, err)
}

// Resume needs a quorum and no more.
func TestResumeWithNodesDown(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	first, second := handOver(t, l.hold("first")), handOver(t, l.hold("second"))

	f.Kill(0)
	_, err := l.Resume(f.ctx, first)
	require.NoError(t, err)
	f.Kill(1)
	_, err = l.Resume(f.ctx, second)
	requireNoQuorum(t, err)
}

// A quick worker does not strand the sender's value on a slow node, where it would cost
// later callers that node's vote for a whole TTL.
func TestResumedLeaseIsReleasedOnASlowNodeToo(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	handle := handOver(t, f.directLocker().hold("job"))
	worker := f.locker().warm()
	f.links(holdRequests, 0)
	ctx, cancel := context.WithCancel(f.ctx)
	earlier := worker.queue(ctx, "job") // later requests for the key wait behind this one's
	f.awaitCaught(0)
	cancel()
	receive(t, earlier)

	lease, err := worker.Resume(f.ctx, handle)
	require.NoError(t, err)
	require.NoError(t, lease.Release(f.ctx))
	f.heal()
	require.NoError(t, worker.Close())
	assert.Zero(t, f.copies("job"))
}
