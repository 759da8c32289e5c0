package protocol

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Permits.
//
// Each permit is a plain lock, so at most n are held. Counting holders on each node would not
// do: with two permits on three nodes, three clients can each see a majority with room.
//
// The plain lock on the name is the gate. Callers stand in its line, and only its holder asks
// for permits. A permit counts only if its taker still has the gate afterwards. So once a caller
// has the gate, and has then had each permit once, nobody else is inside.
//
//	atGate ──> taking <──> counting <──> awaitingPermit
//	             ├── one permit ─────────────────────────> refreshingGate ──> a lease
//	             └── all ──> raising ──> lookingAgain ──────┘
//
// A caller that loses the gate on the way starts again. permitwait.go has the two kinds of waiting.

// Share is how much of a name a caller asks for.
type Share struct {
	// Stem is what the keys of the name's permits start with. Their numbers follow.
	Stem    string
	Permits int
	// All asks for every permit, and not for one.
	All bool
}

type admissionStage uint8

const (
	atGate admissionStage = iota
	// taking asks for one permit, or for the next few of all.
	taking
	// counting asks which permits are held.
	counting
	awaitingPermit
	// raising lifts the gate's token above those of all permits.
	raising
	// lookingAgain looks for the record of a job that may have ended while the permits drained.
	lookingAgain
	refreshingGate
)

// An admission is one call of AcquirePermits.
type admission struct {
	composite
	Share
	key   string
	stage admissionStage
	// gate is set from the end of atGate on, and permit once a caller of one has it.
	gate, permit *Lease
	// drained counts the permits that a caller of all has had, and highest is their highest token.
	drained int
	highest int64
	// misses counts the permits that looked free, and were not, since it last waited.
	misses int
	// reason is why it has not got in so far.
	reason *Failure
	permitWait
}

const (
	// drainStep bounds the permits that a caller of all asks for at once.
	drainStep = 128
	maxMisses = 3
)

// AcquirePermits takes a share of the name under key. The call ends with one of Leases, with
// JobDone or with a Failure.
func (c *Core) AcquirePermits(now Now, call *Call, key string, share Share, options LeaseOptions) {
	if !c.beginAcquiring(now, call, 1) {
		return
	}
	d := &admission{composite: composite{LeaseOptions: options, call: call}, Share: share, key: key}
	call.work = d
	if d.LimitsWait && d.Waits() {
		c.timers.Set(&d.limit, c.now.Add(d.MaxWait), admissionLimit{d})
	}
	c.goToGate(d)
}

func (c *Core) goToGate(d *admission) {
	d.stage, d.drained, d.misses = atGate, 0, 0
	options := c.waitLeft(&d.composite)
	options.Once = d.Once
	if !d.All {
		// Callers that come together meet at the gate, and must not be refused while permits are
		// free. So each waits there, however short its own wait, until peek says that it is no use.
		options.LimitsWait = false
		options.Owner = d.Owner[:min(len(d.Owner), script.MaxOwner-len(script.Passing))] + script.Passing
		c.planPeek(d)
	}
	c.acquire(c.newPart(&d.composite), d.key, options)
}

// admissionNews follows the end of a part's call, a refusal at the gate, or the loss of a part.
func (c *Core) admissionNews(d *admission) {
	switch {
	case d.gate != nil && d.gate.State != Holding:
		c.startOver(d, slipped(d.gate))
	case d.call.openParts > 0:
		c.refusedAtGate(d)
	case d.stage == atGate:
		c.passGate(d)
	case d.stage == taking && d.All:
		c.tookSome(d)
	case d.stage == taking:
		c.tookOne(d)
	case d.stage == refreshingGate:
		c.admit(d)
	}
}

func (c *Core) passGate(d *admission) {
	c.stopPeeking(d)
	entry := d.asked[0]
	d.asked, d.gate = nil, entry.Lease
	switch {
	case d.gate == nil:
		d.call.JobDone, d.call.Stop = entry.JobDone, entry.Stop
		c.clearAdmission(d)
		c.finish(d.call, entry.Failure)
	case d.All:
		c.drainMore(d)
	default:
		c.take(d, c.randomIndex(d.Permits), 1) // a guess mostly saves the census
	}
}

// take asks for so many permits, from the first on.
func (c *Core) take(d *admission, first, count int) {
	d.stage = taking
	options := d.oneTry()
	// A permit's token lies above the gate's, and so above that of the last holder of all.
	options.permits, options.tokenAbove, options.noRetry = d.Permits, d.gate.Token, true
	for number := first; number < first+count; number++ {
		c.acquire(c.newPart(&d.composite), d.Stem+strconv.Itoa(number), options)
	}
}

func (c *Core) tookOne(d *admission) {
	if d.asked[0].Lease == nil {
		c.missed(d, c.dropAsked(&d.composite))
		return
	}
	d.permit, d.asked = d.asked[0].Lease, nil
	c.refreshGate(d)
}

// tookSome gives the permits back at once. Having had each is enough, as nobody can pass the gate.
func (c *Core) tookSome(d *admission) {
	for _, part := range d.asked {
		if part.Lease == nil {
			break
		}
		d.drained++
		d.highest = max(d.highest, part.Lease.Token)
	}
	switch failure := c.dropAsked(&d.composite); {
	case failure != nil:
		c.missed(d, failure)
	case d.drained < d.Permits:
		c.drainMore(d)
	default:
		c.raise(d, d.highest+1)
	}
}

