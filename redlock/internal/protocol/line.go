package protocol

import "github.com/quorumlock/quorumlock/redlock/internal/script"

// line is the callers of one locker that wait for one name. Only its head contends.
type line struct {
	head, tail *acquisition
	// reason is why the head is waiting. Those behind it give it too when they give up.
	reason *Failure
}

// waiter is an acquisition's part in waiting. A call that does not wait leaves it zero.
type waiter struct {
	line       *line
	prev, next *acquisition
	arrival    script.Ticket
	// ticket is arrival once attempts carry it, and inLine is set while nodes may have it.
	ticket script.Ticket
	inLine bool
	// woken remembers a wake-up that came during an attempt.
	woken bool
	// overdue is set when MaxWait has passed during the first attempt.
	overdue bool
	// behindHolder is set on a head that has not asked the nodes, as the lock is held here.
	behindHolder bool
	watch
}

var heldHere = &Failure{Kind: HeldHere}

func (c *Core) joinLine(a *acquisition) {
	a.arrival = max(script.FirstTicket, script.Ticket(c.wall))
	q := c.lines[a.key]
	if q == nil {
		a.line = &line{head: a, tail: a}
		c.lines[a.key] = a.line
		c.contend(a)
		return
	}
	a.arrival = max(a.arrival, q.tail.arrival+1)
	a.line, a.prev, q.tail.next, q.tail = q, q.tail, a, a
	c.out.Listen = true
	if q.reason != nil {
		c.emitRefusal(a, c.now, q.reason)
	}
}

// quitLine lets the next waiter contend if a was the head.
func (c *Core) quitLine(a *acquisition, acquired bool) {
	q, prev, next := a.line, a.prev, a.next
	if q == nil {
		return
	}
	if a.line, a.prev, a.next = nil, nil, nil; next != nil {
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
		// The release will take its ticket along. The timer is for a long hold.
		q.head, q.reason, next.ticket, next.behindHolder = next, heldHere, next.arrival, true
		c.timers.Set(&next.pause, c.now.Add(firstPoll), pauseOver{next})
	default:
		q.head, next.ticket = next, next.arrival
		c.wake(next)
	}
}

// successor returns the waiter that counts on the release of this locker's lease on key.
func (c *Core) successor(key string) *acquisition {
	if q := c.lines[key]; q != nil && q.head.behindHolder {
		return q.head
	}
	return nil
}
