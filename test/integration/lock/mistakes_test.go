package lock

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// A Cluster's keys have hash tags, so they are not the keys that redsync takes.
func TestAnEmptyPrefixOnAClusterNeedsSlots(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(1))
	_, err := redlock.New([]redis.UniversalClient{c.redis.Client()}, redlock.WithPrefix(""))
	assert.ErrorContains(t, err, "shares no lock with redsync")
	c.locker(redlock.WithPrefix(""), redlock.WithClusterSlots(0), plainRedlock).take("job")
}

func TestErrorsNameTheMemberThatWasTried(t *testing.T) {
	t.Parallel()
	hung := newFleet(t, 1)
	hung.Pause(0)
	host, port, _ := net.SplitHostPort(hung.Addrs[0])
	c := newCluster(t, shards(1))
	c.configure("cluster-announce-port", port)
	c.configure("cluster-announce-ip", host)
	group, _ := newFleet(t, 1).sentinels(1)
	require.NoError(t, group.Servers[0].Client().Do(c.ctx, "SENTINEL", "MONITOR", "hung", host, port, 2).Err())

	for _, url := range []string{c.redis.URL(), "redis+sentinel://" + group.Servers[0].Addr() + "?master_name=hung"} {
		l, err := redlock.Open([]string{url}, redlock.WithNodeTimeout(time.Second))
		require.NoError(t, err)
		defer l.Close()
		// On a busy machine the first call may end before the client has learnt the address.
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			_, err := l.TryAcquire(c.ctx, "job")
			assert.ErrorContains(t, err, hung.Addrs[0])
			health, err := l.Check(c.ctx)
			require.NoError(t, err)
			assert.Contains(t, fmt.Sprint(health.Findings), hung.Addrs[0])
		}, nodeTimeout, time.Millisecond, url)
	}
}

func TestHugeOptionsInAURLAreErrors(t *testing.T) {
	t.Parallel()
	addr := newFleet(t, 1).Addrs[0]
	for _, start := range []string{"redis://" + addr + "?", "redis+cluster://" + addr + "?", "redis+sentinel://" + addr + "?master_name=a&"} {
		for _, option := range []string{"pool_size", "min_idle_conns", "max_idle_conns", "max_active_conns", "pipeline_pool_size", "read_buffer_size"} {
			assert.NotPanics(t, func() {
				_, err := redlock.Open([]string{start + option + "=2147483648"})
				assert.ErrorContains(t, err, option+" is out of range")
			}, option)
		}
	}
}

func TestAMissingClientIsAnError(t *testing.T) {
	t.Parallel()
	assert.NotPanics(t, func() {
		for _, client := range []redis.Scripter{nil, (*redis.Client)(nil), (*redis.ClusterClient)(nil)} {
			assert.ErrorContains(t, redlock.FencedSet(t.Context(), client, "stock", 1, "ten"), "client is nil")
			_, err := redlock.FencedGet(t.Context(), client, "stock", 1)
			assert.ErrorContains(t, err, "client is nil")
		}
		_, err := redlock.New([]redis.UniversalClient{&redis.Client{}})
		assert.ErrorContains(t, err, "no constructor")
	})
}

func TestAFencedCallOnAPlainKeySaysWhatToDo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	f.run([]any{"SET", "stock", "ten"})
	_, err := redlock.FencedGet(f.ctx, f.admin(0), "stock", 1)
	assert.Regexp(t, `"stock" is no fenced value.*FencedSet`, err)
	assert.Regexp(t, "no fenced value", redlock.FencedSet(f.ctx, f.admin(0), "stock", 1, "nine"))
	assert.Equal(t, "ten", f.admin(0).Get(f.ctx, "stock").Val())
}
