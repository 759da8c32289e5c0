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

func (c *Core) findRound(a *acquisition, patient tally.Rule) *round {
	r := c.newRound(script.Request{Op: script.Find, Key: a.key}, a.TTL, tally.Reach)
	c.hearAll(r, patient, a.TTL/3)
	if a.Period > 0 {
		// A run's record lasts a period from its call, and stops the calls of the next half period.
		r.doneAfter = a.call.Began.Add(a.Period / 2)
	}
	return r
}

// lookForRecord makes the first round look for the record, and a won vote look again. The grants
// came at different moments: one node may have granted before the last runner recorded there,
// and another after that runner's key ran out. Only now is it certain that its lease is over.
func (c *Core) lookForRecord(a *acquisition, first *round, then func(*round)) func(*round) {
	if a.Once {
		first.Op = script.Once
		c.hearAll(first, tally.AcquireJob, a.TTL/3)
	}
	return func(vote *round) {
		if vote.verdict != tally.Won {
			then(vote)
			return
		}
		look := c.findRound(a, tally.SecondLook)
		look.insists = true
		c.ask(a.call, look, func() {
			if look.verdict == tally.Won {
				then(vote)
			} else {
				then(look)
			}
		})
	}
}

// Record is [Core.Release] for a job that has succeeded. It stores that for keep, also if
// the lease was lost or released. It does nothing for one that was handed over.
// For a job of Every, keep runs from its call.
func (c *Core) Record(now Now, call *Call, s *Lease, keep time.Duration) {
	call.firm = true
	c.begin(now, call)
	if c.giveBack(s, Released); s.State == HandedOver {
		c.finish(call, nil)
		return
	}
	r := c.releaseRound(s.value, script.Record, s.ticket, s.TTL)
	r.deadline = c.now.Add(keep)
	if s.Period > 0 {
		r.deadline = s.called.Add(keep)
	}
	c.deliverRelease(call, r)
}

// copyRecord makes a release also store the longest-lived record that the round found saw.
func (c *Core) copyRecord(release, found *round) *round {
	var left time.Duration
	for _, s := range found.sightings {
		if s != nil {
			left = max(left, s.DoneLeft)
		}
	}
	release.Op, release.deadline, release.arriveBy = script.Copy, found.start.Add(left), found.start.Add(script.CopyWindow)
	return release
}

// Repair copies the record of the job under key to the nodes that lack it, and counts them.
// It fails unless every node answers, after copying what it can.
func (c *Core) Repair(now Now, call *Call, key string) {
	if !c.begin(now, call) {
		return
	}
	c.look(call, key, func(found *round) {
		var have, lack nodeSet
		for i, s := range found.sightings {
			if s != nil && s.DoneLeft > 0 {
				have |= only(i)
			} else if s != nil && !s.Done {
				lack |= only(i)
			}
		}
		if have == 0 || lack == 0 {
			c.finish(call, c.failureUnlessWon(found))
			return
		}
		r := c.copyRecord(c.releaseRound(c.newValue(key, ""), script.Release, 0, 0), found)
		r.rule = tally.All
		c.ask(call, r, func() {
			for i := range r.ballots {
				if lack.has(i) && r.ballots[i].Answer == script.Yes {
					call.Count++
				}
			}
			c.finish(call, c.failureUnlessWon(r))
		})
	})
}

// Forget deletes the record of the job under key. It fails unless every node answers.
func (c *Core) Forget(now Now, call *Call, key string) {
	if !c.begin(now, call) {
		return
	}
	r := c.newRound(script.Request{Op: script.Forget, Key: key}, 0, tally.All)
	r.deadline = r.sendBy
	c.ask(call, r, func() { c.finish(call, c.failureUnlessWon(r)) })
}
