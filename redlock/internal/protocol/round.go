package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// round is one request, put to every node at once.
//
// It is not one moment. Each node runs the request at its own time, perhaps long after the
// round was decided, and the ballots of different rounds arrive in any order.
type round struct {
	script.Request
	// value is set for a request that may store or delete one.
	value *value
	// leaseTTL is that of the lease that the round is for, or 0 for an operator's request.
	leaseTTL time.Duration
	// start is when it began, and origin when its attempt did, if that was sooner.
	start, origin Time
	// end is when the keys that it asks for run out, less drift.
	end Time
	// reclaimBy is when the votes run out that a renewal's Reclaim rests on.
	reclaimBy Time
	// lease is set once the round has been won for it, and gets the votes that come later.
	lease *Lease
	// doneAfter makes a record count only if it lasts beyond that time.
	doneAfter Time
	// sendBy is when the request is no longer worth sending.
	sendBy Time
	// deadline is for a request that must not take effect, or last, beyond it (nodeclock.go).
	deadline, arriveBy Time
	// poll puts the request behind all others.
	poll bool
	// sent counts the nodes whose queue the request has left.
	sent int

	rule tally.Rule
	// judge, if set, stands in for the rule.
	judge func([]tally.Ballot) tally.Verdict
	// patient is set until patience has passed.
	patient  bool
	patience time.Duration
	// insists has a node that fails asked again, while patience lasts.
	insists bool
	timeout timer
	// then runs once, when the round is decided. From that moment the ballots stay as they are.
	then    func()
	verdict tally.Verdict
	ballots []tally.Ballot
	inline  [5]tally.Ballot
	// sightings is parallel to ballots, for an inspect.
	sightings []*script.Sighting
}

func (c *Core) newRound(request script.Request, leaseTTL time.Duration, rule tally.Rule) *round {
	r := &round{Request: request, leaseTTL: leaseTTL, rule: rule, start: c.now, origin: c.now, sendBy: c.now.Add(c.NodeTimeout)}
	if r.ballots = r.inline[:]; c.Nodes > len(r.inline) {
		r.ballots = make([]tally.Ballot, c.Nodes)
	}
	r.ballots = r.ballots[:c.Nodes]
	for i, n := range c.nodes {
		r.ballots[i].Suspect = n.pace.Failure() != nil
	}
	return r
}

// ask sends r for a call, and runs then when r is decided: at the node timeout at the latest,
// and never if the call is stopped first.
func (c *Core) ask(call *Call, r *round, then func()) {
	call.round, r.then = r, then
	wait := c.NodeTimeout
	if r.patient {
		wait = min(wait, r.patience)
	}
	c.timers.Set(&r.timeout, c.now.Add(wait), roundTimeout{r})
	c.enqueue(r)
}

// enqueue leaves r for the driver, which collects it with Take and brings each node's reply
// to Deliver (batch.go). From there it goes to record and decide, below.
func (c *Core) enqueue(r *round) {
	for _, n := range c.nodes {
		c.enqueueFor(n, r)
	}
}

// sendAndForget is for a request whose outcome matters to nobody.
func (c *Core) sendAndForget(r *round) {
	c.abandon(r)
	c.enqueue(r)
}

func (c *Core) abandon(r *round) {
	r.verdict, r.then = tally.NoQuorum, nil
	c.timers.Stop(&r.timeout)
}

// hearAll makes r wait for every node, as patient does, but only for so long.
func (c *Core) hearAll(r *round, rule tally.Rule, patience time.Duration) {
	r.patient, r.rule, r.patience = true, rule, min(patience, c.NodeTimeout)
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

func (c *Core) onTimeout(r *round) {
	if end := r.start.Add(c.NodeTimeout); c.now < end {
		r.patient, r.insists = false, false
		c.timers.Set(&r.timeout, end, roundTimeout{r})
		c.decide(r)
		return
	}
	c.failSilentNodes(r)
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

// record takes node i's reply. at is nil if the node did not look at its marker.
func (c *Core) record(r *round, i int, from script.Reply, at *source) {
	n := c.nodes[i]
	if r.lease != nil && r.lease.State == Holding {
		late := c.weigh(r, i, from, at)
		c.takeVote(r.lease, r, i, &late)
	}
	if r.verdict != tally.Undecided || r.ballots[i].Answer != tally.Pending {
		return
	}
	if r.insists && at == nil && !from.Failure.Incurable && n.pace.Failure() != nil && c.now.Sub(n.pace.FailingSince()) < r.patience {
		c.enqueueFor(n, r)
		return
	}
	if from.Answer == script.Done && from.Sighting.DoneAtMost >= 0 && c.now.Add(from.Sighting.DoneAtMost) < r.doneAfter {
		from = script.Reply{Answer: script.Yes}
	}
	r.ballots[i] = c.weigh(r, i, from, at)
	if from.Sighting != nil {
		if r.sightings == nil {
			r.sightings = make([]*script.Sighting, c.Nodes)
		}
		r.sightings[i] = from.Sighting
	}
	c.decide(r)
}

func (c *Core) decide(r *round) {
	if r.judge != nil {
		r.verdict = r.judge(r.ballots)
	} else {
		r.verdict = tally.Decide(r.rule, r.ballots, r.patient)
	}
	if r.verdict == tally.Undecided {
		return
	}
	c.timers.Stop(&r.timeout)
	if then := r.then; then != nil {
		r.then = nil // a queue may keep the round for long
		then()
	}
}
