package chaos

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	pulsePeriod = 50 * time.Millisecond
	// stall is the lateness of a beat from which a lock's timeouts are in danger.
	stall = ttl / 10
)

// A pulse tells a starved machine from a failing lock. It pings servers that are under
// no fault, past every link, so it is late only if they or this process get too little
// processor time.
type pulse struct {
	lateness atomic.Int64  // of the last beat
	stalled  time.Duration // the time that all the stalled beats took
}

// beat returns the time that it took, or 0 if the machine was stalled.
func (p *pulse) beat(ctx context.Context, unharmed ...*servers.Server) time.Duration {
	start := time.Now()
	proc.Sleep(ctx, pulsePeriod)
	for _, s := range unharmed {
		_ = s.Client().Ping(ctx) // only the wait matters
	}
	took := time.Since(start)
	p.lateness.Store(int64(took - pulsePeriod))
	if took > pulsePeriod+stall {
		p.stalled += took
		return 0
	}
	return took
}

// relief is how much longer the quick jobs rest. They make most of the load, while it
// is the long ones that a fault catches, so on a slow machine they give way.
func (p *pulse) relief() time.Duration {
	const usual = 5 * time.Millisecond
	return min(max(time.Duration(p.lateness.Load())-usual, 0)*20, ttl)
}
