package testfleet

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
)

// Cluster is a Fleet whose Servers form a Redis Cluster. Harm a member through its own
// methods, or with Inject.
type Cluster struct{ *Fleet }

// WithShape makes StartCluster start so many shards, and so many replicas of each.
func WithShape(shards, replicas int) Option {
	return func(f *Fleet) { f.topology.Masters, f.topology.Replicas = shards, replicas }
}

// StartCluster starts a healthy Cluster of three masters with a replica each.
func StartCluster(tb testing.TB, opts ...Option) *Cluster {
	tb.Helper()
	return &Cluster{start(tb, servers.Topology{Cluster: true, Masters: 3, Replicas: 1}, opts)}
}

// Options returns go-redis's default options for a client of the Cluster.
func (c *Cluster) Options() *redis.ClusterOptions {
	return &redis.ClusterOptions{Addrs: servers.Addrs(c.Servers), Password: c.topology.Config.Password}
}

// Client returns a new client with default options. It is closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	client := redis.NewClusterClient(c.Options())
	c.tb.Cleanup(func() { client.Close() })
	return client
}

// URL returns the Cluster's address for redlock.Open and --nodes, without a password.
func (c *Cluster) URL() string { return servers.ClusterURL(c.Addrs) }

// Master returns the running member that serves slot. If there is none, it waits for a failover.
func (c *Cluster) Master(slot int) *servers.Server {
	c.tb.Helper()
	master, err := c.Cluster.Master(c.tb.Context(), slot)
	require.NoError(c.tb, err)
	return master
}

// Replica returns a running replica of the master of slot.
func (c *Cluster) Replica(slot int) *servers.Server {
	c.tb.Helper()
	replica, err := c.Cluster.Replica(c.tb.Context(), c.Master(slot))
	require.NoError(c.tb, err)
	return replica
}
