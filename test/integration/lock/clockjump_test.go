package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// takeAfter waits for the lease's lock, and requires the lease to have ended by then.
func (l *locker) takeAfter(lease *redlock.Lease, opts ...redlock.LockOption) {
	l.f.t.Helper()
	next := l.take(lease.Name(), opts...)
	require.Error(l.f.t, lease.Context().Err(), "two holders at once")
	require.Greater(l.f.t, next.Token(), lease.Token())
}

func TestClockJumpAdmitsNobodyEarly(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string][]int{"two of three": {0, 1}, "all": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3, fakeClocks)
			lease := f.locker().hold("job", shortTTL, redlock.WithoutRenewal())
			f.jumpClocks(time.Minute, nodes...)
			f.locker().takeAfter(lease, redlock.WithMaxWait(short+soon))
		})
	}
}

func TestLeaseOutlivesAClockJump(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, fakeClocks)
	lease := f.locker().hold("job", redlock.WithTTL(patience))
	f.jumpClocks(time.Minute, 0, 1)

	requireHeld(t, f.locker().refusal("job"))
	assert.NoError(t, lease.Extend(f.ctx))
}

func TestClockJumpRunsNoJobTwice(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1, fakeClocks)
	require.True(t, f.locker().once("job"))
	f.jumpClocks(2*long, 0)
	assert.False(t, f.locker().once("job"))
}

// A machine that has just booted is the likeliest to step its clock.
func TestClockJumpEndsNoQuarantine(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1, fakeClocks)
	prepareStaleRestart(f)()
	l := f.locker()
	votesWith(t, l.refusal("job"), redlock.VoteQuarantined, 1)
	f.jumpClocks(time.Minute, 0)
	requireNoQuorum(t, l.refusal("job"))
	votesWith(t, f.locker().refusal("job"), redlock.VoteQuarantined, 1)
}
