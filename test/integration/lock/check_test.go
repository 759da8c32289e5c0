package lock

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func (l *locker) check() redlock.Health {
	l.f.t.Helper()
	health, err := l.Check(l.f.ctx)
	require.NoError(l.f.t, err)
	assert.NotContains(l.f.t, fmt.Sprintf("%+v", health), password)
	return health
}

// finding returns the one whose node is the given one, and whose "problem -> remedy" matches the pattern.
func finding(t *testing.T, health redlock.Health, node, pattern string) redlock.Finding {
	t.Helper()
	i := slices.IndexFunc(health.Findings, func(f redlock.Finding) bool {
		return f.Node == node && regexp.MustCompile(pattern).MatchString(f.Problem+" -> "+f.Remedy)
	})
	require.GreaterOrEqual(t, i, 0, "no finding for %q matches %q: %+v", node, pattern, health.Findings)
	assert.NotEmpty(t, health.Findings[i].Remedy)
	return health.Findings[i]
}

// A healthy fleet has no findings, before its first lock and after, and checking writes nothing.
func TestCheckHealthyFleet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5)
	l := f.locker()
	f.requireNoWrites(func() { finding(t, l.check(), f.Addrs[0], "quarantined.* -> .*redlock init") })
	f.init()
	for range 2 {
		var health redlock.Health
		f.requireNoWrites(func() { health = l.check() })
		assert.Empty(t, health.Findings)
		assert.Equal(t, 5, health.Voting)
		assert.Equal(t, 2, health.Tolerates)
		for i, node := range health.Nodes {
			assert.Regexp(t, `^\d+\.\d+`, node.Version)
			assert.Positive(t, node.RoundTrip)
			assert.LessOrEqual(t, node.ClockOffset.Abs(), node.RoundTrip+time.Millisecond)
			node.Version, node.RoundTrip, node.ClockOffset = "", 0, 0
			assert.Equal(t, redlock.NodeHealth{Node: f.Addrs[i], Reachable: true, Voting: true, Role: "master", EvictionPolicy: "noeviction"}, node)
		}
		l.warm()
	}
}

// Each dead, frozen or quarantined node is named, and lowers what the fleet tolerates.
func TestCheckCountsFailures(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	l := f.locker(redlock.WithNodeTimeout(2 * time.Second))

	f.Restart(servers.Empty, 0)
	var health redlock.Health
	f.requireNoWrites(func() { health = l.check() })
	restarted := finding(t, health, f.Addrs[0], "quarantined for another 30")
	assert.False(t, restarted.Unsafe)
	assert.NotContains(t, restarted.Remedy, "init")
	assert.Greater(t, health.Nodes[0].Quarantine, 30*time.Second)
	assert.Equal(t, 1, health.Tolerates)

	f.Kill(1)
	f.Pause(2)
	assert.Less(t, timed(func() { health = l.check() }), soon)
	assert.False(t, finding(t, health, f.Addrs[1], "connection refused").Unsafe)
	finding(t, health, f.Addrs[2], "node timeout of 2s")
	finding(t, health, "", "no quorum: 2 of 5")
	assert.False(t, health.Nodes[1].Reachable || health.Nodes[2].Reachable)
	assert.Equal(t, -1, health.Tolerates)
}

// Only a policy that evicts any key is a finding, once a limit is set. A full server does not vote.
func TestCheckMemory(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"} {
		f.configure("maxmemory-policy", policy)
		f.configure("maxmemory", "0")
		assert.Empty(t, l.check().Findings, "without a limit nothing is evicted")
		f.configure("maxmemory", "1gb")
		assert.False(t, finding(t, l.check(), f.Addrs[0], policy+".*Once.* -> .*noeviction").Unsafe)
	}
	for _, policy := range []string{"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"} {
		f.configure("maxmemory-policy", policy)
		assert.Empty(t, l.check().Findings)
	}

	f.configure("maxmemory-policy", "noeviction")
	assert.Empty(t, l.check().Findings)
	f.configure("maxmemory", "1")
	health := l.check()
	finding(t, health, f.Addrs[0], "full.* -> .*maxmemory")
	assert.Zero(t, health.Voting)
}

