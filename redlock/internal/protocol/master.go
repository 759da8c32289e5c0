package protocol

import (
	"errors"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Confirmed masters.
//
// A master that was replaced, but is cut off or was frozen, goes on granting. So a locker asks
// whoever chooses the master, six times in a rejoin delay, and a vote is good for only a rejoin
// delay after its server was last confirmed. The script stamps a new master only once it is
// confirmed, by when the old one no longer can be. So its quarantine outlasts every vote of the old one.

// master is what a locker knows of who a node's master is.
type master struct {
	script.Confirmation
	// confirmedAt is when the question was asked that Confirmation answers, or 0 if that no longer counts.
	confirmedAt Time
	// askedAt is set while a question is out.
	askedAt Time
	// askAgainAt is when the next is due.
	askAgainAt Time
	// missed is set while the node's replies come from some other server.
	missed bool
}

var otherServer = &script.Failure{Err: errors.New("its replies come from a server that is not the confirmed master")}

// hasMaster reports whether requests that need the master may go to n. A confirmation serves
// for half a rejoin delay, so that every vote is good for at least the other half.
func (c *Core) hasMaster(n *node) bool {
	return c.NoQuarantine || n.master.confirmedAt != 0 && c.now.Sub(n.master.confirmedAt) < c.RejoinDelay/2
}

// confirmInTime asks again while the last confirmation still serves, so that no request waits.
func (c *Core) confirmInTime(n *node) {
	if c.now > n.master.askAgainAt {
		c.confirm(n)
	}
}

func (c *Core) confirm(n *node) {
	if n.master.askedAt == 0 && !c.NoQuarantine {
		n.master.askedAt, n.master.askAgainAt = c.now, c.now.Add(c.RejoinDelay/6)
		c.out.Confirm = append(c.out.Confirm, n.index)
	}
}

// Confirmed takes the answer to [Output.Confirm].
func (c *Core) Confirmed(now Now, node int, answer script.Confirmation) {
	c.at(now)
	n := c.nodes[node]
	askedAt := n.master.askedAt
	n.master.askedAt, n.blocked = 0, false
	if answer.Failure == nil {
		n.master.Confirmation, n.master.confirmedAt, n.seen = answer, askedAt, nil
		return
	}
	if answer.Failure.Contested {
		n.master.confirmedAt = 0
	}
	if !c.hasMaster(n) {
		n.pace.Fail(c.now, answer.Failure)
		c.failWhatNeedsMaster(n, answer.Failure)
	}
	c.visitSoon(n, answer.Failure)
	c.continueClosing()
}

func (c *Core) failWhatNeedsMaster(n *node, failure *script.Failure) {
	for _, r := range n.queues.Remove(func(r *round) bool { return r.Op.NeedsMaster() }) {
		c.castFailure(r, n, failure)
	}
}

// missedMaster follows a batch that another server than the confirmed one has turned away.
func (c *Core) missedMaster(n *node, b *Batch) {
	if b.confirmedAt != n.master.confirmedAt {
		return // a newer confirmation has come meanwhile
	}
	if n.master.missed && b.confirmedAt != 0 {
		n.pace.Fail(c.now, otherServer) // which also keeps the next try from following at once
	}
	n.master.confirmedAt, n.master.missed = 0, true
}

const (
	// A locker in use leaves a healthy node alone for between minIdle and maxIdle.
	minIdle, maxIdle = time.Second, 10 * time.Second
	// retryAfter is how soon it looks again at one that has failed.
	retryAfter = 250 * time.Millisecond
)

func (c *Core) idleTime() time.Duration { return max(minIdle, min(c.RejoinDelay/6, maxIdle)) }

// startUpkeep draws out the first pause at random. Lockers that start together, as after a
// deployment, would otherwise all open their new connections at the same moments for ever.
func (c *Core) startUpkeep() {
	offset := c.below(min(c.idleTime(), c.RejoinDelay/6))
	for _, n := range c.nodes {
		c.keepUp(n)
		c.timers.Set(&n.upkeep, n.upkeep.Due().Add(offset), upkeepDue{n})
		n.master.askAgainAt = n.master.askAgainAt.Add(offset)
	}
}

// keepUp runs for each node from a locker's first acquire until it closes. A quarantine runs
// from first contact, so a node that may have come back is touched before it is needed.
func (c *Core) keepUp(n *node) {
	c.timers.Set(&n.upkeep, c.now.Add(c.idleTime()), upkeepDue{n})
	c.confirm(n)
	c.visit(n)
}

// visit has the node check itself, remember the locker's settings and sweep its ledger. A locker
// that reaches no quorum only probes: its settings may be the wrong ones.
func (c *Core) visit(n *node) {
	if !n.upkeep.IsSet() {
		return
	}
	r := c.probeRound()
	if !c.refusedForGood {
		r.Op, r.poll = script.Sweep, true
	}
	c.enqueueFor(n, r)
}

func (c *Core) visitSoon(n *node, failure *script.Failure) {
	soon := c.now.Add(retryAfter)
	if n.upkeep.IsSet() && soon < n.upkeep.Due() && (failure == nil || !failure.Incurable) {
		c.timers.Set(&n.upkeep, soon, upkeepDue{n})
	}
}

func (c *Core) probeRound() *round {
	r := c.newRound(script.Request{Op: script.Probe}, tally.First)
	c.abandon(r)
	return r
}
