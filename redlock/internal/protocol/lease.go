package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// State is how a lease stands.
type State uint8

// A lease leaves Holding once, and for good.
const (
	Holding State = iota
	Released
	HandedOver
	LockerClosed
	// The rest are ways to lose it.
	Refused // too many nodes no longer had the value
	Lapsed
	LapsedAtMaxHold
)

// Lost reports an end against the holder's will, other than by Close.
func (s State) Lost() bool { return s >= Refused }

// Lease is a lock that is held until a known time. The driver only reads it, but for Tag.
type Lease struct {
	// Tag is the driver's own.
	Tag any
	Terms
	Token int64
	Start Time
	// ValidUntil moves forward with a renewal, and back to the present when the lease ends.
	ValidUntil Time
	// End is when the keys run out, less drift. ValidUntil is sooner if the votes do not last so long.
	End   Time
	State State
	// OutlastedVotes is set if it lapsed before its End.
	OutlastedVotes bool
	// wins counts the renewals that it has won.
	wins uint32
	// Trouble is why the last renewal did not succeed.
	Trouble *Failure

	value *value
	// ticket may still be in line on the nodes that did not grant, until the release.
	ticket script.Ticket
	// votedAt is the start of the round that ValidUntil comes from.
	votedAt, lapsesAt Time
	// voters are the nodes whose votes are good until ValidUntil. keepers are those that were
	// given the key until End, and have kept their marker since.
	voters, keepers nodeSet
	// hops counts the hand-overs, and askedAt is when the caller asked for the lock.
	hops    int
	askedAt Time
	// part is set while the lease belongs to a composite, whose caller does not have it yet.
	part *heldPart
	// awaitsSpares is the round that won it, until that has gone to its spares too. Its timeout says when.
	awaitsSpares *round
	// renewal is the last automatic renewal, until it is decided.
	renewal       *round
	expiry, renew timer
	// index is 0 once the lease has no keys to delete.
	index int
}

func (s *Lease) place() *int { return &s.index }

// Key is what the lease is for.
func (s *Lease) Key() string { return s.value.key }

// LapsesAt is when the holder is told that the lease is over, unless it is renewed.
func (s *Lease) LapsesAt() Time { return s.lapsesAt }

// lapseAt is a little early, since a timer fires a little late.
func (c *Config) lapseAt(validUntil Time, ttl time.Duration) Time {
	return validUntil.Add(-min(c.voteLife(ttl)/20, 5*time.Millisecond))
}

// voteLife is the longest that one vote keeps a lease valid.
func (c *Config) voteLife(ttl time.Duration) time.Duration {
	if c.NoQuarantine {
		return ttl
	}
	return min(ttl, c.RejoinDelay)
}

const settleTime = 100 * time.Millisecond

// newLease starts s as the outcome of a call, from the won round r.
func (c *Core) newLease(call *Call, s *Lease, r *round) {
	start := r.origin
	call.Lease, s.Start, s.askedAt = s, start, call.Began
	if call.parent != nil {
		s.part = &heldPart{of: call.parent, gotAt: c.now}
	}
	c.leases.add(s)
	c.takeVotes(s, r)
	switch {
	case r.spares != 0:
		s.awaitsSpares = r
		c.timers.Set(&r.timeout, start.Add(min(s.span()/4, sparesAfter)), sparesDue{s})
	case s.ticket != 0 || s.value.denied != 0:
		c.settle(s) // a caller often gets in while the last holder's key is still on some nodes
	}
	c.emit(Event{Kind: EventAcquired, Call: call, Lease: s, Start: start, ValidUntil: s.ValidUntil}, r)
}

// takeVotes gives s what the won round r promises.
func (c *Core) takeVotes(s *Lease, r *round) {
	if r.end > s.End {
		s.End, s.keepers = r.end, 0
	}
	if until := r.validUntil(); until > s.ValidUntil {
		s.votedAt, s.ValidUntil, s.voters = r.origin, until, 0
		s.lapsesAt = c.lapseAt(until, s.TTL)
		c.expiries.Set(&s.expiry, s.LapsesAt(), leaseExpires{s})
	}
	s.Trouble, r.lease = nil, s
	c.forgoSpares(s)
	for i := range r.ballots {
		c.takeVote(s, r, i, &r.ballots[i])
	}
	c.planRenewal(s, max(s.votedAt, r.origin).Add(s.span()/3))
}

