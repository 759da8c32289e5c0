package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func (r *round) hasDeadline() bool {
	return r.Op == script.Record || r.Op == script.Copy || r.Op == script.Forget
}

// awaitsClock reports a request that cannot be sent before the node has been probed.
func (c *Core) awaitsClock(n *node, r *round) bool {
	return r.hasDeadline() && !n.clock.Known() && c.now < r.deadline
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
	clock := n.clock.AtMost(c.now) + time.Millisecond.Microseconds()
	if r.Op == script.Copy {
		clock = n.clock.AtLeast(c.now)
		request.ArriveBy = n.clock.AtLeast(r.arriveBy)
	}
	request.Deadline = clock + request.TTL.Microseconds()
	return &request
}
