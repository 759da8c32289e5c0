package transport

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/testfleet"
)

func poolOf(t *testing.T, options redis.Options) *redis.Client {
	t.Helper()
	options.Addr, options.ReadTimeout = testfleet.Start(t, 1).Addrs[0], testTimeout
	pool := redis.NewClient(&options)
	t.Cleanup(func() { pool.Close() })
	return pool
}

// busyLoan takes its next call for one that follows closely, however slow the machine is.
func busyLoan() *loan { return &loan{lastCall: time.Now().Add(time.Hour)} }

func TestABorrowedConnectionGoesBackByItself(t *testing.T) {
	pool, l := poolOf(t, redis.Options{}), busyLoan()
	l.mu.Lock()
	l.borrowIfBusy(pool)
	require.NoError(t, l.conn.Ping(t.Context()).Err())
	require.Equal(t, 1, inUse(pool.PoolStats()))
	l.mu.Unlock()
	assert.Eventually(t, func() bool { return inUse(pool.PoolStats()) == 0 }, patience, time.Millisecond)
}

func TestNothingIsBorrowedThatOthersMayNeed(t *testing.T) {
	for name, c := range map[string]struct {
		options redis.Options
		taken   int
		loan    *loan
	}{
		"a sender that is not busy":  {loan: &loan{}},
		"a pool of one":              {options: redis.Options{PoolSize: 1}, loan: busyLoan()},
		"one connection at most":     {options: redis.Options{MaxActiveConns: 1}, loan: busyLoan()},
		"half of the pool is in use": {options: redis.Options{PoolSize: 4}, taken: 2, loan: busyLoan()},
	} {
		t.Run(name, func(t *testing.T) {
			pool := poolOf(t, c.options)
			for range c.taken {
				conn := pool.Conn()
				t.Cleanup(func() { conn.Close() })
				require.NoError(t, conn.Ping(t.Context()).Err())
			}
			c.loan.borrowIfBusy(pool)
			assert.Nil(t, c.loan.conn)
		})
	}
}

func TestABrokenConnectionIsNotKept(t *testing.T) {
	pool := poolOf(t, redis.Options{})
	l := &loan{conn: pool.Conn()}
	defer l.end()
	id := l.conn.ClientID(t.Context()).Val()
	require.NoError(t, pool.Do(t.Context(), "client", "kill", "id", id).Err())

	_, err := l.send(t.Context(), pool, "ping")
	require.True(t, brokenConnection(err), "%v", err)
	answer, err := l.send(t.Context(), pool, "ping")
	require.NoError(t, err)
	assert.Equal(t, "PONG", answer)
}
