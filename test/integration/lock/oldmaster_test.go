package lock

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

const fenceSetting = "min-replicas-to-write"

// fenceMaster makes node 0 refuse writes when its replica has been silent for maxLag seconds.
func (f *fleet) fenceMaster(maxLag int) {
	f.t.Helper()
	f.configure("min-replicas-max-lag", strconv.Itoa(maxLag), 0)
	f.configure(fenceSetting, "1", 0)
}

func warnsOfOldMaster(health redlock.Health) bool {
	return slices.ContainsFunc(health.Findings, func(f redlock.Finding) bool {
		return f.Unsafe && strings.Contains(f.Remedy, fenceSetting)
	})
}

// A node that is a quorum by itself and can fail over is unsafe, unless it stops granting in time.
func TestCheckWarnsOfAMasterThatWouldGoOnGranting(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*fleet, servers.Replica) *locker{
		"by its address": func(f *fleet, _ servers.Replica) *locker { return f.locker() },
		"through Sentinel": func(f *fleet, replica servers.Replica) *locker {
			sentinels, err := f.Backend.StartSentinels(f.ctx, replica, 1)
			require.NoError(f.t, err)
			client := redis.NewFailoverClient(sentinels.Options())
			f.t.Cleanup(func() { client.Close() })
			return f.lockerOn([]redis.UniversalClient{client})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 1)
			l := connect(f, f.replicaOf(0))
			assert.True(t, warnsOfOldMaster(l.check()), "without the remedy")

			f.fenceMaster(5)
			assert.Empty(t, l.check().Findings, "with the remedy")
			f.fenceMaster(60)
			assert.True(t, warnsOfOldMaster(l.check()), "with a lag above the rejoin delay")
			f.fenceMaster(0)
			assert.True(t, warnsOfOldMaster(l.check()), "with a lag of 0, which turns the remedy off")
		})
	}
}

// Behind Sentinel, a master without a replica may be one that has just been cut off.
func TestCheckWarnsThroughSentinelWhileTheReplicaIsAway(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	replica := f.replicaOf(0)
	sentinels, err := f.Backend.StartSentinels(f.ctx, replica, 1)
	require.NoError(t, err)
	client := redis.NewFailoverClient(sentinels.Options())
	t.Cleanup(func() { client.Close() })
	require.NoError(t, replica.Kill(f.ctx))
	await(t, "the master has no replica", func() bool { return f.replication("connected_slaves") == "0" })

	assert.True(t, warnsOfOldMaster(f.lockerOn([]redis.UniversalClient{client}).check()))
}

// One address of three may have a replica for backups, which nothing promotes.
func TestCheckOnlyNotesAReplicaOfOneNodeInThree(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.replicaOf(0)
	health := f.locker().check()
	assert.Len(t, health.Findings, 1)
	assert.False(t, finding(t, health, f.Addrs[0], "old master.* -> .*min-replicas-to-write").Unsafe)
}

// splitBrain leaves Alice with the old master and Bob with its replica, which is promoted as
// Sentinel would do it. It returns her lease at the moment when he has got his.
func splitBrain(f *fleet, replica servers.Replica, delay time.Duration) *redlock.Lease {
	f.t.Helper()
	first := f.locker(redlock.WithRejoinDelay(delay)).take("job", shortTTL)
	require.NoError(f.t, replica.Sync(f.ctx))
	requireAlive(f.t, first)
	require.NoError(f.t, replica.HoldReplication(f.ctx)) // the master does not even see its replica hang up
	require.NoError(f.t, replica.Promote(f.ctx))

	f.lockerOn(f.dial(redis.Options{}, replica.Addr()), redlock.WithRejoinDelay(delay)).take("job", shortTTL)
	return first
}

// This is a limit, which Check reports: the quarantine of the new master does not stop the old one.
func TestPartitionedMasterGivesTwoHolders(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	requireAlive(t, splitBrain(f, f.replicaOf(0), short))
}

// Redis counts the lag in whole seconds and looks once a second, so with a lag of 1 it grants
// for up to 3 s. The rejoin delay covers that and one TTL.
func TestPartitionedMasterThatNeedsAReplicaGivesOneHolder(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	replica := f.replicaOf(0)
	f.fenceMaster(1)

	first := splitBrain(f, replica, 4*time.Second+short)
	require.ErrorIs(t, context.Cause(first.Context()), redlock.ErrLost, "two holders at once")
}
