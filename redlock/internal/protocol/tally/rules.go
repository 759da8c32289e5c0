package tally

import (
	"slices"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Verdict is the outcome of a round.
type Verdict uint8

// A round leaves Undecided once.
const (
	Undecided Verdict = iota
	Won
	Disagreed // a quorum granted, but not the same token
	Refused   // enough nodes voted, and too many said no
	NoQuorum
	AlreadyDone // some node has the record of the job
)

// Rule says what a round needs to be won.
type Rule uint8

// The last five wait for further nodes, but only for as long as the round is patient.
const (
	First         Rule = iota // any answer; it is for a request to one node
	Acquire                   // a quorum of grants with the same token
	Holding                   // a quorum that still has the value
	Reach                     // a quorum that votes, whichever way
	Delivery                  // a quorum that obeys, in quarantine or not
	Reachable                 // as Delivery, once all have answered that are not known to be failing
	All                       // every node obeys
	AllVote                   // every node votes
	AllOrAdmitted             // as All, or one node that was admitted to a fleet of this size

	Thorough   // Delivery, once every node has had the chance to answer
	FullReach  // Reach, won only after every node has had the chance to veto
	AcquireJob // Acquire, lost for want of a quorum only after every node has had the chance to show a record
	FirstLook  // Reach, and the same
	SecondLook // Reach, won only after every node has had that chance: the only record may be on the slowest
)

// Decide applies a rule.
func Decide(rule Rule, ballots []Ballot, patient bool) Verdict {
	t := Count(ballots)
	v := t.decide(rule, ballots)
	if patient && t.awaitsMore(rule, v) {
		return Undecided
	}
	return v
}

func (t Tally) decide(rule Rule, ballots []Ballot) Verdict {
	switch rule {
	case Acquire, AcquireJob:
		return t.acquire(ballots)
	case Holding:
		return t.holding()
	case Reach, FullReach, FirstLook, SecondLook:
		return t.reach()
	case Delivery, Thorough:
		return t.delivery()
	case Reachable:
		if t.Pending > t.Suspect {
			return Undecided
		}
		return t.delivery()
	case All:
		return t.all(ballots)
	case AllVote:
		if t.Pending == 0 && t.Voters < len(ballots) {
			return NoQuorum
		}
		return t.all(ballots)
	case AllOrAdmitted:
		if !slices.ContainsFunc(ballots, func(b Ballot) bool { return b.AdmittedTo(len(ballots)) }) {
			return t.all(ballots)
		}
	}
	return Won
}

func (t Tally) awaitsMore(rule Rule, v Verdict) bool {
	switch rule {
	case Thorough:
		return t.Pending > t.Suspect
	case FullReach:
		return v == Won && t.Pending > t.Suspect
	case AcquireJob, FirstLook:
		return v == NoQuorum && t.Pending > 0
	case SecondLook:
		return !t.Done && t.Pending > 0
	}
	return false
}

func (t Tally) acquire(ballots []Ballot) Verdict {
	switch {
	case t.Done:
		return AlreadyDone
	case t.Yes >= t.Quorum && AgreedToken(ballots) != 0:
		return Won
	case t.Yes >= t.Quorum:
		// The nodes still out might break the tie, but they might also be frozen.
		return Disagreed
	case t.Voters >= t.Quorum && t.Yes+t.Pending-t.Suspect < t.Quorum:
		// Giving up on a suspect is always safe, and keeps a dead node from stalling split votes.
		return Refused
	}
	return t.withoutQuorum()
}

func (t Tally) reach() Verdict {
	switch {
	case t.Done:
		return AlreadyDone
	case t.Vetoed:
		return NoQuorum
	case t.Voters >= t.Quorum:
		return Won
	}
	return t.withoutQuorum()
}

// withoutQuorum is the verdict while too few nodes have voted.
func (t Tally) withoutQuorum() Verdict {
	switch {
	case t.Voters+t.Pending >= t.Quorum:
		return Undecided
	case t.Incurable > 0 && !t.Hopeless() && t.Incurable+t.Pending-t.Suspect > t.Spare:
		// Lost either way, but the rest decide whether waiting is worth it.
		return Undecided
	}
	return NoQuorum
}

// holding lets the no of a node in quarantine stand: it is only its yes that proves nothing.
func (t Tally) holding() Verdict {
	switch {
	case t.Yes >= t.Quorum:
		return Won
	case t.No > t.Spare:
		return Refused
	case t.Yes+t.Pending >= t.Quorum, t.No+t.Pending > t.Spare:
		return Undecided
	}
	return NoQuorum
}

func (t Tally) delivery() Verdict {
	switch {
	case t.Obeyed >= t.Quorum:
		return Won
	case t.Obeyed+t.Pending >= t.Quorum:
		return Undecided
	}
	return NoQuorum
}

func (t Tally) all(ballots []Ballot) Verdict {
	if t.Pending > 0 {
		return Undecided
	}
	for i := range ballots {
		if ballots[i].Answer != script.Yes {
			return NoQuorum
		}
	}
	return Won
}
