package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// An attempt is one try for the lock. This file is the Redlock algorithm, in the five steps of
// the Redis documentation. It knows nothing of waiting, which only gives it a ticket to carry.
//
//	probing ──> voting ──> agreeing ──> checking ──> a lease
//	   │           └──────────┴────────────┴──> rolled back ──> a failure
//	   └──────────────────────────────────────────┘    └──> founding ──> once more from the start
//
// A free lock needs only voting, which is one round.

// phase says which round an attempt is waiting for.
type phase uint8

const (
	// resting has no round out.
	resting phase = iota
	// probing asks whether a quorum votes at all, and stores nothing.
	probing
	// voting asks for the key.
	voting
	// agreeing asks again, since a quorum granted the key but not the same token (fencing.go).
	agreeing
	// checking has won the key, and looks for the record of a run-once job (once.go).
	checking
	// founding has failed on blank nodes, and tries to make a fleet of them (founding.go).
	founding
)

type attempt struct {
	LeaseOptions
	call *Call
	key  string
	// ticket is the caller's place in line, or 0. placed is set while nodes may have it.
	ticket script.Ticket
	placed bool
	// poll lets the attempt go behind all other requests.
	poll bool

	phase phase
	// began is when it began, and start when it asked for the key.
	began, start Time
	value        *value
	// vote is the round that won the key, and last the one that decided the attempt.
	vote, last *round
	// founder is set once founding has been tried, which happens at most once.
	founder *founder
	// failure is why it ended with neither a lease nor a job that is done.
	failure *Failure
}

// startAttempt goes straight to the vote, unless there is a reason to probe first. A locker that
// reached no quorum has one: its keys and tickets would only block the nodes that it does
// reach, and could starve clients that need those very nodes.
func (c *Core) startAttempt(t *attempt) {
	t.began = c.now
	if !c.cutOff && t.Period == 0 {
		c.askForKey(t)
		return
	}
	var r *round
	switch {
	case t.isJob():
		r = c.findRound(t, tally.FirstLook)
	case c.Cluster:
		r = c.newRound(script.Request{Op: script.Probe}, tally.FullReach)
		c.bePatient(r, c.Grace())
	default:
		r = c.newRound(script.Request{Op: script.Probe}, tally.Reach)
	}
	r.poll = t.poll
	t.phase = probing
	c.ask(t.call, r, forAttempt)
}

func (c *Core) askForKey(t *attempt) {
	// 1. Get the current time. No node starts the key's TTL before this moment.
	t.start = c.now

	// 2. Try to set the key, with the same random value, on the N nodes. A node that is
	// down must not hold up the rest, so they are asked at once: a healthy quorum first, and the
	// others if that does not do (spares.go).
	var proposedToken int64
	t.value, proposedToken = c.joinCohort(t.key, t.Owner)
	t.value.permits = t.permits
	op, rule := script.Acquire, tally.Acquire
	if t.Once {
		op, rule = script.Once, tally.AcquireJob
	}
	spares := c.sparesFor(t)
	r := c.voteRound(t, op, rule, proposedToken)
	if t.Once {
		c.bePatient(r, c.jobPatience(t))
	}
	r.spares = spares
	t.phase = voting
	c.ask(t.call, r, forAttempt)
}

func (c *Core) voteRound(t *attempt, op script.Op, rule tally.Rule, proposal int64) *round {
	r := c.newRound(t.value.request(op), rule)
	r.TTL, r.Proposal, r.Ticket = t.TTL, proposal, t.ticket
	r.value, r.poll = t.value, t.poll
	r.origin, r.end = t.start, c.ValidUntil(t.start, t.TTL)
	t.placed = t.ticket != 0
	return r
}

// advance takes the attempt's decided round, and sends the next one unless the attempt is over.
// By then it has a lease in its call, or JobDone, or a failure.
func (c *Core) advance(t *attempt, r *round) (over bool) {
	won := r.verdict == tally.Won
	switch {
	case t.phase == founding:
		return c.advanceFoundingAttempt(t, r)
	case t.phase == probing && won:
		c.cutOff, c.refusedForGood = false, false
		c.askForKey(t)
		return false
	case t.lacksToken(r) && c.now < c.lapseAt(r.end, t.TTL):
		t.phase = agreeing
		proposal := max(c.nextProposal(r), t.tokenAbove+1)
		c.ask(t.call, c.voteRound(t, script.Raise, tally.Acquire, proposal), forAttempt)
		return false
	case t.phase != checking && won && t.isJob():
		t.phase, t.vote = checking, r
		c.ask(t.call, c.secondLook(t), forAttempt)
		return false
	case t.phase == checking && won:
		r = t.vote
	}

	// 3. The lock is acquired if a majority set the key, and the time that this took is
	// less than the lock's validity time.
	// 4. The validity time is the TTL, less the time elapsed and an allowance for clock drift.
	if won && c.now < c.lapseAt(r.validUntil(), t.TTL) {
		c.newLease(t.call, &Lease{Terms: t.terms(), value: t.value, Token: tally.AgreedToken(r.ballots), ticket: t.ticket}, r)
		return t.end(r, nil)
	}

	// 5. Otherwise unlock all nodes, even those that seemed not to set the key: their
	// answer may be what was lost.
	c.rollBack(t, r)
	return c.fail(t, r)
}

// lacksToken reports a round in which a quorum granted the key, but no token that will do.
func (t *attempt) lacksToken(r *round) bool {
	tooLow := t.tokenAbove > 0 && r.verdict == tally.Won && tally.AgreedToken(r.ballots) <= t.tokenAbove
	return r.Op.Acquires() && (r.verdict == tally.Disagreed || tooLow)
}

// ValidUntil is the end of a lease whose keys were asked for at start.
func (c *Config) ValidUntil(start Time, ttl time.Duration) Time { return start.Add(ttl - c.Drift(ttl)) }

// Drift allows for a node's clock running fast during d. The 2 ms cover Redis keeping
// expiry times in whole milliseconds.
func (c *Config) Drift(d time.Duration) time.Duration {
	return time.Duration(float64(d)*c.DriftFactor) + 2*time.Millisecond
}

func (t *attempt) end(last *round, failure *Failure) (over bool) {
	t.phase, t.last, t.failure = resting, last, failure
	t.vote, t.founder = nil, nil
	return true
}

// fail ends the attempt, unless all that was missing may be the founding of a new fleet.
func (c *Core) fail(t *attempt, r *round) (over bool) {
	if r.verdict == tally.AlreadyDone {
		t.call.JobDone = true
		return t.end(r, nil)
	}
	failure := c.failure(r)
	if failure.Kind == TooSlow {
		failure.Took = c.now.Sub(t.began)
	}
	c.cutOff = c.cutOff || r.verdict == tally.NoQuorum
	c.refusedForGood = failure.Hopeless
	if r.verdict != tally.NoQuorum || t.founder != nil || !c.mayFound(r.ballots) {
		return t.end(r, failure)
	}
	t.phase, t.last = founding, r
	t.founder = &founder{purpose: forAttempt, cause: failure}
	c.startFounding(t.call, t.founder)
	return false
}

func (c *Core) advanceFoundingAttempt(t *attempt, r *round) (over bool) {
	f := t.founder
	switch c.advanceFounding(t.call, f, r) {
	case founded:
		c.startAttempt(t)
	case foundingFailed:
		f.cause.Obstacles = c.obstacles(f)
		return t.end(t.last, f.cause)
	}
	return false
}
