package protocol

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/handle"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Hand-over.
//
// The sender leaves its keys, and the receiver swaps in a value of its own, which makes a
// second delivery of the handle fail. Finding the sender's value is not enough: a late
// request of the sender can put it back after another holder has come and gone. So the
// swap has to be won before the sender's End, which the handle carries as a deadline on the
// clock of each node that keeps the sender's key until then.
//
// While the sender's votes are good, nobody else can have held the lock, and any quorum will
// do. After that a node may have forgotten the key, come out of quarantine and served somebody
// else. Then only the nodes that the handle names count, and only with the marker that it names.

// HandOver ends the lease but leaves its keys. It reports false if the lease was already
// over. The caller fills in the handle's name.
func (c *Core) HandOver(now Now, s *Lease) (handle.Handle, bool) {
	c.at(now)
	if !c.holding(s) {
		return handle.Handle{}, false
	}
	h := handle.Handle{Token: s.Token, TTL: s.TTL, Value: s.value.text}
	for _, n := range c.nodes {
		if k := &n.clock; s.keepers.has(n.index) && k.Stamp().ID == n.stamp.ID && len(h.Deadlines) < handle.MaxDeadlines {
			h.Deadlines = append(h.Deadlines, handle.Deadline{Stamp: handle.StampSum(k.Stamp()), At: k.AtLeast(s.End)})
		}
	}
	if h.Deadlines == nil {
		h.Deadlines = []handle.Deadline{{}} // every node has forgotten the lease, so the handle works nowhere
	}
	c.giveBack(s, HandedOver)
	if s.ticket != 0 { // no release will take it out of the line
		c.sendAndForget(c.releaseRound(c.newValue(s.value.key, ""), script.Release, s.ticket, 0))
	}
	return h, true
}

// resumption is a call of Resume. It has one round.
type resumption struct {
	handle  handle.Handle
	options LeaseOptions
}

// Resume continues the lease on key that h stands for. It does not wait.
func (c *Core) Resume(now Now, call *Call, key string, h handle.Handle, options LeaseOptions) {
	if !c.beginAcquiring(now, call, 1) {
		return
	}
	v := c.newValue(key, options.Owner)
	v.askedAgain = allNodes // a won resume goes on to every node, and the release must follow
	r := c.newRound(v.request(script.Resume), tally.Holding)
	r.TTL, r.Token, r.Sender = options.TTL, h.Token, &script.Sender{Value: h.Value, Revocation: c.revocation(h)}
	r.value, r.end = v, c.ValidUntil(c.now, options.TTL)
	call.work = &resumption{h, options}
	c.ask(call, r, forResume)
}

// judgeResume is the round's rule, applied to the answers that the handle lets count.
func (c *Core) judgeResume(r *round) tally.Verdict {
	h := workOf[resumption](r.call).handle
	named := slices.Clone(r.ballots)
	for i := range r.ballots {
		if r.ballots[i].Answer != script.Yes {
			continue
		}
		switch left, isNamed := h.TimeLeft(r.ballots[i].Marker); {
		case !isNamed:
			named[i].Answer = script.No
		case left <= 0: // it has revoked the sender's value, but too late to count
			r.ballots[i].Answer, named[i].Answer = script.Used, script.Used
		}
	}
	verdict := tally.Decide(r.rule, r.ballots, false)
	if verdict == tally.Won && c.now >= c.sendersVotesEnd(h, r) {
		return tally.Decide(r.rule, named, false)
	}
	return verdict
}

func (c *Core) resumed(call *Call, r *round) {
	w := workOf[resumption](call)
	failure := c.failureUnlessWon(r)
	switch {
	case failure != nil:
	case c.now >= c.handleEnd(w.handle, r):
		failure = &Failure{Kind: Missing, Votes: c.votes(r)}
	case c.now >= c.lapseAt(r.validUntil(), w.options.TTL):
		failure = c.failure(r)
	default:
		c.newLease(call, &Lease{Terms: w.options.terms(), value: r.value, Token: r.Token, hops: hopsOf(r)}, r)
	}
	if failure != nil {
		c.rollBackResume(r)
	}
	c.finish(call, failure)
}

func hopsOf(r *round) (hops int) {
	for i := range r.ballots {
		hops = max(hops, int(r.ballots[i].Value))
	}
	return hops
}

// sendersVotesEnd is the least that the sender's ValidUntil can have been: a vote is good for
// at least half the rejoin delay.
func (c *Core) sendersVotesEnd(h handle.Handle, r *round) Time {
	if c.NoQuarantine {
		return Never
	}
	return c.handleEnd(h, r).Add(-max(0, h.TTL-c.RejoinDelay/2+c.Drift(c.RejoinDelay)))
}

// handleEnd is the sender's End on this locker's clock, or earlier.
func (c *Core) handleEnd(h handle.Handle, r *round) Time {
	var most time.Duration
	for i := range r.ballots {
		if got := &r.ballots[i]; got.Grants() {
			left, _ := h.TimeLeft(got.Marker)
			most = max(most, left)
		}
	}
	return r.start.Add(time.Duration(float64(most) / (1 + c.DriftFactor)))
}

// revocation outlasts the handle. One of the first kind may have been stamped by a late
// grant, on a clock that is ahead.
func (c *Core) revocation(h handle.Handle) time.Duration {
	if h.Deadlines == nil {
		return 2*h.TTL + c.RejoinDelay
	}
	return h.TTL + c.Drift(h.TTL)
}

// rollBackResume frees the keys that a failed resume took, but only if the handle is dead.
// Otherwise another holder could get in on them, and the handle be resumed after it on the rest.
func (c *Core) rollBackResume(r *round) {
	revoked := slices.DeleteFunc(slices.Clone(r.ballots), func(got tally.Ballot) bool { return got.Answer != script.Yes && got.Answer != script.Used })
	r.value.over = true
	if len(revoked) > c.Nodes-tally.Quorum(c.Nodes) {
		c.sendAndForget(c.releaseRound(r.value, script.Release, 0, r.TTL))
	}
}
