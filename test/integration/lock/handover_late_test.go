package lock

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

const skew = 10 * time.Second

// holdBetween gives the lock to a second holder once the sender's keys allow it, and frees it again.
func (f *fleet) holdBetween() {
	f.t.Helper()
	bob := f.directLocker()
	require.NoError(f.t, bob.take("job").Release(f.ctx))
	require.NoError(f.t, bob.Close())
}

// Late requests can put the sender's value on a quorum after another holder's turn. Node 0 runs
// the sender's request at once, node 1 half a TTL later, and node 2 after that turn.
func TestHandleIsDeadAfterAnotherHolderDespiteLateGrants(t *testing.T) {
	t.Parallel()
	const ttl = 2 * short
	opts := []redlock.LockOption{redlock.WithTTL(ttl), redlock.WithoutRenewal()}
	// Each does what comes first, and returns the call whose requests will be late.
	for name, prepare := range map[string]func(*locker) func() acquired{
		"acquire": func(l *locker) func() acquired {
			return func() acquired { return <-l.start(l.f.ctx, "job", opts...) }
		},
		"renewal": func(l *locker) func() acquired {
			lease := l.hold("job", opts...)
			return func() acquired { return acquired{lease, lease.Extend(l.f.ctx)} }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3, testfleet.WithLinks())
			sender := f.locker().warm()
			call := prepare(sender)
			sender.awaitIdle()

			f.links(holdRequests, 1, 2)
			result := background(call)
			f.awaitCaught(1, 2)
			time.Sleep(ttl / 2)
			f.deliver(1)
			handle := handOver(t, f.granted(result))

			f.holdBetween()
			f.deliver(2)
			f.directLocker().requireStale(handle)
		})
	}
}

// One node's fast clock must not give a handle more time on the others, where a late renewal
// puts the sender's value back.
func TestHandleIsDeadAfterAnotherHolderDespiteClockSkew(t *testing.T) {
	t.Parallel()
	for name, offsets := range map[string][]time.Duration{
		"no skew":          {0, 0, 0},
		"one node ahead":   {skew, 0, 0},
		"two nodes behind": {0, -skew, -skew},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := skewedFleet(t, offsets...).ownLinks()
			sender := f.locker().warm()
			f.links(holdReplies, 2) // so that node 0 is in the quorum
			lease := sender.hold("job", redlock.WithTTL(2*time.Second), redlock.WithoutRenewal())
			f.deliver(2)
			sender.awaitIdle()

			f.links(holdRequests, 1, 2)
			background(func() error { return lease.Extend(f.ctx) })
			f.awaitCaught(1, 2)
			handle := handOver(t, lease)

			f.holdBetween()
			f.deliver(1, 2)
			f.directLocker().requireStale(handle)
		})
	}
}

// A Resume that began in time but reaches its quorum after another holder's turn continues nothing.
func TestLateResumeGivesNoOldToken(t *testing.T) {
	t.Parallel()
	f := skewedFleet(t, skew, 0, 0)
	sender, worker := f.ownLinks().locker().warm(), f.ownLinks().locker().warm()
	sender.f.links(holdReplies, 2) // so that node 0 is in the quorum
	lease := sender.hold("job", redlock.WithTTL(2*time.Second), redlock.WithoutRenewal())
	sender.f.deliver(2)
	require.NoError(t, lease.Extend(f.ctx)) // so that the nodes know the script
	sender.awaitIdle()

	sender.f.links(holdRequests, 1, 2)
	background(func() error { return lease.Extend(f.ctx) })
	sender.f.awaitCaught(1, 2)
	handle := handOver(t, lease)
	worker.f.links(holdRequests)
	resumed := background(func() error {
		_, err := worker.Resume(f.ctx, handle, longTTL)
		return err
	})
	worker.f.awaitCaught()

	f.holdBetween()
	sender.f.deliver()
	worker.f.deliver()
	assert.ErrorIs(t, receive(t, resumed), redlock.ErrLost)
}

// Clocks further apart than the TTL cost a prompt handle nothing, in a locker that has yet to meet the nodes.
func TestPromptHandleResumesUnderClockSkew(t *testing.T) {
	t.Parallel()
	for name, offsets := range map[string][]time.Duration{
		"one ahead":  {skew, 0, 0},
		"one behind": {-skew, 0, 0},
		"all apart":  {-skew / 2, 0, skew / 2},
		"all ahead":  {time.Hour, time.Hour, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := skewedFleet(t, offsets...)
			lease := f.locker().hold("job", redlock.WithTTL(soon))
			token := lease.Token()
			for range 2 {
				var err error
				lease, err = f.locker().Resume(f.ctx, handOver(t, lease))
				require.NoError(t, err)
				assert.Equal(t, token, lease.Token())
			}
			assert.NoError(t, lease.Extend(f.ctx))
		})
	}
}

// The first release cannot check a deadline for each node, so it must not take this handle for its own.
func TestHandleHasItsOwnPrefix(t *testing.T) {
	t.Parallel()
	handle := handOver(t, usedFleet(t, 1).locker().take("job"))
	assert.Regexp(t, `^redlock2\.[\w-]+$`, handle)
}

// The limit on a handle's length holds with the longest name and owner on a large fleet.
func TestLongestHandleResumes(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 7)
	handle := handOver(t, f.locker().hold(strings.Repeat("n", 1024), redlock.WithOwner(strings.Repeat("o", 256))))
	assert.LessOrEqual(t, len(handle), 2048)
	_, err := f.locker().Resume(f.ctx, handle)
	assert.NoError(t, err)
}
