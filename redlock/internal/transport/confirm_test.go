package transport

import (
	"context"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

const (
	// testTimeout is a node timeout that a busy machine keeps to.
	testTimeout = 4 * time.Second
	patience    = 40 * time.Second
	testSlot    = 2730
)

func nodeOn(t *testing.T, client redis.UniversalClient) *Node {
	t.Helper()
	settings := Settings{Prefix: "lock:", RejoinDelay: time.Minute, NodeTimeout: testTimeout}
	if _, ok := client.(*redis.ClusterClient); ok {
		settings.ClusterSlots = []int{testSlot}
	}
	nodes, err := Nodes([]redis.UniversalClient{client}, settings)
	require.NoError(t, err)
	t.Cleanup(func() {
		nodes[0].Close()
		client.Close()
	})
	return nodes[0]
}

func nodeAt(t *testing.T, url string) *Node {
	t.Helper()
	addr, err := ParseAddress(url)
	require.NoError(t, err)
	return nodeOn(t, addr.Dial(DialSettings{NodeTimeout: testTimeout}))
}

func runOf(t *testing.T, s *servers.Server) string {
	t.Helper()
	text, err := s.Client().Info(t.Context(), "server").Result()
	require.NoError(t, err)
	return parseInfo(text).run()
}

func requireConfirms(t *testing.T, n *Node, s *servers.Server) {
	t.Helper()
	got := n.Confirm()
	if got.Failure != nil {
		require.NoError(t, got.Failure.Err)
	}
	require.Equal(t, runOf(t, s), got.Run)
	require.Len(t, got.ReplID, 40)
}

func awaitConfirmed(t *testing.T, n *Node, s *servers.Server) {
	t.Helper()
	run := runOf(t, s)
	require.Eventually(t, func() bool { return n.Confirm().Run == run }, patience, 20*time.Millisecond)
}

func requireFailure(t *testing.T, n *Node, pattern string) *script.Failure {
	t.Helper()
	got := n.Confirm()
	require.NotNil(t, got.Failure, "confirmed %s", got.Run)
	require.Regexp(t, pattern, got.Failure.Err.Error())
	return got.Failure
}

func requireQuick(t *testing.T, fn func()) {
	t.Helper()
	start := time.Now()
	fn()
	require.Less(t, time.Since(start), testTimeout/2)
}

func replicaOf(t *testing.T, f *testfleet.Fleet) *servers.Server {
	t.Helper()
	replica, err := f.AddReplica(t.Context(), f.Servers[0])
	require.NoError(t, err)
	return replica
}

func TestARestartedServerIsConfirmedAtOnce(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1)
	n := nodeAt(t, f.Addrs[0])
	requireConfirms(t, n, f.Servers[0])
	requireConfirms(t, n, f.Servers[0])
	f.Restart(servers.Empty, 0)
	requireConfirms(t, n, f.Servers[0])
	f.Kill(0)
	assert.False(t, requireFailure(t, n, "refused").Contested)
}

func TestABalancerBetweenTwoMastersIsContested(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 2)
	for _, warm := range []bool{false, true} {
		var turn atomic.Int32
		client := redis.NewClient(&redis.Options{Addr: f.Addrs[0], Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, f.Addrs[turn.Add(1)%2])
		}})
		if warm {
			require.NoError(t, client.Ping(t.Context()).Err())
			turn.Add(1) // the next connection goes to the same server
		}
		n := nodeOn(t, client)
		for range 5 {
			assert.True(t, requireFailure(t, n, "two masters").Contested)
		}
	}
}

