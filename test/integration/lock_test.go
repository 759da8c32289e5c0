package integration

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

// long outlasts every test here, so that no lease ends by itself.
const long = 10 * time.Minute

func openLocker(t *testing.T, addrs []string) *redlock.Locker {
	// The timeout allows for a busy machine. A dead node refuses at once anyway.
	locker, err := redlock.Open(addrs, redlock.WithNodeTimeout(5*time.Second))
	require.NoError(t, err)
	t.Cleanup(func() { locker.Close() })
	return locker
}

// requireSurvivesTwoOfFive holds a lock on five nodes while stop takes them away.
func requireSurvivesTwoOfFive(t *testing.T, addrs []string, stop func(nodes ...int)) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*proc.ReadyTimeout)
	defer cancel()
	alice, bob := openLocker(t, addrs), openLocker(t, addrs)
	requireHealthyAfterInit(t, alice)

	first, err := alice.TryAcquire(ctx, "job", redlock.WithTTL(long))
	require.NoError(t, err, "a new fleet works at once")
	awaitKeyEverywhere(t, alice, "job")

	stop(0, 1)
	_, err = bob.TryAcquire(ctx, "job")
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.NoError(t, first.Extend(ctx))
	require.NoError(t, first.Release(ctx))

	second, err := bob.Acquire(ctx, "job")
	require.NoError(t, err)
	require.Greater(t, second.Token(), first.Token())
	require.NoError(t, second.Release(ctx))

	stop(2)
	_, err = alice.TryAcquire(ctx, "job")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
}

// awaitKeyEverywhere waits for the nodes that the quorum did not wait for.
func awaitKeyEverywhere(t *testing.T, locker *redlock.Locker, name string) {
	require.Eventually(t, func() bool {
		status, err := locker.Inspect(t.Context(), name)
		for _, node := range status.Nodes {
			if node.State != redlock.StateHeld {
				return false
			}
		}
		return err == nil
	}, proc.ReadyTimeout, 5*time.Millisecond)
}

func (s *backendSuite) TestLockSurvivesTwoDeadNodesButNotThree() {
	s.backend = openBackend(s.T(), s.name) // the shared one would have no room left
	f := s.fleet(5)
	requireSurvivesTwoOfFive(s.T(), f.Addrs, f.Kill)
}

// requireHealthyAfterInit is what somebody does who has just set servers up.
func requireHealthyAfterInit(t *testing.T, locker *redlock.Locker) {
	require.NoError(t, locks.InitRedlock(t.Context(), locker))
	eventually(t, func(c *assert.CollectT) {
		health, err := locker.Check(t.Context())
		require.NoError(c, err)
		assert.Empty(c, health.Findings)
		for _, node := range health.Nodes {
			assert.True(c, node.Voting, node.Node)
		}
	})
}