func (c *Core) takeLateVote(r *round, node int, vote tally.Ballot) {
	s := r.lease
	c.takeVote(s, r, node, &vote)
	if r.Op.Acquires() && vote.Answer == script.No && s.wins == 0 && s.awaitsSpares == nil {
		c.settle(s)
	}
}

// settle renews a young lease soon. A rival's key or ticket has kept it off some node, and on a
// bare quorum one failover would end it. A renewal takes a free key whatever the line says.
func (c *Core) settle(s *Lease) { c.planRenewal(s, s.Start.Add(min(s.span()/3, settleTime))) }

func (c *Core) takeVote(s *Lease, r *round, node int, vote *tally.Ballot) {
	if !vote.Grants() {
		return
	}
	if min(r.end, vote.GoodUntil) >= s.ValidUntil {
		s.voters |= only(node)
	}
	if stamp := c.nodes[node].stamp; r.end >= s.End && stamp != nil && stamp.ID == vote.Marker.ID {
		s.keepers |= only(node)
	}
}

// Lapse ends a lease whose time is up, for a driver that saw so before its timer did.
func (c *Core) Lapse(now Now, s *Lease) {
	c.at(now)
	c.holding(s)
}

// holding reports whether s is still held, and first ends it if its time is up.
// A lapse is final, whatever the nodes still store.
func (c *Core) holding(s *Lease) bool {
	switch {
	case s.State != Holding || c.now < s.LapsesAt():
	case c.pastMaxHold(s, c.now) && s.ValidUntil >= s.End:
		c.lose(s, LapsedAtMaxHold)
	default:
		s.OutlastedVotes = s.ValidUntil < s.End
		c.lose(s, Lapsed)
	}
	return s.State == Holding
}

// lose tells the holder, and leaves the keys to its release or to expiry. Its work may not
// have stopped yet, and it was promised that nobody enters before its last ValidUntil.
func (c *Core) lose(s *Lease, how State) {
	c.end(s, how)
	c.expiries.Set(&s.expiry, c.now.Add(s.TTL), leaseExpires{s})
}

func (c *Core) expired(s *Lease) {
	if s.State == Holding {
		c.holding(s)
	} else {
		c.leases.remove(s) // its keys have run out, so Close need not know of it
		c.continueClosing()
	}
}

// end moves a held lease to its final state. The driver tells the holder before it takes
// another batch, so the lease is over before any of its keys is deleted.
func (c *Core) end(s *Lease, state State) {
	s.State, s.value.over = state, true
	s.renewal = nil
	c.forgoSpares(s)
	c.expiries.Stop(&s.expiry)
	c.renewals.Stop(&s.renew)
	kind := EventLost
	if !state.Lost() {
		kind = EventReleased
	}
	if state != Lapsed && state != LapsedAtMaxHold {
		s.ValidUntil = min(s.ValidUntil, c.now)
	}
	c.emit(Event{Kind: kind, Lease: s, Start: s.Start, ValidUntil: s.ValidUntil}, nil)
}

// giveBack ends s if it is held, and reports whether it still had keys to delete.
func (c *Core) giveBack(s *Lease, state State) bool {
	if c.holding(s) {
		c.end(s, state)
	}
	hadKeys := s.index != 0
	s.ValidUntil = min(s.ValidUntil, c.now)
	c.expiries.Stop(&s.expiry)
	c.leases.remove(s)
	return hadKeys
}

// Release ends the lease, and deletes its keys. The call ends when a quorum is without them.
func (c *Core) Release(now Now, call *Call, s *Lease) {
	call.firm = true
	c.begin(now, call)
	if !c.giveBack(s, Released) {
		c.finish(call, nil)
		return
	}
	c.deliverRelease(call, c.releaseOf(s))
}

func (c *Core) releaseOf(s *Lease) *round {
	r := c.releaseRound(s.value, script.Release, s.ticket, s.TTL)
	if next := c.successor(s.value.key); next != nil && !c.cutOff {
		// Its ticket goes along, and mostly its attempt too. That halves the calls for a busy name.
		r.Op, r.Waiter = script.PassOn, next.ticket
		next.placed = true
	}
	return r
}

func (c *Core) deliverRelease(call *Call, r *round) {
	c.reopen()
	c.excuseSpares(r)
	c.ask(call, r, forOutcome)
	c.wakeSuccessor(r)
	if r.Permits > 0 {
		c.permitFreed(script.StemOf(r.Key))
	}
	c.continueClosing()
}
