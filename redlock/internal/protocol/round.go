package protocol

import (
	"cmp"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// round is one request, put to the nodes at once, but for any spares (spares.go).
//
// It is not one moment. Each node runs the request at its own time, perhaps long after the
// round was decided, and the replies of different rounds arrive in any order.
type round struct {
	script.Request
	// purpose says what act does with the verdict, and for which call or lease.
	purpose purpose
	call    *Call
	lease   *Lease
	// value is set for a request that may store or delete one.
	value *value

	// start is when it began, and origin when its attempt did, if that was sooner.
	start, origin Time
	// end is when the keys that it asks for run out, less drift.
	end Time
	// reclaimBy is when the votes run out that a renewal's Reclaim rests on, and winsBefore
	// counts the renewals that its lease had won when it began.
	reclaimBy  Time
	winsBefore uint32
	// doneAfter makes a job's record count only if it lasts beyond that time.
	doneAfter Time
	// keyLife is how long the key that a release is for may last.
	keyLife time.Duration

	// sendBy is when the request is no longer worth sending.
	sendBy Time
	// deadline and arriveBy are for a request that must not take effect, or last, beyond them (deadlines.go).
	deadline, arriveBy Time
	// poll puts the request behind all others.
	poll bool
	// spares are the nodes that it has not been queued for so far (spares.go).
	spares nodeSet
	// sent counts the nodes whose queue the request has left.
	sent int

	rule tally.Rule
	// patience is how long the rule waits for every node. It becomes 0 when that time has passed.
	patience time.Duration
	timeout  timer
	// verdict is set once. From then on the ballots stay as they are.
	verdict tally.Verdict
	ballots []tally.Ballot
	inline  [5]tally.Ballot
	// sightings is parallel to ballots, if any node has sent one.
	sightings []*script.Sighting
}

// purpose is what a round is for.
type purpose uint8

const (
	forNothing purpose = iota
	forAttempt
	forGlance
	forAdmission
	forPermitGlance
	forRenewal
	forExtend
	forResume
	// forOutcome ends its call, with a failure unless it is won.
	forOutcome
	forInspect
	forForce
	forRepair
	forInit
)

// act is the one place where a decided round leads to the next step.
func (c *Core) act(r *round) {
	call := r.call
	r.call = nil // a queue may keep the round for long
	if call != nil && !call.underWay() {
		return
	}
	switch r.purpose {
	case forAttempt:
		a := workOf[acquisition](call)
		if c.advance(&a.attempt, r) {
			c.move(a, attemptOver)
		}
	case forGlance:
		c.glanced(workOf[acquisition](call), r)
	case forAdmission:
		c.admissionRound(workOf[admission](call), r)
	case forPermitGlance:
		c.glancedAtPlace(workOf[admission](call), r)
	case forRenewal:
		c.renewed(r)
	case forExtend:
		c.finish(call, c.renewed(r))
	case forResume:
		c.resumed(call, r)
	case forOutcome:
		c.finish(call, c.failureUnlessWon(r))
	case forInspect:
		c.inspected(call, r)
	case forForce:
		c.advanceForce(call, r)
	case forRepair:
		c.advanceRepair(call, r)
	case forInit:
		c.advanceInit(call, r)
	}
}

func (c *Core) newRound(request script.Request, rule tally.Rule) *round {
	r := &round{Request: request, rule: rule, start: c.now, origin: c.now, sendBy: c.now.Add(c.NodeTimeout)}
	if c.Nodes <= len(r.inline) {
		r.ballots = r.inline[:c.Nodes]
	} else {
		r.ballots = make([]tally.Ballot, c.Nodes)
	}
	for i, n := range c.nodes {
		r.ballots[i].Suspect = n.pace.Failure() != nil
	}
	return r
}

// bePatient lets r's rule wait for every node, but only for so long.
func (c *Core) bePatient(r *round, patience time.Duration) { r.patience = min(patience, c.NodeTimeout) }

// ask sends r for a call, and returns. When r is decided, which is after the node timeout at
// the latest, act takes over, unless the call was stopped first.
func (c *Core) ask(call *Call, r *round, why purpose) {
	r.call, r.purpose = call, why
	call.round = r
	wait := cmp.Or(r.patience, c.NodeTimeout)
	if r.spares != 0 {
		wait = c.stallTime(r)
	}
	c.timers.Set(&r.timeout, c.now.Add(wait), roundTimeout{r})
	c.enqueue(r)
}

// enqueue leaves r for the driver, which collects it with Take and brings each node's reply
// to Deliver (batch.go). From there it goes to cast and decide, below.
func (c *Core) enqueue(r *round) {
	for _, n := range c.nodes {
		if !r.spares.has(n.index) && r.ballots[n.index].Answer == tally.Pending {
			c.enqueueFor(n, r)
		}
	}
}

// sendAndForget is for a request whose outcome matters to nobody.
func (c *Core) sendAndForget(r *round) {
	c.abandon(r)
	c.enqueue(r)
}

func (c *Core) abandon(r *round) {
	r.verdict, r.call = tally.NoQuorum, nil
	c.timers.Stop(&r.timeout)
}

func (c *Core) onTimeout(r *round) {
	end := r.start.Add(c.NodeTimeout)
	if c.now >= end {
		c.failSilentNodes(r)
		return
	}
	r.patience = 0
	c.timers.Set(&r.timeout, end, roundTimeout{r})
	c.askSpares(r)
	c.decide(r)
}

// failSilentNodes fails those that have not answered, which decides any round.
func (c *Core) failSilentNodes(r *round) {
	if r.verdict != tally.Undecided {
		return
	}
	for i, n := range c.nodes {
		if r.ballots[i].Answer == tally.Pending {
			r.ballots[i] = tally.Ballot{Answer: script.Failed, Silent: true, Server: uint8(i), Failure: n.pace.Failure()}
		}
	}
	c.decide(r)
}

// castFailure is cast for a node that gave no reply.
func (c *Core) castFailure(r *round, n *node, failure *script.Failure) {
	if c.insistsOn(r, n, failure) {
		c.enqueueFor(n, r)
		return
	}
	c.cast(r, n.index, script.Reply{Answer: script.Failed, Failure: failure}, nil)
}

// cast takes node i's reply. at is nil if the node did not look at its marker.
func (c *Core) cast(r *round, i int, reply script.Reply, at *source) {
	if r.verdict == tally.Won && r.lease != nil && r.lease.State == Holding {
		c.takeLateVote(r, i, c.weigh(r, i, reply, at))
	}
	if r.verdict != tally.Undecided || r.ballots[i].Answer != tally.Pending {
		return
	}
	if c.recordIsTooOld(r, reply) {
		reply = script.Reply{Answer: script.Yes}
	}
	r.ballots[i] = c.weigh(r, i, reply, at)
	if reply.Sighting != nil {
		if r.sightings == nil {
			r.sightings = make([]*script.Sighting, c.Nodes)
		}
		r.sightings[i] = reply.Sighting
	}
	c.decide(r)
	if r.needsSpares(&r.ballots[i]) {
		c.askSpares(r)
	}
}

// sighting is what node i said that it stores, or nil.
func (r *round) sighting(i int) *script.Sighting {
	if r.sightings == nil {
		return nil
	}
	return r.sightings[i]
}

func (c *Core) decide(r *round) {
	switch r.purpose {
	case forResume:
		r.verdict = c.judgeResume(r)
	case forInspect:
		r.verdict = judgeInspection(r)
	default:
		r.verdict = tally.Decide(r.rule, r.ballots, r.patience > 0)
	}
	if r.verdict != tally.Undecided {
		c.timers.Stop(&r.timeout)
		c.act(r)
	}
}

// validUntil is the end of what a won round promises.
func (r *round) validUntil() Time {
	until := r.end
	for i := range r.ballots {
		if r.ballots[i].Grants() {
			until = min(until, r.ballots[i].GoodUntil)
		}
	}
	return until
}
