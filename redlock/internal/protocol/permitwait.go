package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// permitWait is an admission's part in waiting, which is of two kinds.
//
// The gate's holder waits for a permit much as any waiter does for a lock (waiting.go). It has one
// place on each node, whatever the number of permits, and the release of any permit calls it.
//
// A caller of one permit that is out of patience stays at the gate while others are only passing
// through. It peeks to learn whether they are.
type permitWait struct {
	pause, limit timer
	// lastPause doubles up to pollTick.
	lastPause time.Duration
	// ticket is set while nodes may have its place. missedTurn remembers a call during a census.
	ticket     script.Ticket
	missedTurn bool
	// countAt is when to count again even if nobody has called.
	countAt Time
	// gateHolder stands for whom the last peek saw, who has been there since gateSince.
	gateHolder int64
	gateSince  Time
}

func (c *Core) takePlace(d *admission) script.Ticket {
	if d.ticket == 0 {
		d.ticket = max(script.FirstTicket, script.Ticket(c.wall))
	}
	c.permitWaiters[d.Stem] = d
	return d.ticket
}

func (c *Core) leavePlace(d *admission) {
	if d.ticket == 0 {
		return
	}
	if c.permitWaiters[d.Stem] == d {
		delete(c.permitWaiters, d.Stem)
	}
	place := c.newValue(d.Stem, "")
	place.permits, place.askedAgain = d.Permits, allNodes
	c.sendAndForget(c.releaseRound(place, script.Release, 0, 0))
	d.ticket = 0
}

// awaitPermit counts again when it is called, or after so long.
func (c *Core) awaitPermit(d *admission, reason *Failure, longest time.Duration) {
	if reason.Kind == Held {
		reason = &Failure{Kind: NoPermit, Votes: reason.Votes}
	}
	d.reason, d.misses = reason, 0
	c.emitRefusal(d.call, d.key, c.now, reason)
	switch {
	case reason.Hopeless || c.outOfPatience(&d.composite):
		c.refuse(d)
	case d.missedTurn:
		c.count(d)
	default:
		d.stage, d.countAt = awaitingPermit, c.now.Add(longest)
		c.out.Listen = true
		c.pauseAdmission(d)
	}
}

func (c *Core) pauseAdmission(d *admission) {
	d.lastPause = longerPause(d.lastPause)
	end := c.now.Add(d.lastPause)
	if d.lastPause == pollTick {
		end = c.pollTickAfter(1)
	}
	c.timers.Set(&d.pause, end, admissionPause{d})
}

func (c *Core) afterAdmissionPause(d *admission) {
	if d.stage == atGate {
		c.peek(d)
		return
	}
	n := c.nodeToGlanceAt(allNodes)
	if n == nil || c.now >= d.countAt {
		c.count(d)
		return
	}
	c.glanceAt(n, d.call, script.Request{Op: script.WasCalled, Key: d.Stem, Ticket: d.ticket}, forPermitGlance)
	c.pauseAdmission(d)
}

func (c *Core) glancedAtPlace(d *admission, r *round) {
	if d.stage == awaitingPermit && r.onlyAnswer().Answer != script.No {
		c.count(d)
	}
}

// permitFreed says that a permit of the name with this stem was released.
func (c *Core) permitFreed(stem string) {
	switch d := c.permitWaiters[stem]; {
	case d == nil, c.closing != nil:
	case d.stage == awaitingPermit:
		c.count(d)
	default:
		d.missedTurn = true
	}
}

func (c *Core) afterAdmissionLimit(d *admission) {
	switch {
	case d.stage == awaitingPermit:
		c.refuse(d)
	case d.stage == atGate && !d.All:
		c.peek(d)
	}
}

func (c *Core) planPeek(d *admission) {
	d.gateSince = 0
	if c.outOfPatience(&d.composite) {
		c.pauseAdmission(d)
	}
}

// refusedAtGate brings the first peek forward, so that a gate that stays shut costs no pause.
func (c *Core) refusedAtGate(d *admission) {
	if d.stage == atGate && d.gateSince == 0 && d.pause.IsSet() {
		c.peek(d)
	}
}

func (c *Core) peek(d *admission) {
	c.timers.Stop(&d.pause)
	c.ask(d.call, c.newRound(script.Request{Op: script.Peek, Key: d.key, Value: d.Stem}, tally.Delivery), forAdmission)
}

func (c *Core) peeked(d *admission, r *round) {
	var holder int64
	for i := range r.ballots {
		holder = max(holder, r.ballots[i].Value)
	}
	if holder != d.gateHolder || d.gateSince == 0 {
		d.gateHolder, d.gateSince = holder, c.now
	}
	moving := r.verdict == tally.Won && c.now.Sub(d.gateSince) < c.NodeTimeout
	entry, _ := d.asked[0].work.(*acquisition)
	if entry == nil {
		return // its call has ended, and the news is on its way
	}
	reason := entry.reasonSoFar()
	if reason.Kind == Unanswered && entry.state == trying || moving && reason.Kind != NoQuorum {
		c.pauseAdmission(d)
		return
	}
	c.refuse(d)
}

func (c *Core) stopPeeking(d *admission) {
	c.timers.Stop(&d.pause)
	d.lastPause = 0
	if r := d.call.round; r != nil && r.verdict == tally.Undecided {
		c.abandon(r)
	}
}
