package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Renewal.
//
// A renewal is a vote like the first: it counts when a quorum still held the value, and moves
// the lease's End to its own start plus the TTL, less drift. But no vote is good for more than
// the rejoin delay, so a lease may be valid for only part of that time. One that is not to be
// extended then has its votes checked again: the same request, for the time up to End.

// maxQueuedRenewals bounds the memory of a locker whose nodes fall behind. A queued renewal is as
// large as its lease, and would get no further than one that waits as a timer.
const maxQueuedRenewals = 2048

// hasRoomToRenew reports a quorum of nodes whose queues can take another renewal. Each call
// under way may be an Extend, and those must not use up the room.
func (c *Core) hasRoomToRenew() bool {
	withRoom := 0
	for _, n := range c.nodes {
		if n.queues.LenOf(outbox.Renewals) < maxQueuedRenewals+len(c.calls) {
			withRoom++
		}
	}
	return withRoom >= tally.Quorum(c.Nodes)
}

func (c *Core) pastMaxHold(s *Lease, at Time) bool {
	return s.MaxHold > 0 && at.Sub(s.Start) >= s.MaxHold
}

func (c *Core) extendsAt(s *Lease, at Time) bool { return !s.NoRenewal && !c.pastMaxHold(s, at) }

// span is how long the last vote made the lease valid for.
func (s *Lease) span() time.Duration { return s.ValidUntil.Sub(s.votedAt) }

func (c *Core) planRenewal(s *Lease, at Time) {
	if !c.extendsAt(s, at) && s.ValidUntil >= s.End {
		c.renewals.Stop(&s.renew)
		return
	}
	c.renewals.Set(&s.renew, at, renewalDue{s})
}

// renew starts an automatic renewal, and plans another in case this one hangs.
func (c *Core) renew(s *Lease) {
	extends := c.extendsAt(s, c.now)
	if !c.holding(s) || !extends && s.ValidUntil >= s.End {
		return
	}
	retryAt := c.now.Add(min(s.span()/6, c.NodeTimeout))
	c.planRenewal(s, retryAt)
	if earlier := s.renewal; earlier != nil {
		s.Trouble = c.failure(earlier) // for the error that a lapse would give
		// The next starts beside it, and either may succeed. But start none while the first is
		// still queued: the locker is overloaded, and another would add to that.
		if earlier.sent < tally.Quorum(c.Nodes) {
			return
		}
	}
	r := c.renewalRound(s, extends)
	s.renewal = r
	// This is no ask: it has no caller and no timeout, and is worth hearing as long as the lease lasts.
	r.purpose = forRenewal
	r.sendBy = retryAt // once it is decided, for nodes that lag
	c.enqueue(r)
}

// Extend renews the lease now. If the call ends and the lease is not Holding, it is over.
func (c *Core) Extend(now Now, call *Call, s *Lease) {
	if c.begin(now, call) {
		c.extend(call, s)
	}
}

func (c *Core) extend(call *Call, s *Lease) {
	switch {
	case !c.holding(s):
		c.finish(call, nil)
	case c.pastMaxHold(s, c.now):
		c.finish(call, &Failure{Kind: PastMaxHold})
	default:
		c.ask(call, c.renewalRound(s, true), forExtend)
	}
}

// keyTimeLeft is how long the keys must last for the lease to reach its End.
func (c *Core) keyTimeLeft(s *Lease) time.Duration { return s.End.Sub(c.now) + c.Drift(s.TTL) }

func (c *Core) renewalRound(s *Lease, extends bool) *round {
	r := c.newRound(s.value.request(script.Renew), tally.Holding)
	r.value, r.Token, r.Hops = s.value, s.Token, s.hops
	r.TTL, r.end = s.TTL, c.ValidUntil(c.now, s.TTL)
	if !extends {
		r.TTL, r.end = c.keyTimeLeft(s), s.End
	}
	r.lease, r.reclaimBy, r.winsBefore = s, s.ValidUntil, s.wins
	for _, n := range c.nodes {
		if s.voters.has(n.index) && !n.replaceable {
			r.Reclaim |= uint32(only(n.index))
		}
	}
	return r
}

// renewed acts on the decided renewal r.
func (c *Core) renewed(r *round) *Failure {
	s := r.lease
	latest := s.renewal == r
	if latest {
		s.renewal = nil
	}
	if !c.holding(s) {
		return nil
	}
	if r.verdict == tally.Won {
		s.wins++
		before := s.ValidUntil
		c.takeVotes(s, r)
		if s.ValidUntil == before && before < r.end {
			// Its votes rest on the same confirmation as the last ones. It has asked for a newer one.
			c.planRenewal(s, c.now.Add(s.span()/20))
		}
		c.emit(Event{Kind: EventRenewed, Lease: s, Start: r.start, ValidUntil: r.validUntil()}, r)
		return nil
	}

	// If another renewal has won meanwhile, a quorum has the value, whatever this one saw
	// on one node before that and on another after.
	overtaken := s.wins != r.winsBefore
	if overtaken && s.votedAt >= r.start && s.End >= r.end {
		return nil
	}
	s.Trouble = c.failure(r)
	if r.verdict == tally.Refused && !overtaken {
		c.lose(s, Refused)
		return nil
	}
	if latest {
		c.planRenewal(s, c.now.Add(min(s.span()/20, pollTick)))
	}
	c.emit(Event{Kind: EventRenewalFailed, Lease: s, Start: r.start, ValidUntil: s.ValidUntil, Failure: s.Trouble}, r)
	return s.Trouble
}
