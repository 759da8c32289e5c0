package protocol

import (
	"math/bits"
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

// watch is what a waiter knows between attempts.
type watch struct {
	// deniers refused the last attempt. The lock cannot be free before one of them changes.
	deniers   nodeSet
	refreshAt Time
	// poll is the last pause. It doubles up to pollTick, so that a short hold is seen soon.
	poll                time.Duration
	atTheFront, farBack bool
	// polling is set while an attempt has no other cause than time, and so can go last.
	polling bool
}

// wait follows the failed round r of the head of a line.
func (c *Core) wait(a *acquisition, r *round) {
	a.line.reason, c.out.Listen = a.last, true
	first := a.ticket == 0
	// Most locks are free, so the first attempt spares the nodes a ticket.
	if a.ticket = a.arrival; a.woken || first && r.verdict == tally.Refused {
		c.wake(a)
		return
	}
	// If the refusals alone leave room for a quorum, a node that comes back can free the
	// lock, and no glance would show that.
	a.deniers = 0
	for i, t := 0, tally.Count(r.ballots); i < c.Nodes && r.verdict == tally.Refused && t.No > t.Spare; i++ {
		if r.ballots[i].Answer == script.No {
			a.deniers |= only(i)
		}
	}
	a.refreshAt = c.now.Add(refreshEvery - pollTick - c.below(refreshEvery/4))
	c.planGlance(a)
}

func (c *Core) planGlance(a *acquisition) {
	ticks := Time(1)
	if a.farBack && a.deniers != 0 && bits.OnesCount32(uint32(c.listening)) >= tally.Quorum(c.Nodes) {
		ticks = farBackTicks
	} else if a.poll = min(max(firstPoll, 2*a.poll), pollTick); a.poll < pollTick {
		c.timers.Set(&a.pause, c.now.Add(a.poll-c.below(a.poll/2)), pauseOver{a})
		return
	}
	c.timers.Set(&a.pause, (c.now/Time(pollTick)+ticks)*Time(pollTick), pauseOver{a})
}

func (c *Core) glance(a *acquisition) {
	n := c.nodeToGlanceAt(a.deniers)
	if n == nil || c.now >= a.refreshAt {
		a.polling = true
		c.contend(a)
		return
	}
	r := c.newRound(script.Request{Op: script.Glance, Key: a.key, Waiter: a.ticket, Front: a.atTheFront}, a.TTL, tally.First)
	if r.poll, r.sendBy = true, c.now.Add(pollTick); a.Once {
		r.Op = script.GlanceOnce
	}
	since := a.started
	r.then = func() {
		if a.call.underWay() && !a.busy && a.started == since {
			c.glanced(a, &r.ballots[n.index])
		}
	}
	c.enqueueFor(n, r)
	c.planGlance(a)
}

func (c *Core) glanced(a *acquisition, got *tally.Ballot) {
	switch {
	case got.Answer == script.No:
		a.farBack = true
		c.planGlance(a)
	case got.Answer == script.Yes && (got.Value == script.AtTheFront || got.Value == script.Stalled):
		a.atTheFront, a.farBack = got.Value == script.AtTheFront, false
		c.planGlance(a)
	default: // after a failure too: the attempt finds out whether a quorum is left
		a.polling, a.farBack = got.Answer == script.Failed, false
		c.contend(a)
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

// wake has the head of a line contend, now or when its attempt has failed.
func (c *Core) wake(a *acquisition) {
	if a.farBack = false; a.busy {
		a.woken = true
		return
	}
	a.behindHolder, a.polling = false, false
	c.contend(a)
}

// WakeUp says that a node has called this ticket in the line for key.
func (c *Core) WakeUp(now Now, key string, called script.Ticket) {
	c.at(now)
	c.called(key, called)
}

func (c *Core) called(key string, ticket script.Ticket) {
	if q := c.lines[key]; q != nil && q.head.arrival == ticket {
		c.wake(q.head)
	}
}

// Listening says whether the node's wake-ups are arriving.
func (c *Core) Listening(now Now, node int, working bool) {
	c.at(now)
	if c.listening &^= only(node); working {
		c.listening |= only(node)
	}
}
