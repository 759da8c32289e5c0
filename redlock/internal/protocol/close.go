package protocol

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

var lockerClosed = &script.Failure{Err: errors.New("the locker is closed"), Incurable: true}

type closing struct {
	call *Call
	// since is when it began, and quorumAt when a quorum had been sent all.
	since, quorumAt Time
	// releases are those of the leases that were still held.
	releases []*round
	watchdog timer
	ended    bool
}

// Close stops every call but the releases, and releases every lease. It ends when each node
// has been sent all that is queued for it, has failed, or has not answered for the node timeout.
// Once a quorum has been sent all, a node that is silent for [Config.Grace] is not waited for. Count and Failure then tell of the held locks that no quorum released.
//
// An attended lease ends too, but keeps its keys, since its work may still be winding up. The core
// stays until each is given back or has run out, and then sets [Output.Ended].
// Close must be called only once.
func (c *Core) Close(now Now, call *Call) {
	call.firm = true
	c.begin(now, call)
	c.closing = &closing{call: call, since: c.now}
	for _, n := range c.nodes {
		c.timers.Stop(&n.upkeep)
	}
	for _, other := range slices.Clone(c.calls) {
		c.stop(cmp.Or(other.parent, other), Closed)
	}
	for _, s := range slices.Clone(c.leases) {
		if s.Attended {
			if c.holding(s) {
				c.lose(s, LockerClosed)
			}
			continue
		}
		c.giveBack(s, LockerClosed)
		r := c.releaseRound(s.value, script.Release, s.ticket, s.TTL)
		if s.State == LockerClosed {
			c.closing.releases = append(c.closing.releases, r)
		} else {
			c.abandon(r)
		}
		c.enqueue(r)
	}
	for _, n := range c.nodes {
		c.tidy(n)
	}
	c.continueClosing()
}

func (c *Core) continueClosing() {
	if c.closing == nil || c.closing.ended {
		return
	}
	var next Time
	for _, n := range c.nodes {
		patience := max(n.pace.LastProgress(), c.closing.since).Add(c.NodeTimeout)
		failing := n.pace.Failure() != nil && n.pace.LastFailed() > c.closing.since
		if !n.stopped && (n.pace.InFlight()+n.queues.Len() == 0 || failing || c.now >= patience) {
			c.stopNode(n)
		}
		if !n.stopped && (next == 0 || patience < next) {
			next = patience
		}
	}
	if next == 0 {
		c.finishClosing()
		return
	}
	switch at := c.onlyStragglersAt(); {
	case at <= c.now:
		c.finish(c.closing.call, nil)
	case at < next:
		next = at
	}
	c.timers.Set(&c.closing.watchdog, next, closeTimeout{})
}

// onlyStragglersAt is when Close has waited enough for a minority that still has requests to get.
// They go on being sent after it has returned.
func (c *Core) onlyStragglersAt() Time {
	var lastProgress Time
	stragglers := 0
	for _, n := range c.nodes {
		if !n.stopped {
			stragglers++
			lastProgress = max(lastProgress, n.pace.LastProgress())
		}
	}
	if !c.closing.call.underWay() || len(c.calls) > 1 || c.Nodes-stragglers < tally.Quorum(c.Nodes) {
		return Never
	}
	for len(c.closing.releases) > 0 && c.closing.releases[0].verdict == tally.Won {
		c.closing.releases = c.closing.releases[1:]
	}
	if len(c.closing.releases) > 0 {
		return Never
	}
	c.closing.quorumAt = cmp.Or(c.closing.quorumAt, c.now)
	return max(lastProgress, c.closing.quorumAt).Add(c.Grace())
}

// reopen lets the release of an attended lease go out after Close.
func (c *Core) reopen() {
	if c.closing == nil || c.closing.ended {
		return
	}
	c.closing.since = c.now
	for _, n := range c.nodes {
		n.stopped = false
	}
}

func (c *Core) stopNode(n *node) {
	unsent := n.queues.Remove(func(*round) bool { return true })
	n.stopped = true
	for _, r := range unsent {
		if n.pace.Failure() != nil {
			c.castFailure(r, n, n.pace.Failure())
		}
	}
}

func (c *Core) finishClosing() {
	for _, other := range slices.Clone(c.calls) {
		if other.round != nil {
			c.failSilentNodes(other.round)
		}
	}
	c.timers.StopAll()
	c.renewals.StopAll()
	c.closing.ended = len(c.leases) == 0
	c.out.Ended = c.closing.ended
	call := c.closing.call
	if !call.underWay() {
		return
	}
	var failure *Failure
	for _, r := range c.closing.releases {
		c.failSilentNodes(r)
		if r.verdict != tally.Won {
			call.Count++
			if failure == nil {
				failure = c.failure(r)
			}
		}
	}
	c.closing.releases = nil
	c.finish(call, failure)
}
