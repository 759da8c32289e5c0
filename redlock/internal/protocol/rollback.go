package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// rollBack deletes what a failed attempt set, without waiting.
func (c *Core) rollBack(t *attempt, r *round) {
	switch {
	case r.verdict == tally.AlreadyDone:
		release := c.withdrawal(t)
		carryCopy(release, r)
		c.sendAndForget(release)
	case r.verdict == tally.Refused && t.placed:
		// Only a waiter that reaches a quorum keeps its place. One that is cut off would
		// block the nodes that it still reaches.
		c.sendAndForget(c.releaseRound(t.value, script.BackOff, t.ticket, t.TTL))
		t.value = nil
	default:
		c.withdraw(t)
	}
}

// withdraw deletes whatever key and ticket the nodes may have of t.
func (c *Core) withdraw(t *attempt) {
	if t.value != nil || t.placed {
		c.sendAndForget(c.withdrawal(t))
	}
}

func (c *Core) withdrawal(t *attempt) *round {
	v, ticket := t.value, script.Ticket(0)
	if v == nil {
		v = c.newValue(t.key, "")
	}
	if t.placed {
		ticket = t.ticket
	}
	t.value, t.placed = nil, false
	return c.releaseRound(v, script.Release, ticket, t.TTL)
}

// releaseRound builds the compare-and-delete that ends a value. Each node gets it after the
// value's other requests, and again after a failure, until the key would have expired.
func (c *Core) releaseRound(v *value, op script.Op, ticket script.Ticket, ttl time.Duration) *round {
	v.over, v.released = true, true
	r := c.newRound(v.request(op), tally.Delivery)
	r.value, r.Ticket, r.keyLife = v, ticket, ttl
	if ticket != 0 {
		ttl = max(ttl, script.TicketLife)
	}
	r.sendBy = c.now.Add(ttl + 2*c.NodeTimeout)
	return r
}
