package lock

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// One server under two addresses votes once, also as two databases, and the error says so.
func TestServerListedTwiceVotesOnce(t *testing.T) {
	t.Parallel()
	for _, db := range []int{0, 1} {
		t.Run(fmt.Sprint("database ", db), func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 2, testfleet.WithLinks())
			nodes := append(f.Clients(), f.dial(redis.Options{DB: db}, f.Servers[0].Addr())...)
			// Quarantine would refuse this fleet too, and hide whether the count does.
			l := f.lockerOn(nodes, redlock.WithoutQuarantine())
			l.take("with both servers")

			f.Kill(1)
			err := l.refusal("job")
			requireNoQuorum(t, err)
			assert.ErrorContains(t, err, "the same server as")
		})
	}
}

// A new fleet that lists a server twice is not founded, and the error names the cause.
func TestServerListedTwiceInANewFleet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, testfleet.WithLinks())
	l := f.lockerOn(append(f.Clients(), f.dial(redis.Options{}, f.Servers[0].Addr())...))
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Replies, Delay: glance}) }, 0)

	err := l.Init(f.ctx)
	requireNoQuorum(t, err)
	assert.ErrorContains(t, err, "the same server as")
	requireNoQuorum(t, l.refusal("job"))
}

// A replica does not repeat its master's vote, even if it accepts writes.
func TestReplicaDoesNotVote(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	replica := f.replicaOf(0)
	l := f.lockerOn(f.dial(redis.Options{}, f.Addrs[0], replica.Addr()), redlock.WithoutQuarantine())

	for _, readOnly := range []string{"yes", "no"} {
		require.NoError(t, replica.Client().ConfigSet(f.ctx, "replica-read-only", readOnly).Err())
		err := l.refusal("job")
		requireNoQuorum(t, err)
		assert.ErrorContains(t, votesOf(t, err)[1].Err, "is a replica")
	}
}

// clusterMember starts a one-node Redis Cluster that serves no slots yet.
func clusterMember(t *testing.T) *fleet {
	// The default bus port, 10,000 above the server's, may be taken or out of range.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	_, bus, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, errors.Join(err, listener.Close()))
	return newFleet(t, 1, testfleet.WithArgs("--cluster-enabled", "yes", "--cluster-port", bus))
}

// A Cluster member is refused by name, whether or not it would serve the keys.
func TestClusterMemberDoesNotVote(t *testing.T) {
	t.Parallel()
	f := clusterMember(t)
	l := f.locker(redlock.WithoutQuarantine())
	_ = requireWaitEndsEarly(t, l, "Cluster member")

	f.run([]any{"CLUSTER", "ADDSLOTSRANGE", 0, 16383})
	await(t, "the cluster is up", func() bool { return strings.Contains(f.admin(0).ClusterInfo(f.ctx).Val(), "cluster_state:ok") })
	_ = requireWaitEndsEarly(t, l, "Cluster member")
	assert.Zero(t, f.admin(0).DBSize(f.ctx).Val())
}

// A fleet on unix sockets is the same fleet as over TCP.
func TestUnixSockets(t *testing.T) {
	t.Parallel()
	var sockets, addrs []string
	var f *fleet
	for range 3 {
		path := filepath.Join(t.TempDir(), "sock")
		f = newFleet(t, 1, testfleet.WithArgs("--unixsocket", path))
		sockets, addrs = append(sockets, "unix://"+path), append(addrs, f.Addrs[0])
	}
	local, err := redlock.Open(sockets, redlock.WithNodeTimeout(nodeTimeout))
	require.NoError(t, err)
	defer local.Close()
	require.NoError(t, local.Init(f.ctx))

	lease, err := local.TryAcquire(f.ctx, "job", longTTL)
	require.NoError(t, err)
	waiter := f.lockerOn(f.dial(redis.Options{}, addrs...)).queue(f.ctx, "job")
	require.NoError(t, lease.Release(f.ctx))
	f.granted(waiter)
}

// The older protocol, which proxies often speak, gives the same results.
func TestRESP2(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	useEverything(t, func() *redlock.Locker { return f.lockerOn(f.dial(redis.Options{Protocol: 2}, f.Addrs...)).Locker })
}

// One node through Sentinel is a fleet. After a failover that lost the lock, the promoted
// replica sits out its quarantine instead of granting it again.
func TestOneNodeThroughSentinel(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	group, replica := f.sentinels(3)
	viaSentinel := func() *locker { return &locker{Locker: f.open(sentinelURL(group, ""), briefDelay), f: f} }
	alice, bob := viaSentinel(), viaSentinel()
	require.NoError(t, alice.Do(f.ctx, "first", nothing, shortTTL))
	require.NoError(t, replica.Sync(f.ctx))

	require.NoError(t, replica.HoldReplication(f.ctx))
	lease := alice.take("job", shortTTL, redlock.WithoutRenewal())
	requireHeld(t, bob.refusal("job", shortTTL))
	f.Kill(0)
	require.NoError(t, group.AwaitMaster(f.ctx, replica))

	vote := bob.awaitVote("job", 0, redlock.VoteQuarantined)
	assert.Equal(t, "node 0 (Sentinel)", vote.Node)
	assert.ErrorContains(t, vote.Err, "promoted")
	assert.Greater(t, bob.take("job", shortTTL).Token(), lease.Token())
	assert.Error(t, lease.Context().Err(), "two holders at once")
}
