package protocol

import (
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// maxBacklog bounds the deletes that wait for a node with no caller waiting for them.
// Past it they are dropped, and their keys expire.
const maxBacklog = 1 << 16

func (r *round) lane() outbox.Lane {
	switch {
	case r.Op == script.Renew:
		return outbox.Renewals
	case r.Op.Releases(), r.Op == script.Resume: // its lease's release must stay behind it
		return outbox.Releases
	case r.poll:
		return outbox.Polls
	}
	return outbox.Requests
}

func (c *Core) enqueueFor(n *node, r *round) {
	if n.stopped {
		c.castFailure(r, n, lockerClosed)
		return
	}
	n.queues.Add(r.lane(), r)
	n.blocked = false
	if n.queues.Untidy() {
		c.tidy(n)
	}
}

// pointless reports a request that need not be sent any more.
func (c *Core) pointless(n *node, r *round) bool {
	switch {
	case r.Op == script.Renew && r.verdict == tally.Undecided:
		// It can save the lease for as long as there is one.
	case r.Op == script.Renew && n.queues.LenOf(outbox.Renewals) > 4*maxQueuedRenewals:
		return true // the others have decided it, and this node is far behind
	case c.now > r.sendBy, c.closing != nil && r.value == nil && r.verdict != tally.Undecided && r.Op.NeedsMaster():
		return true
	case r.Op == script.BackOff:
		// A node that refused the attempt has only the ticket, which a back-off wants kept.
		return r.value.denied.has(n.index) && !r.value.mayBeOn().has(n.index)
	case r.Op == script.Release && r.Ticket == 0:
		// Only a caller's wait for a quorum needs a node that stores nothing of the value.
		return r.verdict != tally.Undecided && !r.value.mayBeOn().has(n.index)
	case r.Op.Releases():
		return false
	case r.Op == script.Resume && r.verdict == tally.Won:
		// Unsent, it would leave the sender's value, which no release of this lease names.
		return false
	}
	return r.value != nil && r.value.over
}

// tidy bounds the queues of a node that takes nothing. Live acquires are bounded by
// MaxAcquiring, and live renewals by the number of leases, as are the deletes of Close.
func (c *Core) tidy(n *node) {
	backlog := 0
	n.queues.Tidy(func(r *round) bool {
		if c.pointless(n, r) {
			return true
		}
		if r.Op.Releases() && r.verdict != tally.Undecided && c.closing == nil {
			backlog++
			return backlog > maxBacklog
		}
		return false
	})
}

// fill moves the requests that may go into b.
func (c *Core) fill(n *node, b *Batch) {
	n.queues.Fill(func(r *round) outbox.Fate { return c.offer(n, b, r) })
	for _, r := range b.rounds {
		if r.value != nil {
			n.busy[r.Mark]++
		}
	}
}

func (c *Core) offer(n *node, b *Batch, r *round) outbox.Fate {
	switch {
	case c.pointless(n, r):
		return outbox.Dropped
	case r.Op.NeedsMaster() && !c.hasMaster(n):
		c.confirm(n)
		return outbox.Kept
	case r.value != nil && r.Op != script.Renew && n.busy[r.Mark] > 0:
		// A renewal waits for nothing: its retry must be able to pass a call that hangs.
		return outbox.Kept
	case c.awaitsClock(n, r):
		if n.pace.InFlight() == 0 && !b.probes {
			c.add(n, b, c.probeRound())
			b.probes = true
		}
		return outbox.Kept
	}
	c.add(n, b, r)
	return outbox.Sent
}

func (c *Core) add(n *node, b *Batch, r *round) {
	switch r.Op {
	case script.Acquire, script.Once:
		r.value.askedAgain |= r.value.asked & only(n.index)
		r.value.asked |= only(n.index)
	case script.Raise, script.Lift, script.Renew:
		r.value.askedAgain |= only(n.index)
	}
	if r.Op.NeedsMaster() && c.hasMaster(n) {
		c.confirmInTime(n)
	}
	r.sent++
	b.rounds, b.Requests = append(b.rounds, r), append(b.Requests, c.requestFor(n, r))
}
