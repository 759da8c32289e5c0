package lock

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

// The slots that vote by default.
const firstSlot, middleSlot, lastSlot = 2730, 8192, 13653

// cluster is a fleet whose servers form a Redis Cluster.
type cluster struct {
	*fleet
	redis *testfleet.Cluster
}

// newCluster has Redis's default cluster-node-timeout, so that a busy machine causes no failover.
func newCluster(t *testing.T, opts ...testfleet.Option) *cluster {
	t.Helper()
	c := &cluster{redis: testfleet.StartCluster(t, opts...)}
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	c.fleet = &fleet{Fleet: c.redis.Fleet, t: t, ctx: ctx}
	c.configure("cluster-node-timeout", "15000")
	return c
}

// init lets a new Cluster vote, for lockers with these options.
func (c *cluster) init(opts ...redlock.Option) *cluster {
	c.t.Helper()
	testlock.Init(c.t, []redis.UniversalClient{c.redis.Client()}, opts...)
	return c
}

func shards(n int) testfleet.Option { return testfleet.WithShape(n, 0) }

func (c *cluster) locker(opts ...redlock.Option) *locker {
	return c.lockerOn([]redis.UniversalClient{c.redis.Client()}, opts...)
}

// lockerWith has a client whose options differ from the defaults.
func (c *cluster) lockerWith(edit func(*redis.ClusterOptions), opts ...redlock.Option) *locker {
	options := c.redis.Options()
	edit(options)
	client := redis.NewClusterClient(options)
	c.t.Cleanup(func() { client.Close() })
	return c.lockerOn([]redis.UniversalClient{client}, opts...)
}

func (c *cluster) label(slot int) string { return fmt.Sprint(c.Addrs[0], " slot ", slot) }

// stored returns the key in slot that stands for name, which may be the marker's, or else "".
func (c *cluster) stored(slot int, name string) string {
	keys := c.redis.Master(slot).Client().ClusterGetKeysInSlot(c.ctx, slot, 1000).Val()
	for _, key := range keys {
		if _, rest, _ := strings.Cut(key, "}"); rest == name {
			return key
		}
	}
	return ""
}

// hold takes a lock, and waits until every vote has it.
func (c *cluster) hold(l *locker, name string, opts ...redlock.LockOption) *redlock.Lease {
	c.t.Helper()
	lease := l.take(name, opts...)
	await(c.t, "every vote has the key", func() bool {
		status, err := l.Inspect(c.ctx, name)
		return err == nil && !slices.ContainsFunc(status.Nodes, func(n redlock.NodeStatus) bool { return n.State != redlock.StateHeld })
	})
	return lease
}

// requireWakeUps shows that a release by alice reaches bob sooner than he would poll.
func (c *cluster) requireWakeUps(alice, bob *locker) {
	c.t.Helper()
	// Polls fall on ticks that are 250 ms apart. Load can only lengthen a gap, so a short one is proof.
	const pollTick, settled = 250 * time.Millisecond, time.Second
	var masters []int
	for _, slot := range []int{firstSlot, middleSlot, lastSlot} {
		masters = append(masters, slices.Index(c.Addrs, c.redis.Master(slot).Addr()))
	}
	for round := 0; ; round++ {
		require.Less(c.t, round, 10, "the waiter was never woken")
		name := fmt.Sprint("wake-up ", time.Now().UnixNano())
		holder := alice.take(name)
		waiter := bob.queue(c.ctx, name)
		time.Sleep(settled)
		polls := c.count(scriptCounter, masters...)
		await(c.t, "the waiter polls", func() bool { return c.count(scriptCounter, masters...) > polls })

		var lease *redlock.Lease
		gap := timed(func() {
			require.NoError(c.t, holder.Release(c.ctx))
			lease = c.granted(waiter)
		})
		require.NoError(c.t, lease.Release(c.ctx))
		if gap < pollTick/4 {
			return
		}
	}
}

func TestClusterDoesEverything(t *testing.T) {
	t.Parallel()
	c := newCluster(t).init()
	health := c.locker().check()
	assert.Empty(t, health.Findings)
	assert.Equal(t, 1, health.Tolerates)

	for name, edit := range map[string]func(*redis.ClusterOptions){
		"default":  func(*redis.ClusterOptions) {},
		"ReadOnly": func(o *redis.ClusterOptions) { o.ReadOnly = true },
		"random":   func(o *redis.ClusterOptions) { o.RouteRandomly, o.Protocol = true, 2 },
	} {
		t.Log("clients:", name)
		c.init(redlock.WithPrefix(name))
		alice, bob := c.lockerWith(edit, redlock.WithPrefix(name)), c.lockerWith(edit, redlock.WithPrefix(name))
		lockers := []*locker{alice, bob}
		useEverything(t, func() *redlock.Locker {
			defer slices.Reverse(lockers)
			return lockers[0].Locker
		})
		c.requireWakeUps(alice, bob)
		require.NoError(t, alice.Close())
		require.NoError(t, bob.Close())
	}

	client := c.redis.Client()
	require.NoError(t, redlock.FencedSet(c.ctx, client, "stock", 7, "ten"))
	value, err := redlock.FencedGet(c.ctx, client, "stock", 8)
	require.NoError(t, err)
	assert.Equal(t, "ten", value)
	assert.ErrorIs(t, redlock.FencedSet(c.ctx, client, "stock", 7, "nine"), redlock.ErrFenced)
}

