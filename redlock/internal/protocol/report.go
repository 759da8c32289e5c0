package protocol

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Outcome is what a node's answer came to.
type Outcome uint8

// The last three fail: they are no answer that could count.
const (
	Pending Outcome = iota
	Granted
	Denied // somebody else has the key or is ahead in line
	Gone   // it no longer had the value
	Quarantined
	Silent
	Errored
	Duplicate
)

// Fails reports a node that was no help.
func (o Outcome) Fails() bool { return o >= Silent }

// Vote is one node's part in a round, for those outside the core.
type Vote struct {
	Node    int
	Outcome Outcome
	// Quarantine is the time until the vote counts, and Cause why it does not yet.
	Quarantine time.Duration
	Cause      script.Cause
	// Twin is the node that is the same server as a Duplicate.
	Twin int
	// Err is the cause of Errored, or the last error of a Silent node, if it had one.
	Err error
}

// FailureKind is the gist of a [Failure].
type FailureKind uint8

// Only the first five have votes.
const (
	NoQuorum    FailureKind = iota
	Held                    // somebody else has the lock, or is ahead in line
	Missing                 // too few nodes have the value of a lease or a handle
	TooSlow                 // the grants left nothing of the TTL
	NoPermit                // too few permits are free
	HeldHere                // another caller of this locker has the lock
	Unanswered              // the caller left before its turn to ask
	Slipped                 // a part was lost before the caller had the rest
	PastMaxHold             // renewal has stopped
	NoLock                  // the key to force open is an application's own
)

// Failure is why a call or a renewal did not succeed. It never changes once it is out.
type Failure struct {
	Kind  FailureKind
	Votes []Vote
	// Hopeless is set when errors that waiting cannot cure rule out a quorum.
	Hopeless bool
	// Obstacles are the nodes that kept a new fleet from being founded.
	Obstacles []Vote
	// Took is for TooSlow.
	Took time.Duration
	// Lost is for Slipped.
	Lost *Lease
}

func slipped(s *Lease) *Failure { return &Failure{Kind: Slipped, Lost: s} }

// Blameless reports that all that was missing is answers that had yet to come.
func (f *Failure) Blameless() bool {
	troubled := slices.ContainsFunc(f.Votes, func(v Vote) bool { return v.Outcome > Granted })
	return f.Kind == Unanswered || f.Kind == NoQuorum && !troubled
}

func (c *Core) failureUnlessWon(r *round) *Failure {
	if r.verdict == tally.Won {
		return nil
	}
	return c.failure(r)
}

// failure describes a round that has not led to what it was for, as it stands.
func (c *Core) failure(r *round) *Failure {
	f := &Failure{Votes: c.votes(r), Hopeless: tally.Count(r.ballots).Hopeless()}
	switch {
	case r.verdict == tally.Refused && r.Op.Acquires():
		f.Kind = Held
	case r.verdict == tally.Refused:
		f.Kind = Missing
	case r.verdict == tally.Disagreed, r.verdict == tally.Won:
		f.Kind, f.Took = TooSlow, c.now.Sub(r.start)
	}
	return f
}

func (c *Core) votes(r *round) []Vote {
	votes := make([]Vote, len(r.ballots))
	for i := range r.ballots {
		got, v := &r.ballots[i], Vote{Node: i, Outcome: Granted}
		if got.Failure != nil {
			v.Err = got.Failure.Err
		}
		switch twin := twinOf(r.ballots, i); {
		case got.Answer == tally.Pending:
			v.Outcome = Pending
		case got.Silent:
			v.Outcome = Silent
		case got.Answer == script.Failed:
			v.Outcome = Errored
		case twin != i:
			v.Outcome, v.Twin = Duplicate, twin
		case got.Answer != script.Yes && got.Answer != script.Abstained && (r.Op == script.Renew || r.Op == script.Resume):
			v.Outcome = Gone
		case got.Marker != nil && !got.Counts:
			v.Outcome, v.Cause, v.Quarantine = Quarantined, got.Marker.Cause, got.Marker.Quarantine
		case got.Answer != script.Yes:
			v.Outcome = Denied
		}
		votes[i] = v
	}
	return votes
}

// twinOf returns the node that speaks for the server behind node i: the first one out of
// quarantine, or else the first.
func twinOf(ballots []tally.Ballot, i int) int {
	twin := i
	for j := len(ballots) - 1; j >= 0 && ballots[i].Marker != nil; j-- {
		if other := &ballots[j]; other.Marker != nil && other.Server == ballots[i].Server &&
			(other.Counts && !ballots[twin].Counts || other.Counts == ballots[twin].Counts && j < twin) {
			twin = j
		}
	}
	return twin
}

// EventKind says what an [Event] reports.
type EventKind uint8

// Every lease begins with one EventAcquired, and ends with one EventReleased or EventLost.
const (
	EventAcquired EventKind = iota
	EventRefused
	EventRenewed
	EventRenewalFailed
	EventLost
	EventReleased
)

// Event is a step in the life of a call or a lease.
type Event struct {
	Kind EventKind
	// Call is set for EventAcquired and EventRefused, and Lease for all but EventRefused.
	Call  *Call
	Lease *Lease
	// Key is set for EventRefused.
	Key string
	// Start is when the attempt or renewal began. For the end of a lease, it is when the lease began.
	Start, ValidUntil Time
	Votes             []Vote
	Failure           *Failure
}

func (c *Core) emit(e Event, r *round) {
	if c.Observed && r != nil {
		e.Votes = c.votes(r)
	}
	switch {
	case e.Lease == nil || e.Lease.part == nil:
		c.out.Events = append(c.out.Events, e)
	case e.Kind == EventAcquired, e.Kind == EventRenewed:
		e.Lease.part.votes = e.Votes
	case e.Kind == EventLost:
		c.notify(e.Lease.part.of)
	}
}

func (c *Core) emitRefusal(call *Call, key string, start Time, failure *Failure) {
	if c.Observed {
		c.emit(Event{Kind: EventRefused, Call: call, Key: key, Start: start, Votes: failure.Votes, Failure: failure}, nil)
	}
}
