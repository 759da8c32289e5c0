package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Deadlines.
//
// A duration starts when its request arrives, which may be long after it was sent. So what
// has to end on time also gets a deadline, on the clock of each node. Nodes' clocks may be
// far apart, and each marker shows one: it was read between the call's start and its end.

type nodeClock struct {
	// known is cleared by a failure, after which another server may answer.
	known bool
	stamp *script.Stamp
	// latest was read before heard. earliest was read after asked; it is the reading that
	// bounds the clock most closely from above.
	latest, earliest int64
	heard, asked     Time
}

// atLeast is the least that the node's clock can show at t.
func (c *Core) atLeast(k *nodeClock, t Time) int64 {
	since := t.Sub(k.heard)
	return k.latest + (since - time.Duration(float64(since.Abs())*c.DriftFactor)).Microseconds()
}

// atMost is the most that the node's clock can show now.
func (c *Core) atMost(k *nodeClock) int64 {
	return k.earliest + int64(float64(c.now.Sub(k.asked).Microseconds())*(1+c.DriftFactor)) + 1
}

func (c *Core) readClock(k *nodeClock, m *script.Marker, asked Time) {
	fresh := nodeClock{known: true, stamp: m.Stamp, latest: m.Clock, earliest: m.Clock, heard: c.now, asked: asked}
	// The old bound stays if it is closer, and the clock has not jumped past it.
	if old := c.atMost(k); k.known && k.stamp.ID == m.ID && m.Clock <= old && old < c.atMost(&fresh) {
		fresh.earliest, fresh.asked = k.earliest, k.asked
	}
	*k = fresh
}

func (r *round) hasDeadline() bool {
	return r.Op == script.Record || r.Op == script.Copy || r.Op == script.Forget
}

// awaitsClock reports a request that cannot be sent before the node has been probed.
func (c *Core) awaitsClock(n *node, r *round) bool {
	return r.hasDeadline() && !n.clock.known && c.now < r.deadline
}

// requestFor gives r the time that is left of its deadline, as a duration and on n's clock.
func (c *Core) requestFor(n *node, r *round) *script.Request {
	if !r.hasDeadline() {
		return &r.Request
	}
	request := r.Request
	request.TTL = max(0, r.deadline.Sub(c.now))
	// A record must not end early, or the job runs twice. A copy must not end late, or
	// copies of copies would keep the record for ever.
	clock := c.atMost(&n.clock) + time.Millisecond.Microseconds()
	if r.Op == script.Copy {
		clock = c.atLeast(&n.clock, c.now)
		request.ArriveBy = c.atLeast(&n.clock, r.arriveBy)
	}
	request.Deadline = clock + request.TTL.Microseconds()
	return &request
}
