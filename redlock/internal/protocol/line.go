package protocol

import "github.com/quorumlock/quorumlock/redlock/internal/script"

// line is the callers of one locker that wait for one name. Only its head asks the nodes.
type line struct {
	head, tail *acquisition
	// reason is why the head is waiting. Those behind it give it too when they give up.
	reason *Failure
	// alternates is set while its turns come from the releases of other lockers.
	alternates bool
}

// place is where an acquisition stands in a line. A call that does not wait leaves it zero.
type place struct {
	line       *line
	prev, next *acquisition
	// arrival becomes its ticket once it has to wait. Most locks are free, so the first attempt
	// spares the nodes a ticket, unless the last call had to wait for the same name.
	arrival script.Ticket
}

var heldHere = &Failure{Kind: HeldHere}

func (c *Core) joinLine(a *acquisition) {
	a.arrival = max(script.FirstTicket, script.Ticket(c.wall))
	q := c.lines[a.key]
	if q == nil {
		a.line = &line{head: a, tail: a}
		c.lines[a.key] = a.line
		if a.key == c.lastBusy {
			a.ticket, c.lastBusy = a.arrival, ""
		}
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

// wakeSuccessor has the next caller try at once, so that its attempt travels with the release.
// Where lockers alternate, that attempt would be refused, and would hold up the locker whose turn
// it is. The release has then put the caller in line on the nodes, and they will call it.
func (c *Core) wakeSuccessor(release *round) {
	next := c.successor(release.Key)
	if next == nil || release.Op == script.PassOn && next.line.alternates {
		return
	}
	c.move(next, itsTurn)
}

// successor returns the waiter that counts on the release of this locker's lease on key.
func (c *Core) successor(key string) *acquisition {
	if q := c.lines[key]; q != nil && q.head.state == behindHolder {
		return q.head
	}
	return nil
}
