package lock

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// briefDelay lets a test with shortTTL see the end of a quarantine.
var briefDelay = redlock.WithRejoinDelay(short)

// A node that forgot a lock does not help a second holder to a majority. Alice holds
// nodes 0 and 1 of three, then node 0 forgets. Plain Redlock would grant 0 and 2 to Bob,
// as the last step shows.
func TestForgetfulNodeDoesNotVoteTwice(t *testing.T) {
	t.Parallel()
	const empty, stale = "flushed or restarted empty", "saved data or was promoted"
	for name, c := range map[string]struct {
		// prepare runs before Alice locks, and returns the fault.
		prepare func(*fleet) func()
		cause   string
	}{
		"empty restart": {func(f *fleet) func() { return func() { f.Restart(servers.Empty, 0) } }, empty},
		"FLUSHALL":      {func(f *fleet) func() { return func() { f.run([]any{"FLUSHALL"}, 0) } }, empty},
		"FLUSHDB":       {func(f *fleet) func() { return func() { f.run([]any{"FLUSHDB"}, 0) } }, empty},
		"stale restart": {prepareStaleRestart, stale},
		"promotion":     {preparePromotion, stale},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			forget := c.prepare(f)
			lease := f.lockerWithout(2).take("job")
			forget()

			bob := f.locker()
			vote := bob.awaitVote("job", 0, redlock.VoteQuarantined)
			assert.ErrorContains(t, vote.Err, c.cause)
			require.NoError(t, bob.Close())

			f.locker(redlock.WithoutQuarantine()).take("job")
			requireAlive(t, lease)
		})
	}
}

func prepareStaleRestart(f *fleet) func() {
	require.NoError(f.t, f.Servers[0].Snapshot(f.ctx))
	return func() { f.Restart(servers.FromSnapshot, 0) }
}

func preparePromotion(f *fleet) func() {
	replica := f.replicaOf(0)
	require.NoError(f.t, replica.HoldReplication(f.ctx))
	return func() {
		f.Kill(0)
		require.NoError(f.t, replica.Promote(f.ctx))
		f.Servers[0], f.Addrs[0] = replica, replica.Addr()
	}
}

func (f *fleet) replicaOf(node int) *servers.Server {
	f.t.Helper()
	replica, err := f.AddReplica(f.ctx, f.Servers[node])
	require.NoError(f.t, err)
	return replica
}

