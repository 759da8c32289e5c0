package protocol

import "github.com/quorumlock/quorumlock/redlock/internal/script"

// line is the callers of one locker that wait for one name. Only its head asks the nodes.
type line struct {
	head, tail *acquisition
	// reason is why the head is waiting. Those behind it give it too when they give up.
	reason *Failure
}

// place is where an acquisition stands in a line. A call that does not wait leaves it zero.
type place struct {
	line       *line
	prev, next *acquisition
	// arrival becomes its ticket once it has to wait. Most locks are free, so the first attempt
	// spares the nodes a ticket.
	arrival script.Ticket
}

var heldHere = &Failure{Kind: HeldHere}

func (c *Core) joinLine(a *acquisition) {
	a.arrival = max(script.FirstTicket, script.Ticket(c.wall))
	q := c.lines[a.key]
	if q == nil {
		a.line = &line{head: a, tail: a}
		c.lines[a.key] = a.line
		c.move(a, itsTurn)
		return
	}
	a.arrival = max(a.arrival, q.tail.arrival+1)
	a.line, a.prev = q, q.tail
	q.tail.next = a
	q.tail = a
	c.out.Listen = true
	if q.reason != nil {
		c.refusedAcquisition(a, c.now, q.reason)
	}
}

// quitLine takes a out of its line, if it is in one. If it was the head, the next caller moves up.
func (c *Core) quitLine(a *acquisition, acquired bool) {
	q, prev, next := a.line, a.prev, a.next
	if q == nil {
		return
	}
	a.line, a.prev, a.next = nil, nil, nil
	if next != nil {
		next.prev = prev
	} else {
		q.tail = prev
	}
	switch {
	case prev != nil:
		prev.next = next
	case next == nil:
		delete(c.lines, a.key)
	case acquired:
		q.head, q.reason, next.ticket = next, heldHere, next.arrival
		c.move(next, holderAhead)
	default:
		q.head, next.ticket = next, next.arrival
		c.move(next, itsTurn)
	}
}

func (c *Core) wakeSuccessor(key string) {
	if next := c.successor(key); next != nil {
		c.move(next, itsTurn)
	}
}

// successor returns the waiter that counts on the release of this locker's lease on key.
func (c *Core) successor(key string) *acquisition {
	if q := c.lines[key]; q != nil && q.head.state == behindHolder {
		return q.head
	}
	return nil
}
