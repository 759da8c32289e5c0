package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// These tests show what docs/guarantees.md lists as breaking a promise.

// After data loss, only the nodes' clocks order the tokens.
func TestTokenFallsIfAllClocksStepBackAfterDataLoss(t *testing.T) {
	t.Parallel()
	f := skewedFleet(t, 0, 0, 0)
	for _, s := range f.Servers {
		require.NoError(t, s.Snapshot(f.ctx))
	}
	alice := f.locker(briefDelay)
	before := alice.take("job", shortTTL).Token()
	require.NoError(t, alice.Close())

	f.Restart(servers.FromSnapshot, 0, 1, 2)
	f.jumpClocks(-time.Hour)
	assert.Less(t, f.locker(briefDelay).take("job", shortTTL).Token(), before)
}

// A server that loads an old snapshot without a restart has no sign of it to show.
func TestDebugReloadGivesTwoHolders(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithArgs("--enable-debug-command", "local"))
	require.NoError(t, f.Servers[0].Snapshot(f.ctx))
	lease := f.lockerWithout(2).take("job", redlock.WithoutRenewal())

	f.run([]any{"DEBUG", "RELOAD", "NOSAVE"}, 0)
	f.locker().take("job")
	requireAlive(t, lease)
}

// rollingRestart restarts three nodes empty, one by one, and calls step when each votes again.
func (l *locker) rollingRestart(step func()) {
	l.f.t.Helper()
	for i := range l.f.Servers {
		l.f.Restart(servers.Empty, i)
		l.requireVote(i)
		step()
	}
}

// Nothing renews a run-once record, so a rolling restart needs its repair step.
func TestRollingRestartWithoutRepairLosesRecords(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker(briefDelay)
	require.True(t, l.once("job", shortTTL))
	f.awaitRecord("job")

	l.rollingRestart(func() {})
	assert.True(t, l.once("job", shortTTL), "the job runs again")
}
