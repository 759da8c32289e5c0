package transport

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// loanTime is how long a connection stays out of its pool, besides a call that is then under way.
const loanTime = 50 * time.Millisecond

// A loan is a pooled connection that a sender keeps over a few calls. go-redis tests a
// connection with a system call each time that it leaves the pool, which a lone caller feels.
//
// The pool is the application's. So a loan is short, and is taken only by a sender that is busy,
// from a pool that is at least half free.
type loan struct {
	// mu is held during a call, so that the connection never goes back in the middle of one.
	mu       sync.Mutex
	conn     *redis.Conn
	lastCall time.Time
}

// send is sendOnce on the borrowed connection, or through the pool if there is none.
func (l *loan) send(ctx context.Context, pool *redis.Client, args ...any) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.borrowIfBusy(pool)
	if l.conn == nil {
		return sendOnce(ctx, pool, args...)
	}
	text, err := sendOnce(ctx, l.conn, args...)
	if err != nil {
		l.giveBack() // it may be broken, and only the pool can dial another
	}
	return text, err
}

func (l *loan) borrowIfBusy(pool *redis.Client) {
	now := time.Now()
	busy := now.Sub(l.lastCall) < loanTime/10
	l.lastCall = now
	if l.conn != nil || !busy || !halfFree(pool) {
		return
	}
	l.conn = pool.Conn()
	time.AfterFunc(loanTime, l.end)
}

func halfFree(pool *redis.Client) bool {
	size := pool.Options().PoolSize
	if limit := pool.Options().MaxActiveConns; limit > 0 {
		size = min(size, limit)
	}
	return inUse(pool.PoolStats()) < size/2
}

func inUse(pool *redis.PoolStats) int { return int(pool.TotalConns) - int(pool.IdleConns) }

// end gives the connection back, if there is one.
func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBack()
}

func (l *loan) giveBack() {
	if l.conn != nil {
		_ = l.conn.Close() // it fails only if the client was closed first
		l.conn = nil
	}
}
