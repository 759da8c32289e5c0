package lock

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// follow makes node 0 a replica of master until it has master's data, and then a master again.
func (f *fleet) follow(master *servers.Server) {
	f.t.Helper()
	host, port, err := net.SplitHostPort(master.Addr())
	require.NoError(f.t, err)
	f.run([]any{"REPLICAOF", host, port}, 0)
	await(f.t, "node 0 has the master's data", func() bool { return f.replication("master_link_status") == "up" })
	require.NoError(f.t, f.Servers[0].Promote(f.ctx))
}

// replication returns a field of node 0's INFO.
func (f *fleet) replication(field string) string {
	return f.admin(0).InfoMap(f.ctx, "replication").Item("Replication", field)
}

// freeBacklog does what an hour without replicas does to node 0. It clears master_replid2, the
// usual trace of a promotion.
func (f *fleet) freeBacklog() {
	f.t.Helper()
	f.configure("repl-backlog-ttl", "1", 0)
	await(f.t, "the backlog is freed", func() bool { return f.replication("repl_backlog_active") == "0" })
	require.Empty(f.t, strings.Trim(f.replication("master_replid2"), "0"))
	f.configure("repl-backlog-ttl", "3600", 0)
}

// fleetWithAPast is a usedFleet whose node 0 was a replica before the first lock.
func fleetWithAPast(t *testing.T, n int) *fleet {
	f := newFleet(t, n)
	f.follow(newFleet(t, 1).Servers[0])
	return f.init()
}

// Node 0 fails over to a replica that lacks Alice's key, follows it, and takes over again. It is
// the same process with its own marker, and no client looks until the traces are gone.
func TestRollbackThroughAnotherMasterStartsAQuarantine(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, int) *fleet{
		"its first time as a replica":  func(t *testing.T, n int) *fleet { return usedFleet(t, n) },
		"its second time as a replica": fleetWithAPast,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, 3)
			standIn := f.replicaOf(0)
			require.NoError(t, standIn.HoldReplication(f.ctx))
			alice := f.lockerWithout(2)
			lease := alice.take("job", redlock.WithoutRenewal())
			alice.die() // or her next probe would look at the node

			require.NoError(t, standIn.Promote(f.ctx))
			f.follow(standIn)
			f.freeBacklog()
			require.Empty(t, f.value("job", 0), "the key that was rolled back")
			requireAlive(t, lease)

			bob := f.locker()
			assert.Positive(t, bob.check().Nodes[0].Quarantine, "the quarantine that Check reports")
			bob.awaitVote("job", 0, redlock.VoteQuarantined)
		})
	}
}

// A backup and the end of its backlog each change the replication id, and lose nothing.
func TestBackupWhoseBacklogIsFreedStartsNoQuarantine(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, int) *fleet{
		"never a replica": func(t *testing.T, n int) *fleet { return usedFleet(t, n) },
		"once a replica":  fleetWithAPast,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, 1)
			require.NoError(t, f.replicaOf(0).Do(f.ctx, servers.Kill)) // a full sync, as redis-cli --rdb asks for
			f.freeBacklog()

			_, err := f.locker().TryAcquire(f.ctx, "job")
			assert.NoError(t, err)
		})
	}
}
