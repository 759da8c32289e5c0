package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Run once.
//
// A job that has succeeded leaves a record on the nodes, and one record anywhere stops the
// next caller, who copies it to the nodes that lack it.

// isJob reports a call of Once or of Every.
func (o *LeaseOptions) isJob() bool { return o.Once || o.Period > 0 }

// jobPatience is how long a job waits for a silent node, which may have the only record.
// It waits twice, and its votes must outlast that.
func (c *Core) jobPatience(t *attempt) time.Duration { return c.voteLife(t.TTL) / 3 }

func (c *Core) findRound(t *attempt, rule tally.Rule) *round {
	r := c.newRound(script.Request{Op: script.Find, Key: t.key}, rule)
	c.bePatient(r, c.jobPatience(t))
	if t.Period > 0 {
		// A run's record lasts a period from its call, and stops the calls of the next half period.
		r.doneAfter = t.call.Began.Add(t.Period / 2)
	}
	return r
}

// secondLook follows a won vote. The grants came at different moments: one node may have granted
// before the last runner recorded there, and another after that runner's key ran out. Only now is
// it certain that its lease is over.
func (c *Core) secondLook(t *attempt) *round { return c.findRound(t, tally.SecondLook) }

// insistsOn reports a second look that asks a failing node again, since that may have the only
// record. A node that has been away for longer than the look would wait is not waited for.
func (c *Core) insistsOn(r *round, n *node, failure *script.Failure) bool {
	open := r.rule == tally.SecondLook && r.verdict == tally.Undecided && r.ballots[n.index].Answer == tally.Pending
	longAway := n.pace.Failure() != nil && c.now.Sub(n.pace.FailingSince()) >= r.patience
	return open && r.patience > 0 && !failure.Incurable && !longAway
}

// recordIsTooOld reports the record of a run of Every that lies more than half a period back.
func (c *Core) recordIsTooOld(r *round, reply script.Reply) bool {
	if reply.Answer != script.Done {
		return false
	}
	left := reply.Sighting.DoneAtMost
	return left >= 0 && c.now.Add(left) < r.doneAfter
}

// Record is [Core.Release] for a job that has succeeded. It stores that for keep, also if
// the lease was lost or released. It does nothing for one that was handed over.
// For a job of Every, keep runs from its call.
func (c *Core) Record(now Now, call *Call, s *Lease, keep time.Duration) {
	call.firm = true
	c.begin(now, call)
	c.giveBack(s, Released)
	if s.State == HandedOver {
		c.finish(call, nil)
		return
	}
	r := c.releaseRound(s.value, script.Record, s.ticket, s.TTL)
	r.deadline = c.now.Add(keep)
	if s.periodic {
		r.deadline = s.askedAt.Add(keep)
	}
	c.deliverRelease(call, r)
}

// carryCopy makes a release also store the longest-lived record that the round found saw.
func carryCopy(release, found *round) {
	var left time.Duration
	for _, s := range found.sightings {
		if s != nil {
			left = max(left, s.DoneLeft)
		}
	}
	release.Op = script.Copy
	release.deadline, release.arriveBy = found.start.Add(left), found.start.Add(script.CopyWindow)
}

// repair is a call of Repair. It has two rounds: a look, and a copy.
type repair struct{ lacking nodeSet }

// Repair copies the record of the job under key to the nodes that lack it, and counts them.
// It fails unless every node answers, after copying what it can.
func (c *Core) Repair(now Now, call *Call, key string) {
	if c.begin(now, call) {
		call.work = &repair{}
		c.ask(call, c.lookRound(key, tally.All), forRepair)
	}
}

func (c *Core) advanceRepair(call *Call, r *round) {
	p := workOf[repair](call)
	if r.Op == script.Copy {
		for i := range r.ballots {
			if p.lacking.has(i) && r.ballots[i].Answer == script.Yes {
				call.Count++
			}
		}
		c.finish(call, c.failureUnlessWon(r))
		return
	}
	found := false
	for i, s := range r.sightings {
		if s != nil && s.DoneLeft > 0 {
			found = true
		} else if s != nil && !s.Done {
			p.lacking |= only(i)
		}
	}
	if !found || p.lacking == 0 {
		c.finish(call, c.failureUnlessWon(r))
		return
	}
	spread := c.releaseRound(c.newValue(r.Key, ""), script.Release, 0, 0)
	spread.rule = tally.All
	carryCopy(spread, r)
	c.ask(call, spread, forRepair)
}

// Forget deletes the record of the job under key. It fails unless every node answers.
func (c *Core) Forget(now Now, call *Call, key string) {
	if !c.begin(now, call) {
		return
	}
	r := c.newRound(script.Request{Op: script.Forget, Key: key}, tally.All)
	r.deadline = r.sendBy
	c.ask(call, r, forOutcome)
}