// awaitVote tries a lock that must stay out of reach until the node answers with the outcome.
// One try may not do, since a round can be decided without the node.
func (l *locker) awaitVote(name string, node int, outcome redlock.Outcome) redlock.Vote {
	l.f.t.Helper()
	for {
		err := l.refusal(name)
		require.NoError(l.f.t, l.f.ctx.Err(), "the last error was: %v", err)
		if vote := votesOf(l.f.t, err)[node]; vote.Outcome == outcome {
			return vote
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// A backup changes the replication id but loses nothing, so it starts no quarantine.
func TestBackupStartsNoQuarantine(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	replicationID := func() string { return f.admin(0).InfoMap(f.ctx, "replication").Item("Replication", "master_replid") }
	before := replicationID()

	require.NoError(t, f.Servers[0].Snapshot(f.ctx))
	f.replicaOf(0) // a full sync, as redis-cli --rdb asks for
	require.NotEqual(t, before, replicationID())

	_, err := f.locker().TryAcquire(f.ctx, "job")
	assert.NoError(t, err)
}

// After restarting a development Redis, the error says which node, why, for how long and what to change.
func TestQuarantineErrorExplainsItself(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	prepareStaleRestart(f)()

	err := f.locker().refusal("job")
	requireNoQuorum(t, err)
	assert.Regexp(t, regexp.QuoteMeta(f.Addrs[0])+`: quarantined for another (30|2\d)[.\d]*s`, err.Error())
	for _, part := range []string{`"job"`, "restarted from saved data", "WithRejoinDelay"} {
		assert.ErrorContains(t, err, part)
	}
	assert.InDelta(t, 30*time.Second, votesOf(t, err)[0].Quarantine, float64(soon))
}

// A quarantine lasts for the rejoin delay, also for a shorter TTL, and a waiter sits it out.
func TestQuarantineEnds(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker(briefDelay)
	f.Restart(servers.Empty, 0, 1)

	assert.GreaterOrEqual(t, timed(func() { l.take("job", redlock.WithTTL(short/2)) }), short)
}

// A locker touches a node that comes back, so its quarantine passes before the node is needed.
func TestQuarantineStartsWithoutTraffic(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker().warm()
	f.Kill(0, 1)
	requireNoQuorum(t, l.refusal("job"))

	f.Restart(servers.Empty, 0, 1)
	assert.Less(t, timed(func() {
		f.awaitOn(nil, "the marker is stamped", func(i int) bool { return f.admin(i).Exists(f.ctx, metaKey).Val() == 1 })
	}), soon)
}

// Strict mode makes a new fleet wait, whatever Init says.
func TestStrictQuarantine(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	alice, bob := f.locker(redlock.WithStrictQuarantine(), briefDelay), f.locker(redlock.WithStrictQuarantine(), briefDelay)
	var first *redlock.Lease
	assert.GreaterOrEqual(t, timed(func() {
		requireNoQuorum(t, alice.Init(f.ctx))
		first = alice.take("job", shortTTL, redlock.WithoutRenewal())
	}), short)

	f.run([]any{"FLUSHALL"})
	bob.take("job", shortTTL)
	assert.Error(t, first.Context().Err(), "two holders at once")
}

// Strict mode trusts neither another client's founding nor a node whose restarts it cannot see.
func TestStrictQuarantineRefusesShortcuts(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)

	votesWith(t, f.locker(redlock.WithStrictQuarantine()).refusal("job"), redlock.VoteQuarantined, 2)
	_ = requireWaitEndsEarly(t, f.lockerAs([]any{"~*", "&*", "+@all", "-info"}, redlock.WithStrictQuarantine()), "INFO")
}

// A lease outlives the empty restart of every node in turn, and ends up on all of them again.
func TestLeaseSurvivesARollingRestart(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	ttl := redlock.WithTTL(2 * time.Second)
	lease := f.locker(briefDelay).hold("job", ttl)
	before := f.values("job")
	waiter := f.locker(briefDelay).queue(f.ctx, "job", ttl)

	for i := range f.Servers {
		f.Restart(servers.Empty, i)
		await(t, "the node has rejoined", func() bool {
			marker, _ := f.admin(i).HGet(f.ctx, metaKey, "since").Int64()
			return marker > 0 && time.Since(time.UnixMicro(marker)) > 2*time.Second+glance
		})
		await(t, "the lease is back on the node", func() bool { return f.value("job", i) == before[i] })
		requireAlive(t, lease)
	}
	assert.Equal(t, before, f.values("job"))
	require.NoError(t, lease.Extend(f.ctx))
	require.Empty(t, waiter)
	require.NoError(t, lease.Release(f.ctx))
	assert.Greater(t, f.granted(waiter).Token(), lease.Token())
}

// A wiped node that has had a replica cannot be reclaimed, since another master may have granted.
// The lease's own key there must not stand in for the node's vote.
func TestAQuarantinedNodeKeepsNoLeaseAlive(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.replicaOf(1)
	f.replicaOf(2)
	l := f.locker()
	lease := l.hold("job", redlock.WithoutRenewal())
	f.run([]any{"FLUSHALL"}, 1, 2)
	f.plant("job", f.value("job", 0), 1, 2)
	requireNoQuorum(t, lease.Extend(f.ctx))

	handle, err := lease.HandOver()
	require.NoError(t, err)
	_, err = l.Resume(f.ctx, handle)
	requireNoQuorum(t, err)
}
