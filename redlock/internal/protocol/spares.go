package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Asking a quorum first.
//
// A quorum is as safe as all N votes, since a node that forgets its vote sits out a quarantine.
// Most leases are over within milliseconds, so a plain acquire first goes only to a healthy
// quorum, the nearest. The other nodes, its spares, are asked as soon as one of those says no,
// fails or stalls. A lease that lasts takes them too, so that it can lose a node and go on.

const (
	// sparesAfter is how old a lease is when it asks its spares.
	sparesAfter = 10 * time.Millisecond
	// sameDistance is the difference in round trips that is only noise. Nodes within it are
	// taken in the order of the list, so that rivals ask the same ones, and batches stay large.
	sameDistance = 2 * time.Millisecond
)

// stallTime is how long an answer may take before another node is asked.
func (n *node) stallTime() time.Duration { return outbox.StallTime + 2*n.pace.RoundTrip() }

func (c *Core) isHealthy(n *node) bool {
	stalled := n.pace.InFlight() > 0 && c.now.Sub(n.pace.LastProgress()) > n.stallTime()
	return n.votes && n.pace.Failure() == nil && !stalled && c.hasMaster(n)
}

// sparesFor returns the nodes that the attempt need not ask at first.
//
// A waiter's ticket belongs on every node, so an attempt that is to put or keep it there asks all.
// A job's record may be on any. The handle of a long lease works only on the nodes that had its
// key, so that lease takes all from the start.
func (c *Core) sparesFor(t *attempt) nodeSet {
	bringsTicket := t.ticket != 0 && (!t.placed || t.poll)
	if bringsTicket || t.isJob() || t.TTL > c.RejoinDelay/2 {
		return 0
	}
	var chosen nodeSet
	for range tally.Quorum(c.Nodes) {
		var best *node
		for _, n := range c.nodes {
			nearer := best == nil || n.pace.RoundTrip()+sameDistance < best.pace.RoundTrip()
			if nearer && !chosen.has(n.index) && c.isHealthy(n) {
				best = n
			}
		}
		if best == nil {
			return 0
		}
		chosen |= only(best.index)
	}
	return c.everyNode() &^ chosen
}

// excuseSpares counts the healthy nodes that never had the value as having obeyed its release.
// The caller waits until a quorum is without the value, and so is open to the next holder. The
// other deletes go on behind it.
func (c *Core) excuseSpares(r *round) {
	if r.Op != script.Release || r.Ticket != 0 {
		return // it has work to do on every node
	}
	asked := r.value.asked | r.value.askedAgain
	for i, n := range c.nodes {
		if !asked.has(i) && c.isHealthy(n) {
			r.ballots[i] = tally.Ballot{Answer: script.Yes, Server: uint8(i)}
		}
	}
}

func (c *Core) everyNode() nodeSet { return only(c.Nodes) - 1 }

// stallTime is how long r waits for the nodes that it has asked, before it asks its spares.
func (c *Core) stallTime(r *round) (longest time.Duration) {
	for _, n := range c.nodes {
		if !r.spares.has(n.index) {
			longest = max(longest, n.stallTime())
		}
	}
	return min(longest, c.NodeTimeout/4, r.TTL/4)
}

// needsSpares reports an undecided round that the nodes asked so far can no longer win.
func (r *round) needsSpares(latest *tally.Ballot) bool {
	if r.spares == 0 || r.verdict != tally.Undecided {
		return false
	}
	return !latest.Grants() || r.allAskedAreHeard() // as when two of them are one server
}

func (r *round) allAskedAreHeard() bool {
	for i := range r.ballots {
		if r.ballots[i].Answer == tally.Pending && !r.spares.has(i) {
			return false
		}
	}
	return true
}

func (c *Core) askSpares(r *round) {
	spares := r.spares
	r.spares = 0
	for _, n := range c.nodes {
		if spares.has(n.index) {
			c.enqueueFor(n, r)
		}
	}
}

// takeSpares has a lease that has lasted take its spares. Their votes come in as late ones.
func (c *Core) takeSpares(s *Lease) {
	r := s.awaitsSpares
	s.awaitsSpares = nil
	r.sendBy = c.now.Add(c.NodeTimeout)
	c.askSpares(r)
}

// forgoSpares is for a lease that has ended, or whose renewal has gone to every node.
func (c *Core) forgoSpares(s *Lease) {
	if s.awaitsSpares != nil {
		c.timers.Stop(&s.awaitsSpares.timeout)
		s.awaitsSpares = nil
	}
}

// Spread puts the key of a young lease on every node that answers in time, as a hand-over needs.
// What the call ends with does not matter.
func (c *Core) Spread(now Now, call *Call, s *Lease) {
	if !c.begin(now, call) {
		return
	}
	if !c.holding(s) || s.keepers == c.everyNode() {
		c.finish(call, nil)
		return
	}
	r := c.newRound(s.value.request(script.Renew), tally.Thorough)
	r.value, r.Token, r.Hops, r.TTL = s.value, s.Token, s.hops, c.keyTimeLeft(s)
	c.bePatient(r, c.Grace())
	c.ask(call, r, forOutcome)
}
