package lock

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// refuseNextRenewal leaves the holder of "job" with node 0 alone: node 2 is as if it had
// never granted, and node 1 has another's key. After the loss, call the function that it returns.
// Node 0's key is then all that keeps others from a quorum.
func (f *fleet) refuseNextRenewal() (freeNode2 func()) {
	f.t.Helper()
	f.awaitKey("job")
	f.plant("job", "foreign", 1, 2)
	return func() { f.remove("job", 2) }
}

// requireKeptOut waits for a moment, so that a delete on its way would arrive.
func (l *locker) requireKeptOut(name string) {
	l.f.t.Helper()
	_, err := l.Acquire(l.f.ctx, name, redlock.WithMaxWait(2*glance))
	require.Error(l.f.t, err, "the lock was granted while its last holder was still at work")
}

// A holder that is refused knows at once, but may need a moment to stop. Its keys wait for Release.
func TestRefusedLeaseKeepsOthersOutUntilRelease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	lease, bob := f.locker().take("job", redlock.WithoutRenewal()), f.locker()
	freeNode2 := f.refuseNextRenewal()

	require.ErrorIs(t, lease.Extend(f.ctx), redlock.ErrLost)
	require.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrLost)
	freeNode2()
	bob.requireKeptOut("job")

	require.ErrorIs(t, lease.Release(f.ctx), redlock.ErrLost)
	assert.Greater(t, bob.take("job").Token(), lease.Token())
}

// If a refused holder never releases, the next one waits for the last validity that it was told.
func TestRefusedLeaseKeepsOthersOutUntilItsLastValidity(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	alice := f.locker()
	lease := alice.take("job", redlock.WithTTL(2*short))
	freeNode2 := f.refuseNextRenewal()

	_ = awaitLoss(t, lease)
	told := alice.events("job", redlock.EventAcquired, redlock.EventRenewed)
	promised := told[len(told)-1].ValidUntil
	freeNode2()
	f.locker().take("job")
	assert.LessOrEqual(t, time.Until(promised), time.Duration(0), "what was left of the first holder's validity")
}

// Do and Once keep others out while a function that has lost its lease winds down.
func TestRefusedLeaseKeepsOthersOutUntilFnReturns(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]lockCall{"Do": callDo, "Once": callOnce} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			bob := f.locker()
			err := run(f.ctx, f.locker(), func(ctx context.Context, lease *redlock.Lease) error {
				freeNode2 := f.refuseNextRenewal()
				require.ErrorIs(t, lease.Extend(f.ctx), redlock.ErrLost)
				require.Error(t, ctx.Err())
				freeNode2()
				bob.requireKeptOut("job")
				return errWork
			}, longTTL, redlock.WithoutRenewal())
			require.ErrorIs(t, err, redlock.ErrLost)
			bob.take("job")
		})
	}
}

// A resumed lease keeps its keys after a refusal too, and a failed HandOver does not free them.
func TestRefusedResumedLeaseKeepsOthersOut(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	worker := f.locker()
	lease, err := worker.Resume(f.ctx, handOver(t, f.locker().hold("job")), redlock.WithOwner("worker"), redlock.WithoutRenewal())
	require.NoError(t, err)
	f.awaitOn(nil, "the worker has the key", func(i int) bool { return strings.HasSuffix(f.value("job", i), ":worker") })
	freeNode2 := f.refuseNextRenewal()

	require.ErrorIs(t, lease.Extend(f.ctx), redlock.ErrLost)
	_, err = lease.HandOver()
	require.ErrorIs(t, err, redlock.ErrLost)
	freeNode2()
	f.locker().requireKeptOut("job")
}
