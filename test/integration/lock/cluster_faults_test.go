package lock

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// clusterTTL has its renewals fall into every fault, yet outlasts an election.
var clusterTTL = redlock.WithTTL(6 * time.Second)

// standoff is a Cluster under load, on which Alice holds a lock that Bob waits for.
type standoff struct {
	*cluster
	load
	alice, bob *locker
	lease      *redlock.Lease
	waiter     <-chan acquired
	leave      []func()
}

func newStandoff(c *cluster, opts ...redlock.Option) *standoff {
	c.init(opts...)
	s := &standoff{cluster: c, load: load{t: c.t, ttl: clusterTTL}, alice: c.locker(opts...), bob: c.locker(opts...)}
	s.lease = c.hold(s.alice, "held", clusterTTL)
	s.waiter = s.bob.queue(c.ctx, "held", clusterTTL)
	s.leave = []func(){s.join(s.alice), s.join(s.bob)}
	s.awaitProgress()
	return s
}

// requireUnharmed checks that the lease is renewed, that nobody else gets its name, and that other names are served.
func (s *standoff) requireUnharmed() {
	t := s.cluster.t
	t.Helper()
	s.awaitProgress()
	require.NoError(t, s.lease.Extend(s.ctx))
	requireHeld(t, s.bob.refusal("held", clusterTTL))
	require.Empty(t, s.waiter, "two holders at once")
}

// end passes the lock on to Bob.
func (s *standoff) end() {
	t := s.cluster.t
	t.Helper()
	s.requireUnharmed()
	for _, leave := range s.leave {
		leave()
	}
	s.askAgain(s.bob)
	require.NoError(t, s.lease.Release(s.ctx))
	assert.Greater(t, s.granted(s.waiter).Token(), s.lease.Token())
}

func TestClusterMasterDiesUnderAHeldLock(t *testing.T) {
	t.Parallel()
	c := newCluster(t).init()
	replica := c.redis.Replica(middleSlot)
	require.NoError(t, c.locker().Do(c.ctx, "first", nothing))
	require.NoError(t, replica.Sync(c.ctx))
	require.NoError(t, replica.HoldReplication(c.ctx)) // it never gets the lock
	s := newStandoff(c)
	c.configure("cluster-node-timeout", fmt.Sprint(servers.NodeTimeout.Milliseconds()))

	s.outage.Store(true) // with cluster-require-full-coverage, every master refuses during the election
	require.NoError(t, c.redis.Master(middleSlot).Do(c.ctx, servers.Kill))
	var longest time.Duration
	for i, promoted := 0, false; !promoted; i++ {
		promoted = strings.Contains(replica.Client().Info(c.ctx, "replication").Val(), "role:master")
		longest = max(longest, timed(func() { require.NoError(t, s.bob.Do(c.ctx, fmt.Sprint("other ", i), nothing)) }))
	}
	t.Log("longest wait for another name:", longest)
	assert.Less(t, longest, 3*time.Second)

	await(t, "the new master sits out", func() bool { return s.bob.check().Nodes[1].Quarantine > 0 })
	finding(t, s.bob.check(), c.label(middleSlot), "quarantined.*promoted")
	s.end()
	c.requireWakeUps(s.alice, s.bob)
}

func TestClusterManualFailover(t *testing.T) {
	t.Parallel()
	s := newStandoff(newCluster(t))
	s.redis.Inject(faults.Fault{Kind: faults.Failover, Servers: []*servers.Server{s.redis.Replica(firstSlot)}})
	await(t, "the new master sits out", func() bool { return s.bob.check().Nodes[0].Quarantine > 0 })
	s.end()
}

func TestClusterReshardByRedisCLI(t *testing.T) {
	t.Parallel()
	cli, err := exec.LookPath("redis-cli")
	if err != nil {
		t.Skip("redis-cli is not available")
	}
	c := newCluster(t, shards(4))
	// redis-cli moves a master's lowest slots, so those are the votes. The fourth master has none.
	s := newStandoff(c, redlock.WithClusterSlots(0, 4096, 8192))
	from, to := c.redis.Master(0), c.redis.Master(servers.Slots-1)
	out, err := exec.CommandContext(c.ctx, cli, "--cluster", "reshard", c.Addrs[0], "--cluster-yes",
		"--cluster-from", from.ID, "--cluster-to", to.ID, "--cluster-slots", "3").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Same(t, to, c.redis.Master(0))

	assert.NotEmpty(t, c.stored(0, "held"))
	finding(t, s.bob.check(), c.label(0), "quarantined.*the slot moved")
	s.end()
}

// While a slot is on two masters, each has only some of its keys. Neither may take a key that
// it lacks for a free lock, in whichever order the keys go.
func TestClusterSlotLeftHalfMigrated(t *testing.T) {
	t.Parallel()
	const marker = "__redlock__"
	for _, order := range [][]string{{"held", marker}, {marker, "held"}} {
		t.Run(order[0]+" first", func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, shards(4))
			slots := redlock.WithClusterSlots(0, 4096, 8192)
			s := newStandoff(c, slots)
			// With one vote and no quarantine, only the declared keys stand between it and the lock.
			rash := c.locker(redlock.WithClusterSlots(0), redlock.WithoutQuarantine())
			keys := []string{c.stored(0, order[0]), c.stored(0, order[1])}
			for _, key := range keys {
				// The key must not expire on this vote, which no renewal will reach.
				require.NoError(t, c.redis.Master(0).Client().PExpire(c.ctx, key, long).Err())
			}

			move, err := c.Cluster.BeginMove(c.ctx, 0, c.redis.Master(servers.Slots-1))
			require.NoError(t, err)
			s.requireUnharmed()
			finding(t, s.bob.check(), c.label(0), "slot is being moved -> .*--cluster fix")
			for _, key := range keys {
				require.NoError(t, move.Migrate(c.ctx, key))
				assert.Regexp(t, "being moved|held", votesOf(t, rash.refusal("held"))[0].String())
				s.requireUnharmed()
			}
			require.NoError(t, move.Finish(c.ctx))
			requireHeld(t, rash.refusal("held"))
			s.end()
		})
	}
}

// This is a limit: a failover costs a vote for the rejoin delay, so two in a row cost the quorum.
func TestClusterFailoversInARowStopLocks(t *testing.T) {
	t.Parallel()
	c := newCluster(t).init()
	l := c.locker()
	c.hold(l, "first")
	c.redis.Inject(faults.Fault{Kind: faults.Failover, Servers: []*servers.Server{c.redis.Replica(firstSlot)}})
	c.redis.Inject(faults.Fault{Kind: faults.Failover, Servers: []*servers.Server{c.redis.Replica(middleSlot)}})
	await(t, "two votes sit out", func() bool { return l.check().Voting <= 1 })
	requireNoQuorum(t, l.refusal("job"))
}

// Without cluster-require-full-coverage, the death of a master costs no pause, even if nothing replaces it.
func TestClusterWithoutFullCoverageOutlivesAShard(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(3))
	c.configure("cluster-require-full-coverage", "no")
	s := newStandoff(c)
	c.configure("cluster-node-timeout", fmt.Sprint(servers.NodeTimeout.Milliseconds()))
	require.NoError(t, c.redis.Master(lastSlot).Do(c.ctx, servers.Kill))
	await(t, "the others have given it up", func() bool {
		return strings.Contains(c.admin(0).ClusterNodes(c.ctx).Val(), "master,fail ")
	})
	s.requireUnharmed()
	require.NoError(t, c.locker().Do(c.ctx, "from a new process", nothing, redlock.WithMaxWait(soon)))
	s.end()
}
