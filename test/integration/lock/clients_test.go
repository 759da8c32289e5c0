package lock

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// fillPool leaves n idle connections in the client's pool, as a busy application would.
func (f *fleet) fillPool(client redis.UniversalClient, n int) {
	var all sync.WaitGroup
	for range n {
		all.Go(func() { assert.ErrorIs(f.t, client.Do(f.ctx, "BLPOP", "nothing", 0.2).Err(), redis.Nil) })
	}
	all.Wait()
}

// Behind one endpoint, a failover moves new connections only. The pooled ones stay on the old
// master, which is now a replica, and the locker has to get rid of them by itself.
func TestEndpointThatFailsOver(t *testing.T) {
	t.Parallel()
	for _, pooled := range []int{1, 8} {
		t.Run(fmt.Sprint(pooled, " pooled"), func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 1, testfleet.WithLinks())
			successor := f.replicaOf(0)
			l := f.locker(briefDelay)
			before := l.take("job", shortTTL)
			f.fillPool(l.clients[0], pooled)
			_ = before.Release(f.ctx) // on a starved machine it may have run out, which changes nothing here

			require.NoError(t, successor.Sync(f.ctx))
			require.NoError(t, successor.Promote(f.ctx))
			host, port, _ := net.SplitHostPort(successor.Addr())
			f.run([]any{"REPLICAOF", host, port})
			f.Links[0].Redirect(successor.Addr())

			// The wait has no bound of its own: a locker that kept its old connections would never get in.
			after := l.take("job", shortTTL)
			assert.Greater(t, after.Token(), before.Token())
			assert.NoError(t, after.Extend(f.ctx))
		})
	}
}

// These stand for the types that applications wrap their clients in, as for tracing.
type (
	wrappedRing struct{ *redis.Ring }
	wrapped     struct{ redis.UniversalClient }
)

// A client that may send one key to another server tomorrow would give two holders.
func TestClientThatSwitchesServersIsRefused(t *testing.T) {
	t.Parallel()
	ring := func(f *fleet) *redis.Ring {
		return redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": f.Addrs[0], "b": f.Addrs[1]}})
	}
	multiDB := func(f *fleet) redis.UniversalClient {
		client, err := redis.NewMultiDBClient(f.ctx, &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{
			{Options: &redis.Options{Addr: f.Addrs[0]}}, {Options: &redis.Options{Addr: f.Addrs[1]}},
		}})
		require.NoError(f.t, err)
		return client
	}
	for name, connect := range map[string]func(*fleet) redis.UniversalClient{
		"an embedded Ring":           func(f *fleet) redis.UniversalClient { return wrappedRing{ring(f)} },
		"a Ring behind an interface": func(f *fleet) redis.UniversalClient { return &wrapped{ring(f)} },
		"a MultiDBClient":            multiDB,
		"a wrapped MultiDBClient":    func(f *fleet) redis.UniversalClient { return wrapped{multiDB(f)} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, 2)
			client := connect(f)
			defer client.Close()

			l, err := redlock.New([]redis.UniversalClient{client})
			if err == nil {
				l.Close()
			}
			assert.Error(t, err)
		})
	}
}

func TestWrappedPlainClientIsAccepted(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	clients := f.Clients()
	clients[0], clients[1] = wrapped{clients[0]}, &wrapped{clients[1]}
	f.lockerOn(clients).hold("job")
}

// exhaust has the application block every connection of the client's pool.
func (f *fleet) exhaust(client redis.UniversalClient, poolSize int) {
	f.t.Helper()
	for range poolSize {
		go client.BLPop(f.ctx, 0, "tasks") // closing the client ends it
	}
	await(f.t, "every connection is blocked", func() bool {
		return f.admin(0).InfoMap(f.ctx, "clients").Item("Clients", "blocked_clients") == strconv.Itoa(poolSize)
	})
	f.t.Cleanup(func() { client.Close() })
}

// A pool that the application has used up must not look like a silent server.
func TestFullPoolIsSurvivedOrNamed(t *testing.T) {
	t.Parallel()
	const poolSize = 4
	for name, timeout := range map[string]time.Duration{"node timeout below the TTL": time.Second, "node timeout above the TTL": nodeTimeout} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 1)
			l := f.lockerOn(f.dial(redis.Options{PoolSize: poolSize}, f.Addrs...), redlock.WithNodeTimeout(timeout))
			lease := l.take("job", redlock.WithTTL(2*time.Second))
			f.exhaust(l.clients[0], poolSize)

			select {
			case <-lease.Context().Done():
				assert.ErrorContains(t, context.Cause(lease.Context()), "pool")
			case <-time.After(time.Until(lease.ValidUntil()) + short):
			}
		})
	}

	t.Run("acquire", func(t *testing.T) {
		t.Parallel()
		f := usedFleet(t, 1)
		l := f.lockerOn(f.dial(redis.Options{PoolSize: poolSize}, f.Addrs...), redlock.WithNodeTimeout(time.Second))
		f.exhaust(l.clients[0], poolSize)
		if _, err := l.TryAcquire(f.ctx, "job"); err != nil {
			assert.ErrorContains(t, err, "pool")
		}
	})
}