func TestAnAddressThatMovesIsContestedWhileTheOldMasterAnswers(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testfleet.Fleet){
		"killed": func(f *testfleet.Fleet) { f.Kill(0) },
		"frozen": func(f *testfleet.Fleet) { f.Pause(0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := testfleet.Start(t, 2, testfleet.WithLinks())
			seen := nodeAt(t, f.Addrs[0])
			requireConfirms(t, seen, f.Servers[0])
			// This one has only its pool to tell it of the old master.
			client := f.Clients()[0]
			require.NoError(t, client.Ping(t.Context()).Err())
			late := nodeOn(t, client)

			f.Links[0].Redirect(f.Servers[1].Addr())
			for range 3 {
				assert.True(t, requireFailure(t, seen, "two masters").Contested)
				assert.True(t, requireFailure(t, late, "two masters").Contested)
			}
			end(f)
			requireConfirms(t, seen, f.Servers[1])
			requireConfirms(t, late, f.Servers[1])
		})
	}
}

func TestAnOldConnectionConfirmsOnlyAServerThatNeverReplicated(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1)
	n := nodeAt(t, f.Addrs[0])
	requireConfirms(t, n, f.Servers[0])
	limit := func(clients string) {
		require.NoError(t, f.Servers[0].Client().ConfigSet(t.Context(), "maxclients", clients).Err())
	}
	limit("1")
	requireConfirms(t, n, f.Servers[0])

	limit("100")
	require.NoError(t, replicaOf(t, f).Do(t.Context(), servers.Kill))
	limit("1")
	assert.False(t, requireFailure(t, n, ".").Incurable)
}

func TestAUserWithoutInfoIsRefused(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1)
	require.NoError(t, f.Servers[0].Client().Do(t.Context(), "ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-info").Err())
	assert.True(t, requireFailure(t, nodeAt(t, "redis://app:pw@"+f.Addrs[0]), `\+info.*WithoutQuarantine.*two holders`).Incurable)
}

// It counts the goroutines of the process, so it is not parallel.
func TestCloseEndsAConfirmationAndLeavesNothing(t *testing.T) {
	f := testfleet.Start(t, 1)
	admin := f.Servers[0].Client()
	connections := func() int { return strings.Count(admin.ClientList(t.Context()).Val(), "\n") }
	client := f.Clients()[0]
	require.NoError(t, client.Ping(t.Context()).Err())
	before, goroutines := connections(), runtime.NumGoroutine()

	n := nodeOn(t, client)
	requireConfirms(t, n, f.Servers[0])
	f.Pause(0)
	done := make(chan script.Confirmation)
	go func() { done <- n.Confirm() }()
	require.Eventually(t, func() bool { return len(n.turn) > 0 }, patience, time.Millisecond)
	requireQuick(t, n.Close)
	assert.ErrorIs(t, (<-done).Failure.Err, redis.ErrClosed)
	const eventuallysOwn = 1
	require.Eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines+eventuallysOwn }, testTimeout/2, 10*time.Millisecond)
	f.Resume(0)
	require.Eventually(t, func() bool { return connections() == before }, patience, 10*time.Millisecond)
}

func startGroup(t *testing.T) (*testfleet.Fleet, *servers.Server, *servers.Sentinels) {
	t.Helper()
	f := testfleet.Start(t, 1)
	replica := replicaOf(t, f)
	group, err := f.AddSentinels(t.Context(), replica, 3)
	require.NoError(t, err)
	// Only the test decides on a failover, however slow the machine.
	for _, s := range group.Servers {
		require.NoError(t, s.Client().Do(t.Context(), "SENTINEL", "SET", group.MasterName, "down-after-milliseconds", 600000).Err())
	}
	return f, replica, group
}

// firstSentinelURL leaves the other Sentinels to be discovered.
func firstSentinelURL(g *servers.Sentinels) string {
	return "redis+sentinel://" + g.Servers[0].Addr() + "?master_name=" + g.MasterName
}

