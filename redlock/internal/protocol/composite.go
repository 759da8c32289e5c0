package protocol

import (
	"cmp"
	"time"
)

// A composite is one call that takes several plain locks, its parts: an [admission] to permits,
// or a [bundle] of names.
//
// It gets each part through a call of its own. When such a call ends, or a part is lost, the
// composite hears of it after the current event, in takeNews. A part is renewed whatever the
// options say, since it may have to outlast a wait for another. The driver learns only of those
// that the caller gets in the end.
type composite struct {
	LeaseOptions
	call *Call
	// asked are the calls of the current stage.
	asked []*Call
}

// heldPart is what a lease remembers while it is a part.
type heldPart struct {
	of    *Call
	gotAt Time
	// votes are those of its last round, for the event that will tell of it.
	votes []Vote
}

// notify has the composite behind call look at its parts.
func (c *Core) notify(call *Call) {
	if !call.hasNews {
		call.hasNews = true
		c.news = append(c.news, call)
	}
}

func (c *Core) takeNews() {
	for i := 0; i < len(c.news); i++ { // acting on news can make more
		call := c.news[i]
		call.hasNews = false
		switch w := call.work.(type) {
		case *admission:
			c.admissionNews(w)
		case *bundle:
			c.bundleNews(w)
		}
	}
	clear(c.news)
	c.news = c.news[:0]
}

// newPart begins a call that belongs to m.
func (c *Core) newPart(m *composite) *Call {
	part := &Call{parent: m.call, Began: c.now}
	c.calls.add(part)
	m.call.openParts++
	m.asked = append(m.asked, part)
	return part
}

// waitLeft returns the options of a part that may use up the rest of the call's wait.
func (c *Core) waitLeft(m *composite) LeaseOptions {
	o := LeaseOptions{TTL: m.TTL, Owner: m.Owner, LimitsWait: m.LimitsWait}
	if m.MaxWait > 0 {
		o.MaxWait = max(m.MaxWait-c.now.Sub(m.call.Began), 1) // 0 would not say that a wait ran out
	}
	return o
}

// oneTry returns the options of a part that does not wait.
func (m *composite) oneTry() LeaseOptions {
	return LeaseOptions{TTL: m.TTL, Owner: m.Owner, LimitsWait: true}
}

// outOfPatience reports a call that may not wait any more.
func (c *Core) outOfPatience(m *composite) bool {
	return m.LimitsWait && c.now.Sub(m.call.Began) >= m.MaxWait
}

// giveUp ends a call that is out of patience, or has met an error that waiting cannot cure.
func (c *Core) giveUp(m *composite, reason *Failure) {
	if m.Waits() && c.outOfPatience(m) && !reason.Hopeless {
		m.call.Stop = WaitOver
	}
	c.finish(m.call, reason)
}

// dropAsked stops the calls of the current stage, and gives back what they got.
// It returns why the first of them had no lease, if one had none.
func (c *Core) dropAsked(m *composite) (reason *Failure) {
	for _, part := range m.asked {
		c.stop(part, Cancelled)
		c.drop(part.Lease)
		reason = cmp.Or(reason, part.Failure)
	}
	m.asked = nil
	return reason
}

// drop releases a part, if it is not nil, without waiting.
func (c *Core) drop(s *Lease) {
	if s != nil && c.giveBack(s, Released) {
		release := c.releaseOf(s)
		c.sendAndForget(release)
		c.wakeSuccessor(release)
	}
}

// refreshAfter is how long a part may have been kept without asking the nodes about it again.
const refreshAfter = 100 * time.Millisecond

// refresh renews a part that was kept through a wait. That gives it a whole TTL, and ends it
// if it was forced open meanwhile. If the renewal fails, the part still holds until it lapses.
func (c *Core) refresh(m *composite, s *Lease) {
	if c.now.Sub(s.part.gotAt) > refreshAfter {
		c.extend(c.newPart(m), s)
	}
}

// handOut makes a part the caller's lease. It counts as taken at its last vote, and from there
// on has the caller's limits.
func (c *Core) handOut(m *composite, s *Lease) {
	votes := s.part.votes
	s.part, s.Start = nil, s.votedAt
	s.NoRenewal, s.MaxHold, s.Attended = m.NoRenewal, m.MaxHold, m.Attended
	if s.renew.IsSet() {
		c.planRenewal(s, s.renew.Due())
	}
	m.call.Leases = append(m.call.Leases, s)
	c.emit(Event{Kind: EventAcquired, Call: m.call, Lease: s, Start: s.Start, ValidUntil: s.ValidUntil, Votes: votes}, nil)
}
