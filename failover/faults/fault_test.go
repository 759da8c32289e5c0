package faults_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

const silence = 50 * time.Millisecond

func ping(addr string, patience time.Duration) error {
	c := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, ReadTimeout: patience})
	defer c.Close()
	return c.Ping(context.Background()).Err()
}

func TestFaultsSilenceANodeUntilTheyAreHealed(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1, testfleet.WithLinks())
	for kind, sparesOthers := range map[faults.Kind]bool{
		faults.Kill: false, faults.Freeze: false, faults.Partition: true, faults.Delay: true, faults.SlowReplies: true,
		faults.LateRequests: true, faults.LateReplies: true, faults.LostReplies: true,
	} {
		heal := f.Inject(faults.Fault{Kind: kind, Servers: f.Servers, Links: f.Links, Delay: time.Hour})
		assert.Error(t, ping(f.Addrs[0], silence), kind)
		if sparesOthers {
			assert.NoError(t, ping(f.Servers[0].Addr(), time.Minute), kind)
		}
		heal()
		assert.NoError(t, ping(f.Addrs[0], time.Minute), kind)
	}
}

func TestAFaultOutlivesAnotherOnItsLink(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1, testfleet.WithLinks())
	f.Inject(faults.Fault{Kind: faults.Partition, Links: f.Links})
	f.Inject(faults.Fault{Kind: faults.Cut, Links: f.Links})()
	assert.Error(t, ping(f.Addrs[0], silence))
}

func TestRestartsForget(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1)
	ctx, node := t.Context(), f.Servers[0].Client()
	require.NoError(t, node.Set(ctx, "key", "before", 0).Err())
	heal := f.Inject(faults.Fault{Kind: faults.StaleRestart, Servers: f.Servers})
	require.NoError(t, node.Set(ctx, "key", "during", 0).Err())
	heal()
	assert.Equal(t, "before", node.Get(ctx, "key").Val())

	f.Inject(faults.Fault{Kind: faults.Restart, Servers: f.Servers})
	assert.ErrorIs(t, node.Get(ctx, "key").Err(), redis.Nil)
}

// withoutSignals is a server on Windows.
type withoutSignals struct{ servers.Host }

func (withoutSignals) Do(context.Context, servers.Action) error { return errors.ErrUnsupported }

func TestAFaultThatCannotBeMadeIsNamed(t *testing.T) {
	_, err := faults.Inject(t.Context(), faults.Fault{Kind: faults.Freeze, Servers: []*servers.Server{{Host: withoutSignals{}}}})
	require.ErrorAs(t, err, new(servers.UnavailableError))
	assert.ErrorContains(t, err, "freeze is not available")

	_, err = faults.Inject(t.Context(), faults.Fault{Kind: "flood"})
	assert.ErrorContains(t, err, `unknown fault "flood"`)
}

func TestHealingOneFaultCutsNoConnection(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1, testfleet.WithLinks())
	f.Inject(faults.Fault{Kind: faults.Cut, Links: f.Links})
	conn := f.Clients()[0].(*redis.Client).Conn()
	defer conn.Close()
	id := conn.ClientID(t.Context()).Val()
	f.Inject(faults.Fault{Kind: faults.Delay, Links: f.Links, Delay: time.Millisecond})()
	after, err := conn.ClientID(t.Context()).Result()
	require.NoError(t, err)
	assert.Equal(t, id, after)
}

func TestLateWritesLetReadsThrough(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1, testfleet.WithLinks())
	ctx, client := t.Context(), f.Clients()[0]
	require.NoError(t, client.Set(ctx, "key", "mine", 0).Err())
	heal := f.Inject(faults.Fault{Kind: faults.LateWrites, Links: f.Links})
	require.Equal(t, "mine", client.Get(ctx, "key").Val())
	deleted := make(chan int64)
	go func() { deleted <- client.Del(ctx, "key").Val() }()
	require.Eventually(t, func() bool { return f.Links[0].Held(link.Requests) > 0 }, time.Minute, time.Millisecond)
	assert.Equal(t, "mine", f.Servers[0].Client().Get(ctx, "key").Val())
	heal()
	assert.EqualValues(t, 1, <-deleted)
}

func TestWhatEachLossTakes(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1)
	ctx, node := t.Context(), f.Servers[0].Client()
	for kind, left := range map[faults.Kind][]string{
		faults.Evict: {"marker"}, faults.DeleteKeys: {"marker", "other"}, faults.ClockJump: {"marker", "other"}, faults.Flush: nil,
	} {
		require.NoError(t, node.Set(ctx, "marker", 1, 0).Err())
		require.NoError(t, node.Set(ctx, "lock", 1, time.Hour).Err())
		require.NoError(t, node.Set(ctx, "other", 1, 3*time.Hour).Err())
		f.Inject(faults.Fault{Kind: kind, Servers: f.Servers, Keys: "*lock*", Delay: 2 * time.Hour})
		assert.ElementsMatch(t, left, node.Keys(ctx, "*").Val(), kind)
	}
	assert.Equal(t, "2", node.InfoMap(ctx, "stats").Item("Stats", "evicted_keys"))
}
