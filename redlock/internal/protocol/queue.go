package protocol

import (
	"slices"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Batching.
//
// Requests for a node wait in its queues, and a batch takes all that are there into one
// script call. Nothing waits for a batch to fill: batches grow only because requests
// arrive while the last call is out. A hung node so costs a few calls and bounded queues.

const (
	// maxBatch keeps a script call, during which Redis serves nobody else, near a millisecond.
	maxBatch = 256
	// maxPolls is how many polls may join a batch, and minPolls how many may join a full one.
	maxPolls, minPolls = 128, 16
	// maxBacklog bounds the deletes that wait for a node with no caller waiting for them.
	// Past it they are dropped, and their keys expire.
	maxBacklog = 1 << 16
	minTidy    = 1024
)

// A batch has requests in this order, so that a flood of acquires cannot cost a lease, nor
// a crowd of waiters slow an acquire.
const (
	renewals = iota
	releases
	requests
	polls
	queueCount
)

func (r *round) queue() int {
	switch {
	case r.Op == script.Renew:
		return renewals
	case r.Op.Releases(), r.Op == script.Resume: // its lease's release must stay behind it
		return releases
	case r.poll:
		return polls
	}
	return requests
}

func (n *node) queued() (total int) {
	for _, queue := range n.queues {
		total += len(queue)
	}
	return total
}

func (c *Core) enqueueFor(n *node, r *round) {
	if n.stopped {
		c.record(r, n.index, closedReply, nil)
		return
	}
	q := r.queue()
	n.queues[q], n.blocked = append(n.queues[q], r), false
	if n.queued() >= n.tidyAt {
		c.tidy(n)
	}
}

// pointless reports a request that need not be sent any more.
func (c *Core) pointless(n *node, r *round) bool {
	switch {
	case r.Op == script.Renew && r.verdict == undecided:
		// It can save the lease for as long as there is one.
	case c.now > r.sendBy, c.closing != nil && r.value == nil && r.verdict != undecided && r.Op.NeedsMaster():
		return true
	case r.Op == script.BackOff:
		// A node that refused the attempt has only the ticket, which a back-off wants kept.
		return r.value.denied.has(n.index) && !r.value.mayBeOn(n.index)
	case r.Op == script.Release && r.Ticket == 0:
		// Only a caller's wait for a quorum needs a node that stores nothing of the value.
		return r.verdict != undecided && !r.value.mayBeOn(n.index)
	case r.Op.Releases():
		return false
	case r.Op == script.Resume && r.verdict == won:
		// Unsent, it would leave the sender's value, which no release of this lease names.
		return false
	}
	return r.value != nil && r.value.over
}

// tidy bounds the queues of a node that takes nothing. Live acquires are bounded by
// MaxAcquiring, and live renewals by the number of leases, as are the deletes of Close.
func (c *Core) tidy(n *node) {
	backlog := 0
	for q := range n.queues {
		n.queues[q] = slices.DeleteFunc(n.queues[q], func(r *round) bool {
			if c.pointless(n, r) {
				return true
			}
			if r.Op.Releases() && r.verdict != undecided && c.closing == nil {
				backlog++
				return backlog > maxBacklog
			}
			return false
		})
	}
	n.tidyAt = max(minTidy, 2*n.queued())
}

// fill moves the requests that may go into b.
func (c *Core) fill(n *node, b *Batch) {
	c.fillFrom(n, b, renewals, maxBatch*3/4)
	// An acquire that passed an earlier release of its key would be refused for nothing.
	if c.fillFrom(n, b, releases, maxBatch); len(b.rounds) < maxBatch {
		c.fillFrom(n, b, requests, maxBatch)
		c.fillFrom(n, b, polls, max(maxPolls, len(b.rounds)+minPolls))
	}
	for _, r := range b.rounds {
		if r.value != nil {
			n.busy[r.Mark]++
		}
	}
}

func (c *Core) fillFrom(n *node, b *Batch, q, limit int) {
	queue := n.queues[q]
	left := queue[:0]
	for i, r := range queue {
		if len(b.rounds) >= limit {
			// Moving the few that wait, not the long tail, keeps a backlog cheap to work off.
			from := i - len(left)
			copy(queue[from:], left)
			clear(queue[:from])
			n.queues[q] = queue[from:]
			return
		}
		switch {
		case c.pointless(n, r):
		case r.Op.NeedsMaster() && !c.hasMaster(n):
			left = append(left, r)
			c.confirm(n)
		case r.value != nil && q != renewals && n.busy[r.Mark] > 0:
			// A renewal waits for nothing: its retry must be able to pass a call that hangs.
			left = append(left, r)
		case c.awaitsClock(n, r):
			if left = append(left, r); n.inFlight == 0 && !b.probes {
				c.add(n, b, c.probeRound())
				b.probes = true
			}
		default:
			c.add(n, b, r)
		}
	}
	clear(queue[len(left):])
	n.queues[q] = left
}

func (c *Core) add(n *node, b *Batch, r *round) {
	switch r.Op {
	case script.Acquire, script.Once:
		r.value.askedAgain |= r.value.asked & only(n.index)
		r.value.asked |= only(n.index)
	case script.Raise, script.Renew:
		r.value.askedAgain |= only(n.index)
	}
	if r.Op.NeedsMaster() && c.hasMaster(n) {
		c.confirmInTime(n)
	}
	r.sent++
	b.rounds, b.Requests = append(b.rounds, r), append(b.Requests, c.requestFor(n, r))
}
