package protocol

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Waiting.
//
// The head of a locker's line takes the same ticket to every node, and a node grants only to
// its lowest ticket (line.lua), so lockers are served in order of arrival and seldom split
// the vote. A release calls the next ticket, which then has a second to show up.
//
// Expiry and other libraries call nobody, and a wake-up can be lost. So a waiter also
// glances: it asks one node, without writing, whether an attempt is worth it. All glances
// of a locker fall on the same ticks and go to the same node, so they share a few calls.
// A whole attempt is repeated only to keep the ticket alive.

const (
	firstPoll = 25 * time.Millisecond
	pollTick  = 250 * time.Millisecond
	// farBackTicks is how seldom a waiter glances that is far back and will be woken. It is
	// still often enough to answer a call that it did not hear.
	farBackTicks = 3
	refreshEvery = script.TicketLife / 2
)

// standing is where the last glance said that a waiter stands.
type standing uint8

const (
	nowhere standing = iota // it has not heard, or the line has moved since
	atTheFront
	farBack
)

// watch is what a waiter knows between attempts.
type watch struct {
	// deniers refused the last attempt. The lock cannot be free before one of them changes.
	deniers   nodeSet
	refreshAt Time
	// lastPause doubles up to pollTick, so that a short hold is seen soon.
	lastPause time.Duration
	standing  standing
}

// heardFrom notes a new standing. A waiter that has reached the front stays there.
func (w *watch) heardFrom(s standing) {
	if s != nowhere || w.standing == farBack {
		w.standing = s
	}
}

// wait follows the failed attempt of the head of a line.
func (c *Core) wait(a *acquisition) state {
	a.line.reason = a.failure
	c.out.Listen = true
	refused := a.last.verdict == tally.Refused
	if refused {
		c.lastBusy = a.key
	}
	hadNoTicket := a.ticket == 0
	a.ticket = a.arrival
	if a.missedTurn || hadNoTicket && refused {
		a.heardFrom(nowhere)
		return c.try(a, false)
	}
	// If the refusals alone leave room for a quorum, a node that comes back can free the
	// lock, and no glance would show that.
	a.deniers = 0
	if t := tally.Count(a.last.ballots); refused && t.No > t.Spare {
		for i := range a.last.ballots {
			if a.last.ballots[i].Answer == script.No {
				a.deniers |= only(i)
			}
		}
	}
	a.last = nil // a long wait need not keep it
	a.refreshAt = c.now.Add(refreshEvery - pollTick - c.below(pollTick))
	c.planGlance(a)
	return waiting
}

func (c *Core) planGlance(a *acquisition) {
	willBeWoken := a.deniers != 0 && c.listening.size() >= tally.Quorum(c.Nodes)
	if a.standing == farBack && willBeWoken {
		c.pauseUntil(a, c.pollTickAfter(farBackTicks))
		return
	}
	a.lastPause = longerPause(a.lastPause)
	if a.lastPause < pollTick {
		c.pauseUntil(a, c.now.Add(a.lastPause-c.below(a.lastPause/2)))
		return
	}
	c.pauseUntil(a, c.pollTickAfter(1))
}

// longerPause doubles a waiter's pause, from firstPoll up to pollTick.
func longerPause(last time.Duration) time.Duration { return min(max(firstPoll, 2*last), pollTick) }

// pollTickAfter is the same for all waiters, so that their glances share a batch.
func (c *Core) pollTickAfter(ticks Time) Time { return (c.now/Time(pollTick) + ticks) * Time(pollTick) }

func (c *Core) glance(a *acquisition) state {
	n := c.nodeToGlanceAt(a.deniers)
	if n == nil || c.now >= a.refreshAt {
		return c.try(a, true)
	}
	request := script.Request{Op: script.Glance, Key: a.key, Waiter: a.ticket, Front: a.standing == atTheFront}
	if a.Once {
		request.Op = script.GlanceOnce
	}
	c.glanceAt(n, a.call, request, forGlance)
	c.planGlance(a)
	return waiting
}

// glanceAt has no timeout: the next glance follows whether or not this one is answered.
func (c *Core) glanceAt(n *node, call *Call, request script.Request, why purpose) {
	r := c.newRound(request, tally.First)
	r.call, r.purpose = call, why
	r.poll, r.sendBy = true, c.now.Add(pollTick)
	c.enqueueFor(n, r)
}

// onlyAnswer is the ballot of a round that went to one node.
func (r *round) onlyAnswer() *tally.Ballot {
	return &r.ballots[slices.IndexFunc(r.ballots, func(b tally.Ballot) bool { return b.Answer != tally.Pending })]
}

func (c *Core) glanced(a *acquisition, r *round) {
	if a.state != waiting || r.start < a.began {
		return // an attempt has begun since
	}
	switch b := r.onlyAnswer(); {
	case b.Answer == script.No:
		a.heardFrom(farBack)
		c.planGlance(a)
	case b.Answer == script.Failed:
		c.move(a, glanceFailed)
	case b.Value == script.AtTheFront:
		a.heardFrom(atTheFront)
		c.planGlance(a)
	case b.Value == script.Stalled:
		a.standing = nowhere
		c.planGlance(a)
	default:
		c.move(a, glanceSaysTry)
	}
}

// nodeToGlanceAt takes turns among the nodes that answer, or returns nil if none does.
func (c *Core) nodeToGlanceAt(among nodeSet) *node {
	for i := range c.Nodes {
		n := c.nodes[(int(c.now/Time(pollTick))+i)%c.Nodes]
		if among.has(n.index) && n.pace.Failure() == nil && (n.pace.InFlight() == 0 || c.now.Sub(n.pace.LastProgress()) < pollTick) {
			return n
		}
	}
	return nil
}

// WakeUp says that a node has called this ticket in the line for key.
func (c *Core) WakeUp(now Now, key string, called script.Ticket) {
	c.at(now)
	c.turnCame(key, called, anotherLocker)
}

// releaser is whose release has called a waiter.
type releaser uint8

const (
	thisLocker releaser = iota
	anotherLocker
)

func (c *Core) turnCame(key string, ticket script.Ticket, from releaser) {
	if q := c.lines[key]; q != nil && q.head.arrival == ticket {
		q.alternates = from == anotherLocker
		c.move(q.head, itsTurn)
	}
	c.permitFreed(key)
}

// Listening says whether the node's wake-ups are arriving.
func (c *Core) Listening(now Now, node int, working bool) {
	c.at(now)
	c.listening &^= only(node)
	if working {
		c.listening |= only(node)
	}
}
