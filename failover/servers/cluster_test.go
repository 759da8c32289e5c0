package servers_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestClusterKeepsAKeyThroughAMoveAndAFailoverAndLosesOneThatLags(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := testfleet.StartCluster(t, testfleet.WithConfig(servers.Config{Password: "secret"}))
	const slot = 15495 // of the tag {a}
	require.NoError(t, c.Client().Set(ctx, "{a}kept", "yes", 0).Err())

	first, second := c.Master(slot), c.Master(0)
	require.NotSame(t, first, second)
	move, err := c.Cluster.BeginMove(ctx, slot, second)
	require.NoError(t, err)
	require.NoError(t, move.Migrate(ctx, "{a}kept"))
	assert.ErrorContains(t, first.Client().Get(ctx, "{a}kept").Err(), "ASK")
	require.NoError(t, move.Finish(ctx))
	require.NoError(t, c.Cluster.AwaitHealthy(ctx))
	assert.Same(t, second, c.Master(slot))

	third := c.Replica(slot)
	c.Inject(faults.Fault{Kind: faults.Failover, Servers: []*servers.Server{c.Replica(slot)}})
	require.NoError(t, c.Cluster.AwaitHealthy(ctx))
	assert.Same(t, third, c.Master(slot))

	require.NoError(t, second.HoldReplication(ctx))
	require.NoError(t, c.Client().Set(ctx, "{a}lost", "yes", 0).Err())
	require.NoError(t, third.Do(ctx, servers.Kill))
	assert.Same(t, second, c.Master(slot))
	require.NoError(t, second.ResumeReplication(ctx))
	require.NoError(t, third.Do(ctx, servers.Empty))
	require.NoError(t, c.Cluster.AwaitHealthy(ctx))
	assert.Same(t, third, c.Replica(slot))
	assert.Equal(t, "yes", c.Client().Get(ctx, "{a}kept").Val())
	assert.ErrorIs(t, c.Client().Get(ctx, "{a}lost").Err(), redis.Nil)
}

func TestClusterOfOneShard(t *testing.T) {
	t.Parallel()
	c := testfleet.StartCluster(t, testfleet.WithShape(1, 0))
	assert.Same(t, c.Master(0), c.Master(servers.Slots-1))
	assert.NoError(t, c.Client().Set(t.Context(), "key", "", 0).Err())
}

func TestAServerBinaryThatIsNamedMustExist(t *testing.T) {
	t.Setenv("REDLOCK_REDIS_SERVER", "no-such-server")
	_, err := servers.NewProcessBackend()
	require.ErrorContains(t, err, `REDLOCK_REDIS_SERVER: exec: "no-such-server"`)
	assert.False(t, servers.IsUnavailable(err), "tests would skip")
}