func TestSentinelsConfirmWithoutADeadMinorityOrReplica(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	require.NoError(t, replica.Do(t.Context(), servers.Kill))
	require.NoError(t, group.Servers[2].Do(t.Context(), servers.Pause))
	n := nodeAt(t, firstSentinelURL(group))
	requireQuick(t, func() { requireConfirms(t, n, f.Servers[0]) })

	require.NoError(t, group.Servers[1].Do(t.Context(), servers.Kill))
	assert.False(t, requireFailure(t, n, "0 of the master's 1 replicas.*majority of the Sentinels").Incurable)
}

func TestReplicasConfirmWhileTheSentinelsAreDown(t *testing.T) {
	t.Parallel()
	f, _, group := startGroup(t)
	nodes := []*Node{nodeAt(t, firstSentinelURL(group)), nodeOn(t, redis.NewFailoverClient(testfleet.FailoverOptions(group)))}
	for _, n := range nodes {
		requireConfirms(t, n, f.Servers[0])
	}
	for _, s := range group.Servers {
		require.NoError(t, s.Do(t.Context(), servers.Kill))
	}
	require.NoError(t, f.Servers[0].Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	for _, n := range nodes {
		requireConfirms(t, n, f.Servers[0])
	}
}

// The listed Sentinel goes on naming the old master, which lives on.
func TestAMajorityOfSentinelsMovesTheClient(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	n := nodeAt(t, firstSentinelURL(group))
	hidden := func() *Node {
		options := testfleet.FailoverOptions(group)
		options.SentinelAddrs = options.SentinelAddrs[:1]
		return nodeOn(t, redis.NewFailoverClient(options))
	}
	early := hidden()
	requireConfirms(t, n, f.Servers[0])
	requireConfirms(t, early, f.Servers[0])

	require.NoError(t, group.Servers[0].Client().Do(t.Context(), "SENTINEL", "DEBUG", "publish-period", 600000, "info-period", 600000).Err())
	host, port, _ := net.SplitHostPort(replica.Addr())
	for _, s := range group.Servers[1:] {
		require.NoError(t, s.Client().Do(t.Context(), "SENTINEL", "REMOVE", group.MasterName).Err())
	}
	require.NoError(t, replica.Promote(t.Context()))
	for _, s := range group.Servers[1:] {
		require.NoError(t, s.Client().Do(t.Context(), "SENTINEL", "MONITOR", group.MasterName, host, port, 2).Err())
	}
	awaitConfirmed(t, n, replica)
	assert.Contains(t, n.client().Info(t.Context(), "server").Val(), runOf(t, replica))

	for _, n := range []*Node{early, hidden()} {
		requireFailure(t, n, `may have been replaced.*redis\+sentinel://`)
	}

	// A promoted master that a majority has named goes on without them.
	for _, s := range group.Servers {
		require.NoError(t, s.Do(t.Context(), servers.Kill))
	}
	requireConfirms(t, n, replica)
}

// The Sentinel that led a failover is cut off before the others hear of it, so they go on naming
// the old master. After a restart the new one does not even know that it was promoted.
func TestAPromotedMasterNeedsAMajorityOfSentinels(t *testing.T) {
	t.Parallel()
	_, replica, group := startGroup(t)
	for _, s := range group.Servers[1:] {
		require.NoError(t, s.Do(t.Context(), servers.Pause))
	}
	host, port, _ := net.SplitHostPort(replica.Addr())
	leader := group.Servers[0]
	require.NoError(t, leader.Client().Do(t.Context(), "SENTINEL", "REMOVE", group.MasterName).Err())
	require.NoError(t, replica.Promote(t.Context()))
	require.NoError(t, leader.Client().Do(t.Context(), "SENTINEL", "MONITOR", group.MasterName, host, port, 2).Err())

	url := firstSentinelURL(group) + "&addr=" + group.Servers[1].Addr() + "&addr=" + group.Servers[2].Addr()
	n := nodeAt(t, url)
	assert.False(t, requireFailure(t, n, "reach a majority of the Sentinels").Incurable)

	require.NoError(t, replica.Do(t.Context(), servers.Empty))
	require.NoError(t, replica.Promote(t.Context()))
	assert.False(t, requireFailure(t, n, "reach a majority of the Sentinels").Incurable)
}

func TestASentinelThatKnowsNoOtherIsNoMajority(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	n := nodeAt(t, firstSentinelURL(group))
	requireConfirms(t, n, f.Servers[0])
	require.NoError(t, replica.Do(t.Context(), servers.Kill))
	for _, s := range group.Servers[1:] {
		require.NoError(t, s.Do(t.Context(), servers.Kill))
	}
	first := group.Servers[0].Client()
	require.Eventually(t, func() bool {
		first.Do(t.Context(), "SENTINEL", "RESET", group.MasterName)
		return strings.Contains(first.Info(t.Context(), "sentinel").Val(), "sentinels=1")
	}, patience, 10*time.Millisecond)
	requireFailure(t, n, "may have been replaced")
}

func TestAClusterConfirmsWithoutADeadMinority(t *testing.T) {
	t.Parallel()
	c := testfleet.StartCluster(t, testfleet.WithShape(3, 0))
	for _, s := range c.Servers {
		require.NoError(t, s.Client().ConfigSet(t.Context(), "cluster-node-timeout", "600000").Err())
	}
	n := nodeOn(t, c.Client())
	owner := c.Master(testSlot)
	requireConfirms(t, n, owner)
	c.Pause(2)
	requireQuick(t, func() { requireConfirms(t, n, owner) })
	c.Kill(1, 2)
	assert.False(t, requireFailure(t, n, "only 1 of the Cluster's 3 masters").Contested)
}

func TestAClusterConfirmsTheNewOwner(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{1, 3} {
		c := testfleet.StartCluster(t, testfleet.WithShape(shards, 1))
		n := nodeAt(t, c.URL())
		requireConfirms(t, n, c.Master(testSlot))
		next := c.Replica(testSlot)
		c.Inject(faults.Fault{Kind: faults.Failover, Servers: []*servers.Server{c.Replica(testSlot)}})
		awaitConfirmed(t, n, next)
	}
}

func TestAClusterClientOnSentinelsIsConfirmedByReplicas(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	n := nodeOn(t, redis.NewFailoverClusterClient(testfleet.FailoverOptions(group)))
	requireConfirms(t, n, f.Servers[0])
	require.NoError(t, replica.Do(t.Context(), servers.Kill))
	requireFailure(t, n, "may have been replaced")
}

// The listed Sentinel has missed a failover, and then the others go away.
func TestAMinorityOfSentinelsMovesNoClientOffItsMaster(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	n := nodeAt(t, firstSentinelURL(group))
	requireConfirms(t, n, f.Servers[0])
	for _, s := range group.Servers[1:] {
		require.NoError(t, s.Do(t.Context(), servers.Kill))
	}
	host, port, _ := net.SplitHostPort(replica.Addr())
	stray := group.Servers[0].Client()
	require.NoError(t, stray.Do(t.Context(), "SENTINEL", "REMOVE", group.MasterName).Err())
	require.NoError(t, stray.Do(t.Context(), "SENTINEL", "MONITOR", group.MasterName, host, port, 2).Err())
	requireConfirms(t, n, f.Servers[0])
}

// mark leaves on master what a locker with a URL does when it asks for a lock.
func mark(t *testing.T, group *servers.Sentinels, master *servers.Server) {
	t.Helper()
	n := nodeAt(t, firstSentinelURL(group))
	requireConfirms(t, n, master)
	record, err := master.Client().HGet(t.Context(), n.Meta(), "replicas").Result()
	require.NoError(t, err)
	require.NoError(t, master.Client().HSet(t.Context(), n.Meta(), "named", record).Err())
}

func TestHiddenSentinelsConfirmAPromotedMasterOnceTheOldOneFollowsIt(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	old := f.Servers[0]
	mark(t, group, old)
	require.NoError(t, replica.Sync(t.Context()))
	// The Sentinels try until they succeed, which SENTINEL FAILOVER does not.
	for _, s := range group.Servers {
		require.NoError(t, s.Client().Do(t.Context(), "SENTINEL", "SET", group.MasterName, "down-after-milliseconds", 1000).Err())
	}
	require.NoError(t, old.Do(t.Context(), servers.Kill))
	require.NoError(t, group.AwaitMaster(t.Context(), replica))
	n := nodeOn(t, redis.NewFailoverClient(testfleet.FailoverOptions(group)))
	assert.False(t, requireFailure(t, n, inDoubt).Incurable)

	// Once it has dropped its backlog, nothing in INFO shows that the new master ever followed another.
	require.NoError(t, replica.Client().ConfigSet(t.Context(), "repl-backlog-ttl", "1").Err())
	require.Eventually(t, func() bool {
		return parseInfo(replica.Client().Info(t.Context()).Val()).alwaysAlone()
	}, patience, 20*time.Millisecond)
	requireFailure(t, n, inDoubt)

	_, err := f.AddReplica(t.Context(), replica)
	require.NoError(t, err)
	requireFailure(t, n, inDoubt) // a spare says nothing of the old master

	require.NoError(t, old.Do(t.Context(), servers.Empty))
	_, namedPort, _ := net.SplitHostPort(group.PeerLink.Addr())
	require.NoError(t, old.Client().ConfigSet(t.Context(), "replica-announce-port", namedPort).Err())
	host, port, _ := net.SplitHostPort(replica.Addr())
	require.NoError(t, old.Client().Do(t.Context(), "REPLICAOF", host, port).Err())
	awaitConfirmed(t, n, replica)
	assert.Empty(t, replica.Client().HGet(t.Context(), n.Meta(), "named").Val(), "one lock through a URL would hold up every later failover")
}

const inDoubt = "may still use the master that it replaced"

// A restart changes the master's master_replid, as a promotion does.
func TestHiddenSentinelsConfirmAMarkedMasterThatHasOnlyRestarted(t *testing.T) {
	t.Parallel()
	f, replica, group := startGroup(t)
	master := f.Servers[0]
	restart := func() {
		require.NoError(t, master.Snapshot(t.Context()))
		require.NoError(t, master.Do(t.Context(), servers.FromSnapshot))
	}
	n := nodeOn(t, redis.NewFailoverClient(testfleet.FailoverOptions(group)))
	mark(t, group, master)
	restart()
	awaitConfirmed(t, n, master)

	require.NoError(t, replica.Do(t.Context(), servers.Kill))
	restart()
	mark(t, group, master)
	restart()
	awaitConfirmed(t, n, master)
}

// The mark must say who can succeed its master, also when the locker that left it is long gone.
func TestAMarkKeepsUpWithItsMastersReplicas(t *testing.T) {
	t.Parallel()
	f, first, group := startGroup(t)
	master := f.Servers[0]
	mark(t, group, master)
	n := nodeOn(t, redis.NewFailoverClient(testfleet.FailoverOptions(group)))
	requireListsBoth := func(second *servers.Server) {
		t.Helper()
		record := strings.Fields(master.Client().HGet(t.Context(), n.Meta(), "named").Val())
		require.NotEmpty(t, record)
		assert.Regexp(t, ":2$", record[0])
		assert.ElementsMatch(t, []string{group.PeerLink.Addr(), first.Addr(), second.Addr()}, record[1:])
	}
	second, err := f.AddReplica(t.Context(), master)
	require.NoError(t, err)
	awaitConfirmed(t, n, master)
	requireListsBoth(second)

	require.NoError(t, second.Do(t.Context(), servers.Kill))
	require.Eventually(t, func() bool {
		return len(parseInfo(master.Client().Info(t.Context()).Val()).replicas()) == 1
	}, patience, 20*time.Millisecond)
	mark(t, group, master)
	requireListsBoth(second)
}