// The tags are stored format. Since they come first, a name's own braces are only text.
func TestClusterKeys(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(3)).init()
	alice, bob := c.locker(), c.locker()
	for _, name := range []string{"job", "{user:1}:cart", "{}", "}{", "{"} {
		c.hold(alice, name)
		requireHeld(t, bob.refusal(name))
		for slot, tag := range map[int]string{firstSlot: "{21418}", middleSlot: "{8209}", lastSlot: "{16418}"} {
			assert.Equal(t, prefix+tag+name, c.stored(slot, name))
		}
	}
	unprefixed := []redlock.Option{redlock.WithPrefix(""), redlock.WithClusterSlots(firstSlot, middleSlot, lastSlot)}
	c.hold(c.init(unprefixed...).locker(unprefixed...), "{user:1}:cart")

	for _, braced := range []string{"{app}:", "app{", "}"} {
		_, err := redlock.New([]redis.UniversalClient{c.redis.Client()}, redlock.WithPrefix(braced))
		assert.ErrorContains(t, err, "has a brace")
	}
}

// Two votes that share a master would die together, so they are one.
func TestClusterVotesOnOneMasterCountOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(3))
	c.configure("cluster-require-full-coverage", "no")
	l := c.init().locker(briefDelay)
	require.NoError(t, l.Do(c.ctx, "first", nothing, shortTTL))
	move, err := c.Cluster.BeginMove(c.ctx, firstSlot, c.redis.Master(middleSlot))
	require.NoError(t, err)
	require.NoError(t, move.Finish(c.ctx))

	health := l.check()
	assert.Equal(t, 2, health.Voting)
	assert.False(t, finding(t, health, c.label(firstSlot), "same server as .* slot 8192.* -> move slot 2730").Unsafe)
	require.NoError(t, l.Do(c.ctx, "on two masters", nothing, longTTL))

	require.NoError(t, c.redis.Master(lastSlot).Do(c.ctx, servers.Kill))
	requireNoQuorum(t, l.refusal("in quarantine", longTTL))
	await(t, "neither vote is in quarantine", func() bool {
		err := l.refusal("job", shortTTL)
		requireNoQuorum(t, err)
		return strings.Contains(err.Error(), "granted") && strings.Contains(err.Error(), "the same server as") &&
			!strings.Contains(err.Error(), "quarantined")
	})
	time.Sleep(short + glance) // a duplicate's own quarantine does not show in its vote
	requireNoQuorum(t, l.refusal("job", shortTTL))
}

func TestClusterOfOneOrTwoShards(t *testing.T) {
	t.Parallel()
	const remedy = "one or two shards, give one slot, such as 0, with WithClusterSlots"
	for _, n := range []int{1, 2} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, shards(n))
			l := c.locker()
			finding(t, l.check(), c.label(lastSlot), remedy)
			// An acquire may be decided by two quarantines before the third slot has answered. Init hears all.
			err := l.Init(c.ctx)
			requireNoQuorum(t, err)
			assert.ErrorContains(t, err, remedy)
			requireNoQuorum(t, l.refusal("job"))

			// The advice works at once: unlike the default slots, 0 has no memory of a list of three.
			c.init(redlock.WithClusterSlots(0))
			useEverything(t, func() *redlock.Locker { return c.locker(redlock.WithClusterSlots(0)).Locker })
		})
	}
}

func TestClusterBesidePlainNodes(t *testing.T) {
	t.Parallel()
	c, f := newCluster(t, shards(3)), newFleet(t, 2)
	mixed := func() *locker { return f.lockerOn(append(f.Clients(), c.redis.Client())) }
	require.NoError(t, mixed().Init(f.ctx))
	useEverything(t, func() *redlock.Locker { return mixed().Locker })

	alice, bob := mixed(), mixed()
	nodes := alice.check().Nodes
	require.Len(t, nodes, 3)
	assert.Equal(t, c.label(middleSlot), nodes[2].Node)
	f.Kill(0)
	alice.take("needs the Cluster")
	requireHeld(t, bob.refusal("needs the Cluster"))
	assert.NotEmpty(t, c.stored(middleSlot, "needs the Cluster"))
}

func TestCheckOnClusterSettings(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(3)).init()
	l := c.locker()
	finding(t, l.check(), c.label(middleSlot), c.redis.Master(middleSlot).Addr()+": it has no replica.* -> .*cluster-require-full-coverage no")
	c.configure("cluster-require-full-coverage", "no")
	assert.Empty(t, l.check().Findings)
}

// INFO and SCAN have no key, so no MOVED tells a client that it asks yesterday's master.
func TestClusterSurveysFollowAMovedSlot(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	oneSlot := redlock.WithClusterSlots(firstSlot)
	idle := c.lockerWith(func(o *redis.ClusterOptions) { o.ReadOnly = true }, oneSlot)
	require.Equal(t, "master", idle.check().Nodes[0].Role)
	c.redis.Inject(faults.Fault{Kind: faults.Failover, Servers: []*servers.Server{c.redis.Replica(firstSlot)}})
	await(t, "the old master has stepped down", func() bool {
		return strings.Contains(c.admin(0).Info(c.ctx, "replication").Val(), "role:slave")
	})
	assert.Equal(t, "master", idle.check().Nodes[0].Role)
}
