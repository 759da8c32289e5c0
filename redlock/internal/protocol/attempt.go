package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// attempt is the Redlock algorithm, in the five steps of the Redis documentation.
// It ends in c.acquired or in c.attemptFailed (acquire.go).
func (c *Core) attempt(a *acquisition) {
	// 1. Get the current time. No node starts the key's TTL before this moment.
	start := c.now

	// 2. Try to set the key, with the same random value, on all N nodes. A node that is
	// down must not hold up the rest, so they are asked at once.
	var proposedToken int64
	a.value, proposedToken = c.joinCohort(a.key, a.Owner)
	c.collectVotes(a, start, proposedToken, func(r *round) {
		// 3. The lock is acquired if a majority set the key, and the time that this took is
		// less than the lock's validity time.
		// 4. The validity time is the TTL, less the time elapsed and an allowance for clock drift.
		if r.verdict == tally.Won && c.now < lapseAt(r.validUntil(), a.TTL) {
			c.acquired(a, start, r)
			return
		}

		// 5. Otherwise unlock all nodes, even those that seemed not to set the key: their
		// answer may be what was lost.
		c.rollBack(a, r)
		c.attemptFailed(a, r)
	})
}

// ValidUntil is the end of a lease whose keys were asked for at start.
func (c *Config) ValidUntil(start Time, ttl time.Duration) Time { return start.Add(ttl - c.Drift(ttl)) }

// Drift allows for a node's clock running fast during d. The 2 ms cover Redis keeping
// expiry times in whole milliseconds.
func (c *Config) Drift(d time.Duration) time.Duration {
	return time.Duration(float64(d)*c.DriftFactor) + 2*time.Millisecond
}

func (c *Core) stillValid(start Time, ttl time.Duration) bool {
	return c.now < lapseAt(c.ValidUntil(start, ttl), ttl)
}

// collectVotes asks the nodes for the key, and passes on the round that settles the attempt.
// One round is the normal case.
func (c *Core) collectVotes(a *acquisition, start Time, proposedToken int64, then func(*round)) {
	first := c.acquireRound(a, start, script.Acquire, proposedToken)
	if a.Once || a.Period > 0 {
		then = c.lookForRecord(a, first, then) // once.go
	}
	c.ask(a.call, first, func() { c.agreeOnToken(a, start, first, then) })
}

func (c *Core) acquireRound(a *acquisition, start Time, op script.Op, proposal int64) *round {
	r := c.newRound(a.value.request(op), a.TTL, tally.Acquire)
	r.value, r.poll = a.value, a.polling
	r.origin, r.end = start, c.ValidUntil(start, a.TTL)
	r.TTL, r.Proposal, r.Ticket = a.TTL, proposal, a.ticket
	a.inLine = a.ticket != 0
	return r
}

// rollBack deletes what a failed attempt set, without waiting.
func (c *Core) rollBack(a *acquisition, r *round) {
	switch {
	case r.verdict == tally.AlreadyDone:
		c.sendAndForget(c.copyRecord(c.withdraw(a), r))
	case r.verdict == tally.Refused && a.inLine:
		// Only a waiter that reaches a quorum keeps its place. One that is cut off would
		// block the nodes that it still reaches.
		c.sendAndForget(c.releaseRound(a.value, script.BackOff, a.ticket, a.TTL))
		a.value = nil
	case a.value != nil || a.inLine:
		c.sendAndForget(c.withdraw(a))
	}
}

// withdraw builds the release of whatever key and ticket the nodes may have of a.
func (c *Core) withdraw(a *acquisition) *round {
	v, ticket := a.value, script.Ticket(0)
	if v == nil {
		v = c.newValue(a.key, "")
	}
	if a.inLine {
		ticket = a.ticket
	}
	a.value, a.inLine = nil, false
	return c.releaseRound(v, script.Release, ticket, a.TTL)
}

// releaseRound builds the compare-and-delete that ends a value. Each node gets it after the
// value's other requests, and again after a failure, until the key would have expired.
func (c *Core) releaseRound(v *value, op script.Op, ticket script.Ticket, ttl time.Duration) *round {
	v.over = true
	r := c.newRound(v.request(op), ttl, tally.Delivery)
	if r.value, r.Ticket = v, ticket; ticket != 0 {
		ttl = max(ttl, script.TicketLife)
	}
	r.sendBy = c.now.Add(ttl + 2*c.NodeTimeout)
	return r
}
