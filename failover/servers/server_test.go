package servers_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// What both back ends share is tested in test/integration.

func TestMissingRedisNamesTheInstallCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := servers.NewProcessBackend()
	require.True(t, servers.IsUnavailable(err), err)
	assert.Regexp(t, "(apt-get|brew) install redis", err.Error())
}

func TestConfigReachesTheServer(t *testing.T) {
	f := testfleet.Start(t, 1, testfleet.WithConfig(servers.Config{Password: "open sesame"}),
		testfleet.WithArgs("--cluster-enabled", "yes"))
	assert.Contains(t, f.Clients()[0].Info(t.Context(), "cluster").Val(), "cluster_enabled:1")

	stranger := redis.NewClient(&redis.Options{Addr: f.Addrs[0]})
	defer stranger.Close()
	assert.ErrorContains(t, stranger.Ping(t.Context()).Err(), "NOAUTH")
}

func TestDeadServerKeepsItsPortReserved(t *testing.T) {
	f := testfleet.Start(t, 1)
	f.Kill(0)
	_, err := net.ListenPacket("udp4", f.Addrs[0])
	assert.Error(t, err, "the claim that keeps other fleets away must still be held")
}

func TestCloseDuringStartsLeavesNoFolder(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	b := testfleet.Start(t, 0)
	first, err := b.Add(t.Context(), servers.Config{})
	require.NoError(t, err)

	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() { _, _ = b.Add(t.Context(), servers.Config{}) })
	}
	require.NoError(t, b.Close())
	starts.Wait()

	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	assert.Empty(t, left)
	assert.ErrorIs(t, first.Do(t.Context(), servers.Empty), proc.ErrClosed)
}

func TestSentinelsPromoteAReplicaThatMissedAWrite(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := testfleet.Start(t, 1)
	replica, err := f.AddReplica(ctx, f.Servers[0])
	require.NoError(t, err)
	sentinels, err := f.AddSentinels(ctx, replica, 3)
	require.NoError(t, err)
	client := redis.NewFailoverClient(testfleet.FailoverOptions(sentinels))
	defer client.Close()

	require.NoError(t, client.Set(ctx, "kept", 1, 0).Err())
	require.NoError(t, replica.Sync(ctx))
	require.NoError(t, replica.HoldReplication(ctx))
	require.NoError(t, client.Set(ctx, "lost", 1, 0).Err(), "clients are not held with the stream")
	f.Kill(0)
	require.NoError(t, sentinels.AwaitMaster(ctx, replica))

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, []string{"kept"}, client.Keys(ctx, "*").Val())
	}, proc.ReadyTimeout, 10*time.Millisecond)
}

// skew brackets how far the server's clock is ahead of ours.
func skew(ctx context.Context, t *testing.T, s *servers.Server) (least, most time.Duration) {
	before := time.Now()
	theirs, err := s.Client().Time(ctx).Result()
	require.NoError(t, err)
	return -time.Since(theirs), theirs.Sub(before)
}

func TestClockJumpExpiresKeysAndSurvivesARestart(t *testing.T) {
	ctx := t.Context()
	f := testfleet.Start(t, 1, testfleet.WithConfig(servers.Config{FakeClock: true}))
	s := f.Servers[0]
	require.NoError(t, s.Client().Set(ctx, "key", 1, 30*time.Minute).Err())
	require.NoError(t, s.Clock.Steer(time.Hour, 1))
	assert.ErrorIs(t, s.Client().Get(ctx, "key").Err(), redis.Nil)

	f.Restart(servers.Empty, 0)
	least, most := skew(ctx, t, s)
	assert.Less(t, least, time.Hour+time.Millisecond)
	assert.Greater(t, most, time.Hour-time.Millisecond)

	pid := s.Client().InfoMap(ctx, "server").Item("Server", "process_id")
	require.NotEmpty(t, pid)
	shared, _ := filepath.Glob("/dev/shm/*faketime_*_" + pid)
	assert.Empty(t, shared, "SIGKILL would leave these behind")
}

func TestClockRateChangesWithoutAStep(t *testing.T) {
	t.Parallel()
	const age = 3 * time.Second // an uncorrected change to rate 2 would step the clock by this
	ctx := t.Context()
	s := testfleet.Start(t, 1, testfleet.WithConfig(servers.Config{FakeClock: true})).Servers[0]
	time.Sleep(age)

	before := time.Now()
	require.NoError(t, s.Clock.Steer(0, 2))
	after := time.Now()
	time.Sleep(age)
	atLeast := time.Since(after)
	least, most := skew(ctx, t, s)
	assert.Greater(t, most, atLeast-age/2)
	assert.Less(t, least, time.Since(before)+age/2)
}
