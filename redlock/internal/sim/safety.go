package sim

import (
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// name is the history of one lock.
type name struct {
	// holders are in the order in which they got their leases.
	holders []*job
	// revoked has the digests that a node was told to force open.
	revoked     []string
	forgottenAt moment
	successes   []*job
	// forces and forgets are the operators' calls that succeeded.
	forces, forgets []span
}

type span struct{ began, ended moment }

// claim is what a job was told of its lease, and what the nodes did for it.
type claim struct {
	lease *protocol.Lease
	value string
	// start is that of the attempt that won, and wonAt is when it last heard of a won round.
	start, heldSince, wonAt moment
	// validUntil is the last one that it was told. promised is that, or when it let go if earlier.
	validUntil, promised moment
	// endedAt is never while the lease is held.
	endedAt moment
	grants  []grant
	resumes int
	joins   []join
	// renewals has the time at which each was first sent.
	renewals map[*script.Request]moment
	// aloneAt is when a caller of all permits last had drained them, and lifted is its gate's value then.
	lifted  string
	aloneAt moment
	// firstValidUntil is that of the acquire.
	firstValidUntil moment
	// end is that of its handle, and changesAtHandOver has node.changes of each node at that time.
	end               moment
	changesAtHandOver []int
}

// grant is a node that took a value, or had it when it was asked to renew it.
type grant struct {
	value      string
	node       int
	run, stamp string
	at         moment
	// acquires is set unless it was a renewal or a resume.
	acquires bool
	// goodUntil is a rejoin delay after its locker had last confirmed the server.
	goodUntil moment
}

// observe checks an event of a core.
func (w *world) observe(e *protocol.Event) {
	if e.Kind == protocol.EventAcquired {
		from, _ := e.Call.Tag.(*caller)
		e.Lease.Tag = from.job.partFor(e.Lease.Key())
	}
	j, _ := e.Lease.Tag.(*job)
	c := j.locker.client
	switch e.Kind {
	case protocol.EventAcquired:
		w.result.Acquisitions++
		j.lease, j.start, j.heldSince, j.endedAt = e.Lease, c.when(e.Start), w.now, never
		if j.isComposite() {
			j.start = j.began
		}
		w.confirm(j, e)
		w.checkGate(j)
		j.firstValidUntil = j.validUntil
		w.checkSuccession(j)
		w.checkRerun(j)
		w.checkLooked(j)
		w.names[j.Name].holders = append(w.names[j.Name].holders, j)
		w.checkInvariants()
	case protocol.EventRenewed:
		w.confirm(j, e)
		w.checkForced(j, c.when(e.Start))
		w.checkInvariants()
	case protocol.EventLost:
		w.tell("%s loses its lease", j)
		w.checkLoss(j)
		w.stopHolding(j)
	case protocol.EventReleased:
		w.stopHolding(j)
	}
}

func (w *world) stopHolding(j *job) { j.endedAt = min(j.endedAt, w.now) }

// confirm checks a won round.
func (w *world) confirm(j *job, e *protocol.Event) {
	c := j.locker.client
	if e.Kind == protocol.EventRenewed || !j.isComposite() {
		j.wonAt = w.now
	}
	j.validUntil = max(j.validUntil, c.when(e.ValidUntil))
	j.promised = j.validUntil
	w.tell("%s holds %s until %s, with token %d", j, keys[j.Name], millis(j.validUntil), j.lease.Token)
	if j.validUntil <= w.now {
		w.violate(Exclusion, "%s gets a lease that ended at %s", j, millis(j.validUntil))
	}
	for _, other := range w.names[j.Name].holders {
		if other != j && other.promised > w.now && !w.excused(other) && !w.excused(j) && !w.strays(j, other) {
			w.violate(Exclusion, "%s holds %s, which %s was promised until %s", j, keys[j.Name], other, millis(other.promised))
		}
	}
	w.checkAlone(j)
	w.checkReach(j, c.when(e.Start), c.when(e.ValidUntil))
	if votes := j.votesBetween(c.when(e.Start), c.when(e.ValidUntil)); votes < w.majority() {
		w.violate(Votes, "%s won a round in which only %d of %d confirmed servers had its value", j, votes, len(w.nodes))
	}
}

// votesBetween counts the servers that voted since start, and can be relied on until end.
func (j *job) votesBetween(start, end moment) int {
	nodes, runs := map[int]bool{}, map[string]bool{}
	for _, g := range j.grants {
		if g.value == j.value && g.at >= start && g.goodUntil >= end {
			nodes[g.node], runs[g.run] = true, true
		}
	}
	return min(len(nodes), len(runs))
}

// checkSuccession compares a new lease with those before it.
func (w *world) checkSuccession(j *job) {
	if w.excused(j) {
		return
	}
	if j.sender != nil {
		w.checkResume(j)
		return
	}
	w.checkMarks(j)
	for _, earlier := range w.names[j.Name].holders {
		clocksMatter := w.changedAt >= earlier.origin().start || w.hadOldMaster
		if earlier.lease.Token >= j.lease.Token && !w.excused(earlier) && (!clocksMatter || w.clocksOrderTokens()) {
			w.violate(Tokens, "%s has token %d, after %s had %d", j, j.lease.Token, earlier, earlier.lease.Token)
		}
	}
}

// clocksOrderTokens reports clocks that are close enough to stand in for token marks that were lost.
// An old master issues tokens for up to half of its successor's quarantine, which leaves less room.
func (w *world) clocksOrderTokens() bool {
	room := w.config.RejoinDelay / 2
	return w.skew() <= room && (!w.hadOldMaster || w.wallSkew() <= room) && !w.besideStray()
}

func (w *world) noteOperation(step Step, began moment) {
	history := &w.names[step.Name]
	switch step.Do {
	case ForceRelease:
		history.forces = append(history.forces, span{began, w.now})
	case Forget:
		history.forgets = append(history.forgets, span{began, w.now})
	}
}

// checkForced fails if j wins a renewal that began after it was forced open, and no node has lost the force.
func (w *world) checkForced(j *job, start moment) {
	for _, force := range w.names[j.Name].forces {
		if j.heldSince < force.began && force.ended < start && w.changedAt < force.began && !w.hadOldMaster {
			w.violate(Votes, "%s renews a lease that was forced open at %s", j, millis(force.ended))
		}
	}
}

// origin is the job that got the token.
func (j *job) origin() *job {
	for j.sender != nil {
		j = j.sender
	}
	return j
}

func (w *world) checkResume(j *job) {
	if w.setBack || w.besideStray() {
		return
	}
	holders := w.names[j.Name].holders
	for i := len(holders) - 1; holders[i] != j.sender; i-- {
		if !w.excused(holders[i]) {
			w.violate(HandOver, "%s resumes the handle of %s, after %s has held the lock", j, j.sender, holders[i])
		}
	}
	if w.now > j.sender.end {
		w.violate(HandOver, "%s resumes the handle of %s, which ended at %s", j, j.sender, millis(j.sender.end))
	}
	if j.lease.Token != j.sender.lease.Token {
		w.violate(HandOver, "%s resumes with token %d, and %s had %d", j, j.lease.Token, j.sender, j.sender.lease.Token)
	}
}