func (c *Core) drainMore(d *admission) { c.take(d, d.drained, min(drainStep, d.Permits-d.drained)) }

func (c *Core) missed(d *admission, failure *Failure) {
	d.misses++
	if failure.Kind == Held && d.misses < maxMisses {
		c.emitRefusal(d.call, d.key, c.now, failure)
		c.count(d)
		return
	}
	c.awaitPermit(d, failure, pollTick)
}

func (c *Core) count(d *admission) {
	c.timers.Stop(&d.pause)
	d.stage, d.missedTurn = counting, false
	request := script.Request{Op: script.Count, Key: d.Stem, Permits: d.Permits, All: d.All}
	if !c.outOfPatience(&d.composite) {
		request.Ticket = c.takePlace(d)
	}
	c.ask(d.call, c.newRound(request, tally.Reach), forAdmission)
}

// admissionRound follows a round that the admission asked for itself.
func (c *Core) admissionRound(d *admission, r *round) {
	switch {
	case d.stage == atGate:
		c.peeked(d, r)
	case d.stage == counting && r.verdict == tally.Won:
		c.counted(d, r)
	case d.stage == counting:
		c.awaitPermit(d, c.failure(r), pollTick)
	case r.verdict == tally.Disagreed:
		c.raise(d, c.nextProposal(r))
	case r.verdict == tally.AlreadyDone:
		d.call.JobDone = true
		c.clearAdmission(d)
		c.finish(d.call, nil)
	case r.verdict != tally.Won:
		c.startOver(d, c.failure(r))
	case d.stage == raising:
		c.raised(d, tally.AgreedToken(r.ballots))
	default:
		c.refreshGate(d)
	}
}

// counted asks for what looks free. A census is only a hint: the permit's own vote decides.
func (c *Core) counted(d *admission, r *round) {
	heldOn, soonest := make([]int, script.MaxPermits), refreshEvery
	for _, s := range r.sightings {
		if s == nil {
			continue
		}
		soonest = min(soonest, s.Census.Left)
		for _, permit := range s.Census.Held {
			heldOn[permit.Number]++
		}
	}
	heldOn = heldOn[:d.Permits]
	spare := tally.Count(r.ballots).Spare
	switch {
	case d.All && slices.Max(heldOn[d.drained:]) <= spare:
		c.drainMore(d)
	case !d.All && slices.Min(heldOn) <= spare:
		c.take(d, c.leastHeld(heldOn), 1)
	default:
		c.awaitPermit(d, c.noPermit(r), soonest)
	}
}

// leastHeld picks at random among the permits that the fewest nodes have.
func (c *Core) leastHeld(heldOn []int) int {
	least, from := slices.Min(heldOn), c.randomIndex(len(heldOn))
	if i := slices.Index(heldOn[from:], least); i >= 0 {
		return from + i
	}
	return slices.Index(heldOn, least)
}

func (c *Core) noPermit(census *round) *Failure {
	f := &Failure{Kind: NoPermit, Votes: c.votes(census)}
	for i := range f.Votes {
		if f.Votes[i].Outcome == Granted {
			f.Votes[i].Outcome = Denied
		}
	}
	return f
}

func (c *Core) raise(d *admission, proposal int64) {
	d.stage = raising
	r := c.newRound(d.gate.value.request(script.Lift), tally.Acquire)
	r.value, r.TTL, r.Proposal = d.gate.value, d.TTL, proposal
	c.ask(d.call, r, forAdmission)
}

func (c *Core) raised(d *admission, token int64) {
	d.gate.Token = token
	if !d.Once {
		c.refreshGate(d)
		return
	}
	d.stage = lookingAgain
	c.ask(d.call, c.secondLook(&attempt{LeaseOptions: d.LeaseOptions, call: d.call, key: d.key}), forAdmission)
}

func (c *Core) refreshGate(d *admission) {
	d.stage = refreshingGate
	c.refresh(&d.composite, d.gate)
	c.notify(d.call)
}

// admit is the last check of the gate, on which the safety of permits rests.
func (c *Core) admit(d *admission) {
	lease := cmp.Or(d.permit, d.gate)
	for _, s := range []*Lease{d.gate, lease} {
		if !c.holding(s) {
			c.startOver(d, slipped(s))
			return
		}
	}
	c.handOut(&d.composite, lease)
	if d.All {
		d.gate = nil
	}
	d.permit = nil
	c.clearAdmission(d)
	c.finish(d.call, nil)
}

// startOver goes to the end of the gate's line.
func (c *Core) startOver(d *admission, reason *Failure) {
	d.reason = reason
	if reason.Hopeless || c.outOfPatience(&d.composite) {
		c.refuse(d)
		return
	}
	c.dropParts(d)
	c.goToGate(d)
}

func (c *Core) refuse(d *admission) {
	c.clearAdmission(d)
	c.giveUp(&d.composite, d.reason)
}

// clearAdmission gives back all that a call still has when it ends.
func (c *Core) clearAdmission(d *admission) {
	c.timers.Stop(&d.limit)
	c.dropParts(d)
}

func (c *Core) dropParts(d *admission) {
	c.stopPeeking(d)
	c.leavePlace(d)
	if reason := c.dropAsked(&d.composite); d.stage == atGate || d.reason == nil {
		d.reason = cmp.Or(reason, d.reason)
	}
	c.drop(d.permit)
	c.drop(d.gate)
	d.gate, d.permit = nil, nil
}
