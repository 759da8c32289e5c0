//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := testfleet.StartCluster(t)
	for _, member := range cluster.Servers {
		require.NoError(t, member.Client().ConfigSet(t.Context(), "cluster-node-timeout", "15000").Err()) // a busy machine is no failure
	}
	plain := newUserOfBlankNodes(t, 2)
	u := plain.with(t, "REDLOCK_NODES="+cluster.URL()).init()

	assert.Regexp(t, `(?s)slot 2730 .*slot 8192 .*slot 13653 .*3 of 3`, u.run("doctor").requireExit(t, 0).stdout.String())
	assert.Contains(t, u.script("redlock status job").finish().requireExit(t, 0).stdout.String(), "held by")
	u.script("redlock run --wait 0 job -- true").finish().requireExit(t, exitHeld)
	assert.Equal(t, "ran\n", u.script("echo ran", "--once", "1h").finish().requireExit(t, 0).stdout.String())
	assert.Empty(t, u.script("echo ran", "--once", "1h").finish().requireExit(t, 0).stdout.String())

	assert.Contains(t, u.run("doctor", "--prefix", "").requireExit(t, exitUsage).stderr.String(), "with --cluster-slots if")

	t.Run("slots", func(t *testing.T) {
		u := u.with(t, "REDLOCK_PREFIX=slots:", "REDLOCK_CLUSTER_SLOTS=0, 6000 16383").init()
		assert.Regexp(t, `(?s)slot 0 .*slot 6000 .*slot 16383 .*3 of 3`, u.run("doctor").requireExit(t, 0).stdout.String())
		assert.Regexp(t, `(?s)slot 7 .*1 of 1`, u.init("--cluster-slots", "7").run("doctor", "--cluster-slots", "7").requireExit(t, 0).stdout.String())
		assert.Regexp(t, "move slot [123] .* --cluster-slots", u.script("true", "--cluster-slots", "1,2,3").finish().requireExit(t, exitNoQuorum).stderr.String())
		for slots, want := range map[string]string{"0-5460": "not a number", "16384": "between 0 and 16383", "1,1": "twice", ",": "give 1 to"} {
			assert.Contains(t, u.run("doctor", "--cluster-slots", slots).requireExit(t, exitUsage).stderr.String(), want)
		}
		assert.Contains(t, u.run("doctor", "--nodes", plain.fleet.Addrs[0]).requireExit(t, exitUsage).stderr.String(), "no node is a Cluster")
	})

	t.Run("one list with every kind of node", func(t *testing.T) {
		replica, err := plain.fleet.AddReplica(t.Context(), plain.fleet.Servers[0])
		require.NoError(t, err)
		group, err := plain.fleet.AddSentinels(t.Context(), replica, 2)
		require.NoError(t, err)
		sentinels := "redis+sentinel://" + group.Servers[0].Addr() + "?master_name=" + group.MasterName + "&addr=" + group.Servers[1].Addr()
		u := u.with(t, "REDLOCK_PREFIX=mixed:", "REDLOCK_NODES="+strings.Join([]string{cluster.URL(), sentinels, "valkey://" + plain.fleet.Addrs[1]}, ",")).init()

		assert.Regexp(t, `(?s)slot 8192 .*node 1 \(Sentinel\).*3 of 3`, u.run("doctor").requireExit(t, 0).stdout.String())
		u.script("redlock run --wait 0 job -- true").finish().requireExit(t, exitHeld)

		// Other clients separate members by commas.
		commas := "redis+sentinel://" + strings.Join(servers.Addrs(group.Servers), ",") + "?master_name=" + group.MasterName
		assert.Contains(t, u.run("doctor", "--nodes", commas).requireExit(t, exitUsage).stderr.String(), "addr=host:port")
		commas = "redis+cluster://" + strings.Join(cluster.Addrs[:3], ",")
		assert.Contains(t, u.script("true", "--nodes", commas).finish().requireExit(t, exitNoQuorum).stderr.String(), "?addr=host2:port")
	})
}
