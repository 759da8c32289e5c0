package lock

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func (l *locker) inspect(name string) redlock.Status {
	l.f.t.Helper()
	status, err := l.Inspect(l.f.ctx, name)
	require.NoError(l.f.t, err)
	require.Equal(l.f.t, name, status.Name)
	return status
}

func statesOf(status redlock.Status) string {
	var states []string
	for _, node := range status.Nodes {
		states = append(states, string(node.State))
	}
	return fmt.Sprintf("%s: %s", status.State, strings.Join(states, " "))
}

// Free, held, a remnant and too few nodes are four distinct answers, and looking writes nothing.
func TestInspectTellsFourStatesApart(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	l := f.locker()
	f.requireNoWrites(func() { assert.Equal(t, "free: free free free free free", statesOf(l.inspect("job"))) })

	holder := f.locker()
	holder.hold("held", redlock.WithOwner("billing: worker 7"), redlock.WithoutRenewal())
	holder.awaitIdle()
	f.plant("remnant", "rival", 1, 2)
	f.requireNoWrites(func() {
		held := l.inspect("held")
		assert.Equal(t, "held: held held held held held", statesOf(held))
		assert.Equal(t, "billing: worker 7", held.Owner)
		assert.InDelta(t, long, held.TimeLeft, float64(patience))
		assert.Equal(t, "partial: free held held free free", statesOf(l.inspect("remnant")))
	})

	f.Kill(0, 1)
	assert.Equal(t, "held: unknown unknown held held held", statesOf(l.inspect("held")))
	assert.Equal(t, "unknown: unknown unknown held free free", statesOf(l.inspect("remnant")), "the dead nodes may complete a majority")
	f.Kill(2)
	unknown := l.inspect("job")
	assert.Equal(t, "unknown: unknown unknown unknown free free", statesOf(unknown))
	assert.Equal(t, f.Addrs[2], unknown.Nodes[2].Node)
	assert.ErrorContains(t, unknown.Nodes[2].Err, "connection refused")
}

// Such a node may have forgotten a lock.
func TestInspectTakesNoNodeInQuarantineForFree(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	f.requireNoWrites(func() { assert.Equal(t, redlock.StateUnknown, f.locker().inspect("job").State) })
}

// The time left is that of a quorum, the default owner is host:pid, and a foreign key has neither.
func TestInspectOwnerAndTimeLeft(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	l.hold("ours")
	f.run([]any{"EXPIRE", prefix + "ours", 600}, 0)
	f.run([]any{"EXPIRE", prefix + "ours", 1200}, 1)
	f.plant("foreign", "some:value")
	host, err := os.Hostname()
	require.NoError(t, err)

	ours := l.inspect("ours")
	assert.Equal(t, fmt.Sprintf("%s:%d", host, os.Getpid()), ours.Owner)
	assert.InDelta(t, 1200*time.Second, ours.TimeLeft, float64(patience))

	foreign := l.inspect("foreign")
	assert.Equal(t, redlock.StateHeld, foreign.State)
	assert.Empty(t, foreign.Owner)
	assert.Negative(t, foreign.TimeLeft)
}

// A forced release lets the waiter in with a higher token, and the old holder's next renewal fails.
func TestForceRelease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	holder := f.locker().hold("job")
	waiter := f.locker().queue(f.ctx, "job")

	require.NoError(t, f.locker().ForceRelease(f.ctx, "job"))
	next := f.granted(waiter)
	assert.Greater(t, next.Token(), holder.Token())
	assert.ErrorIs(t, holder.Extend(f.ctx), redlock.ErrLost)
	assert.ErrorIs(t, holder.Release(f.ctx), redlock.ErrLost)
	assert.NoError(t, next.Extend(f.ctx))
}

// A renewal takes a missing key again, but not one that was forced open.
func TestForcedLockIsNotTakenAgain(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	holder := l.hold("job")
	require.NoError(t, f.locker().ForceRelease(f.ctx, "job"))

	f.requireNoWrites(func() {
		assert.ErrorIs(t, holder.Extend(f.ctx), redlock.ErrLost)
		require.NoError(t, l.Close())
	})
	assert.Zero(t, f.copies("job"))
}

// ForceRelease clears foreign and split keys, does nothing to a free lock, and needs a quorum.
func TestForceReleaseOfAnyState(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	f.requireNoWrites(func() { assert.NoError(t, l.ForceRelease(f.ctx, "free")) })

	f.plant("split", "one", 0)
	f.plant("split", "another", 1, 2)
	require.NoError(t, l.ForceRelease(f.ctx, "split"))
	assert.Zero(t, f.copies("split"))

	f.plant("stuck", "rival")
	f.Kill(0)
	require.NoError(t, l.ForceRelease(f.ctx, "stuck"))
	l.take("stuck")
	f.Kill(1)
	requireNoQuorum(t, l.ForceRelease(f.ctx, "stuck"))
}
