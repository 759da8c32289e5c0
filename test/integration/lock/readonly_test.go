package lock

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// writeStoppers make a master refuse writes, each with the error of its name.
var writeStoppers = map[string]func(f *fleet, node int){
	"NOREPLICAS": func(f *fleet, node int) { f.configure("min-replicas-to-write", "1", node) },
	"MISCONF": func(f *fleet, node int) {
		// A folder in the snapshot's place fails the save, even for root.
		dir := f.admin(node).ConfigGet(f.ctx, "dir").Val()["dir"]
		require.NotEmpty(f.t, dir)
		require.NoError(f.t, os.Mkdir(filepath.Join(dir, servers.SnapshotFile), 0o700))
		f.configure("save", "3600 1", node)
		f.run([]any{"BGSAVE"}, node)
		await(f.t, "the save has failed", func() bool {
			return f.admin(node).InfoMap(f.ctx, "persistence").Item("Persistence", "rdb_last_bgsave_status") == "err"
		})
	},
}

// A master that refuses writes answers every question and grants nothing, so it has no vote.
func TestCheckSeesNodesThatRefuseWrites(t *testing.T) {
	t.Parallel()
	for cause, stopWrites := range writeStoppers {
		for age, start := range map[string]func(*testing.T, int, ...testfleet.Option) *fleet{"new": newFleet, "used": usedFleet} {
			t.Run(cause+"/"+age, func(t *testing.T) {
				t.Parallel()
				f := start(t, 3)
				l := f.locker()
				stopWrites(f, 0)
				stopWrites(f, 1)

				var health redlock.Health
				f.requireNoWrites(func() { health = l.check() })
				err := l.refusal("job")
				requireNoQuorum(t, err)
				assert.Negative(t, health.Tolerates)
				for i := range 2 {
					assert.True(t, health.Nodes[i].Reachable)
					assert.False(t, health.Nodes[i].Voting)
					finding(t, health, f.Addrs[i], cause)
				}
			})
		}
	}
}
