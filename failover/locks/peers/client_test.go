package peers

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// longTTL is for tests in which no lease is meant to run out.
const longTTL = 10 * time.Second

// patience bounds what is bound to happen, on a busy machine.
const patience = time.Minute

func skipIfMissing(t *testing.T, err error) {
	if servers.IsUnavailable(err) {
		t.Skip(err)
	}
}

// A rig is a system with its servers running.
type rig struct {
	lock.Contender
	servers lock.Deployment
}

func startRig(t *testing.T, s lock.Contender) rig {
	d, err := s.Deploy(t.Context())
	skipIfMissing(t, err)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return rig{s, d}
}

func (r rig) client(t *testing.T, ttl time.Duration) lock.Client {
	c, err := r.Open(lock.Config{Addrs: r.servers.Addrs(), TTL: ttl})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// awaitAnswer tries until an attempt ends in want, since a stall can time one out.
func awaitAnswer(t *testing.T, c lock.Client, name string, want error) (lease lock.Lease) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, proc.Poll(ctx, func(ctx context.Context) (err error) {
		if lease, err = c.TryAcquire(ctx, name); errors.Is(err, want) {
			return nil
		}
		require.Error(t, err, "a second holder got in")
		return err
	}))
	return lease
}

func take(t *testing.T, c lock.Client, name string) lock.Lease {
	t.Helper()
	return awaitAnswer(t, c, name, nil)
}

func (r rig) testClients(t *testing.T) {
	t.Run("tokens rise from holder to holder", r.tokensRise)
	t.Run("a waiter that gives up blocks nobody", r.cancelledWaiter)
	if r.Name == "mysql" {
		r.row(t)
	}
	t.Run("a lease outlasts its TTL but not its servers", r.leaseLife) // last: it kills them
}

func (r rig) tokensRise(t *testing.T) {
	const name = `it's a/name"`
	clients := []lock.Client{r.client(t, longTTL), r.client(t, longTTL)}
	var last int64
	for turn := range 4 {
		lease := take(t, clients[turn%2], name)
		assert.Greater(t, lease.Token(), last)
		last = lease.Token()
		awaitAnswer(t, clients[1-turn%2], name, lock.ErrHeld)
		require.NoError(t, lease.Release(t.Context()))
	}
}

func (r rig) cancelledWaiter(t *testing.T) {
	const name = "awaited"
	lease := take(t, r.client(t, longTTL), name)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	waiter, err := r.Open(lock.Config{Addrs: r.servers.Addrs(), TTL: longTTL, MaxWait: patience})
	require.NoError(t, err)
	defer waiter.Close()
	_, err = waiter.TryAcquire(ctx, name)
	require.Error(t, err)

	require.NoError(t, lease.Release(t.Context()))
	take(t, r.client(t, longTTL), name)
}

func (r rig) leaseLife(t *testing.T) {
	const name = "kept"
	lease := take(t, r.client(t, minTTL), name)
	select {
	case <-lease.Context().Done():
		require.Fail(t, "the lease was not renewed")
	case <-time.After(minTTL + time.Second):
	}
	awaitAnswer(t, r.client(t, longTTL), name, lock.ErrHeld)

	require.NoError(t, r.servers.Close())
	select {
	case <-lease.Context().Done():
	case <-time.After(patience):
		assert.Fail(t, "the holder was never told")
	}
	if c, ok := r.servers.(*cluster); ok {
		for _, m := range c.members {
			assert.NoDirExists(t, m.Dir)
			assert.ErrorIs(t, m.Child().Resume(), os.ErrProcessDone)
		}
	}
}

func (r rig) row(t *testing.T) {
	c := r.client(t, longTTL).(*sqlClient)

	t.Run("syncs every commit, as the benchmark says", func(t *testing.T) {
		var flush int
		require.NoError(t, c.QueryRow("SELECT @@innodb_flush_log_at_trx_commit").Scan(&flush))
		assert.Equal(t, 1, flush)
	})
	t.Run("an expired holder cannot touch the next one's row", func(t *testing.T) {
		stale := take(t, c, "row")
		_, err := c.Exec("UPDATE locks SET expires = UTC_TIMESTAMP(6)")
		require.NoError(t, err)
		take(t, c, "row")

		<-stale.Context().Done() // at its first renewal
		assert.True(t, time.Now().Before(stale.ValidUntil()), "it ran out without noticing")
		assert.ErrorIs(t, stale.Release(t.Context()), locks.ErrLost)
		awaitAnswer(t, c, "row", lock.ErrHeld)
	})
}
