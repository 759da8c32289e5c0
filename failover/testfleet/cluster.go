package testfleet

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
)

// Cluster is a Fleet whose Servers form a Redis Cluster. Harm a member through its own
// methods, or with Inject.
type Cluster struct {
	*Fleet
	Cluster *servers.Cluster
}

// WithShape makes StartCluster start so many shards, and so many replicas of each.
func WithShape(shards, replicas int) Option {
	return func(f *Fleet) { f.topology.Masters, f.topology.Replicas = shards, replicas }
}

// StartCluster starts a healthy Cluster of three masters with a replica each.
func StartCluster(tb testing.TB, opts ...Option) *Cluster {
	tb.Helper()
	f := start(tb, servers.Topology{Cluster: true, Masters: 3, Replicas: 1}, opts)
	return &Cluster{Fleet: f, Cluster: f.cluster}
}

// Client returns a new client with default options. It is closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	client := redis.NewClusterClient(c.Cluster.Options())
	c.tb.Cleanup(func() { client.Close() })
	return client
}

// URL returns the Cluster's address for redlock.Open and --nodes, without a password.
func (c *Cluster) URL() string { return servers.ClusterURL(c.Addrs) }

// Master returns the running member that serves slot. If there is none, it waits for a failover.
func (c *Cluster) Master(slot int) *servers.Member {
	c.tb.Helper()
	master, err := c.Cluster.Master(c.tb.Context(), slot)
	require.NoError(c.tb, err)
	return master
}

// Replica returns a running replica of the master of slot.
func (c *Cluster) Replica(slot int) *servers.Member {
	c.tb.Helper()
	replicas, err := c.Cluster.Replicas(c.tb.Context(), c.Master(slot))
	require.NoError(c.tb, err)
	require.NotEmpty(c.tb, replicas, "replicas of slot %d", slot)
	return replicas[0]
}

// KillMaster kills the master of slot, and returns it. Its Restart brings it back.
func (c *Cluster) KillMaster(slot int) *servers.Member {
	c.tb.Helper()
	master := c.Master(slot)
	require.NoError(c.tb, master.Kill(c.tb.Context()))
	return master
}

// Failover makes a replica the master of slot, by CLUSTER FAILOVER.
func (c *Cluster) Failover(slot int) {
	c.tb.Helper()
	require.NoError(c.tb, c.Replica(slot).Promote(c.tb.Context()))
}

// BeginMove leaves slot half-way to the master to, until the Move's Finish.
func (c *Cluster) BeginMove(slot int, to *servers.Member) *servers.Move {
	c.tb.Helper()
	move, err := c.Cluster.BeginMove(c.tb.Context(), slot, to)
	require.NoError(c.tb, err)
	return move
}

// MoveSlot moves slot, with its keys, to the master to.
func (c *Cluster) MoveSlot(slot int, to *servers.Member) {
	c.tb.Helper()
	require.NoError(c.tb, c.BeginMove(slot, to).Finish(c.tb.Context()))
}

// AwaitHealthy waits until the running members agree, serve every slot and have caught up.
func (c *Cluster) AwaitHealthy() {
	c.tb.Helper()
	require.NoError(c.tb, c.Cluster.AwaitHealthy(c.tb.Context()))
}