// A second name for a server, a replica and a Cluster member are unsafe, and have no vote.
func TestCheckTopology(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1, testfleet.WithLinks())
	addrs := []string{f.Addrs[0], f.Servers[0].Addr(), f.replicaOf(0).Addr(), clusterMember(t).Addrs[0]}

	health := f.lockerOn(f.dial(redis.Options{}, addrs...), redlock.WithoutQuarantine()).check()
	assert.True(t, finding(t, health, addrs[1], "same server as "+addrs[0]).Unsafe)
	assert.True(t, finding(t, health, addrs[2], "replica").Unsafe)
	assert.True(t, finding(t, health, addrs[3], "Cluster").Unsafe)
	assert.True(t, finding(t, health, "", "quarantine is off").Unsafe)
	assert.False(t, finding(t, health, "", "odd number").Unsafe)
	assert.Equal(t, "replica", health.Nodes[2].Role)
	assert.True(t, health.Nodes[3].Cluster)
	assert.Equal(t, 1, health.Voting)
}

// Check names each missing permission, and says that the node votes exactly when a lock can be had.
func TestCheckPermissions(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]struct {
		pattern       string
		votes, unsafe bool
	}{
		"-info":         {`INFO.* -> .*\+info`, false, true},
		"-hdel":         {`HDEL.* -> .*\+hdel \+hscan`, true, false},
		"-hscan":        {`HSCAN.* -> .*\+hdel \+hscan`, true, false},
		"-@pubsub":      {`pub/sub.* -> .*\+publish`, true, false},
		"resetchannels": {`pub/sub.* -> .*channel`, true, false},
		"-@scripting":   {`-> .*EVAL`, false, false},
		"-set":          {`SET.* -> .*\+set`, false, false},
		"-hset":         {`HSET.* -> .*\+hset`, false, false},
		"-time":         {`TIME.* -> .*\+time`, false, false},
		"resetkeys":     {`-> .*keys`, false, false},
		"off":           {`WRONGPASS.* -> .*password`, false, false},
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 1)
			l := f.lockerAs([]any{"~*", "&*", "+@all", rule})

			health := l.check()
			assert.Equal(t, want.unsafe, finding(t, health, f.Addrs[0], want.pattern).Unsafe)
			assert.True(t, health.Nodes[0].Reachable)
			assert.Equal(t, want.votes, health.Nodes[0].Voting)
			_, err := l.TryAcquire(f.ctx, "job")
			assert.Equal(t, want.votes, err == nil, "TryAcquire: %v", err)
		})
	}
}

func TestCheckPassesAReplicatedMasterWithStockSettings(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	group, _ := f.sentinels(3)
	for _, l := range []*redlock.Locker{f.open(f.Addrs[0]), f.open(sentinelURL(group, ""))} {
		health, err := l.Check(f.ctx)
		require.NoError(t, err)
		assert.Empty(t, health.Findings)
		assert.Equal(t, 1, health.Voting)
	}
}

func TestCheckOfAClientWithAnotherRejoinDelay(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	f.locker().take("job")
	health := f.locker(redlock.WithRejoinDelay(time.Minute)).check()
	finding(t, health, f.Addrs[0], "rejoin delay of 60s.* -> use the rejoin delay of the other clients")
	assert.Zero(t, health.Voting)
}

// A node in a newer format asks for an upgrade.
func TestCheckNewerFormat(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.run([]any{"HSET", metaKey, "format", "99"}, 0)

	health := f.locker().check()
	finding(t, health, f.Addrs[0], "format 99.* -> upgrade")
	assert.Equal(t, 2, health.Voting)
}

// A node's clock offset is measured, and is unsafe beyond half of the rejoin delay.
func TestCheckClockOffset(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithConfig(servers.Config{FakeClock: true}))
	require.NoError(t, f.Servers[0].Clock.Steer(time.Minute, 1))

	health := f.locker().check()
	assert.InDelta(t, time.Minute, health.Nodes[0].ClockOffset, float64(soon))
	assert.True(t, finding(t, health, "", "clocks").Unsafe)
	assert.Empty(t, f.locker(redlock.WithRejoinDelay(3*time.Minute)).check().Findings)
}
