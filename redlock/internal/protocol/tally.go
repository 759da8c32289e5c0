package protocol

import (
	"math/bits"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Replies in, a verdict out. A judge is called after every reply, so that a round ends as
// soon as the missing replies can no longer change the outcome.
type judge func([]reply) verdict

const pending script.Answer = 0

// reply is one node's part in a round.
type reply struct {
	answer script.Answer
	// counts is set when the answer is a vote. Only weigh (quarantine.go) sets it.
	counts bool
	// vetoes is set on the failure of a node that other hash slots vote beside.
	vetoes bool
	// suspect is set when the node's last call had failed as the round began.
	suspect bool
	// silent marks the failure of a node that did not answer in time. Then failure is its
	// last one, and may be nil.
	silent bool
	// server is the index of the first reply from the same server. Votes are counted per
	// server, so one that stands behind two nodes votes once.
	server uint8
	// value is [script.Reply.Value].
	value int64
	// goodUntil is when a vote can no longer be relied on.
	goodUntil Time
	marker    *script.Marker
	failure   *script.Failure
}

func (r *reply) grants() bool { return r.answer == script.Yes && r.counts }

type verdict uint8

const (
	undecided verdict = iota
	won
	disagreed // a quorum granted, but not the same token
	refused   // enough nodes voted, and too many said no
	noQuorum
	alreadyDone
)

// Quorum is the least number of nodes of which any two sets share one.
func Quorum(nodes int) int { return nodes/2 + 1 }

type tally struct {
	quorum int
	// spare is the number of nodes that a quorum can do without.
	spare int
	// yes counts servers out of quarantine that said yes, and voters those that said anything.
	yes, voters int
	// no and obeyed count servers in any state that said no, and yes.
	no, obeyed       int
	pending, suspect int
	incurable        int
	done, vetoed     bool
}

func count(replies []reply) tally {
	t := tally{quorum: Quorum(len(replies))}
	t.spare = len(replies) - t.quorum
	var yes, voters, no, obeyed, seen uint32
	for i := range replies {
		r := &replies[i]
		server := uint32(1) << r.server
		switch r.answer {
		case pending:
			t.pending++
			if r.suspect {
				t.suspect++
			}
			continue
		case script.Failed:
			if !r.silent && r.failure.Incurable {
				t.incurable++
			}
			t.vetoed = t.vetoed || r.vetoes
			continue
		case script.Done:
			t.done = true
		case script.No, script.Used:
			no |= server
		case script.Yes:
			if obeyed |= server; r.counts {
				yes |= server
			}
		}
		if r.counts {
			voters |= server
		}
		if seen&server != 0 {
			t.incurable++
		}
		seen |= server
	}
	t.yes, t.voters = bits.OnesCount32(yes), bits.OnesCount32(voters)
	t.no, t.obeyed = bits.OnesCount32(no), bits.OnesCount32(obeyed)
	return t
}

// hopeless reports that errors which waiting cannot cure rule out a quorum.
func (t tally) hopeless() bool { return t.incurable > t.spare || t.vetoed }

// withoutQuorum is the verdict while too few nodes have voted.
func (t tally) withoutQuorum() verdict {
	switch {
	case t.voters+t.pending >= t.quorum:
		return undecided
	case t.incurable > 0 && !t.hopeless() && t.incurable+t.pending-t.suspect > t.spare:
		// Lost either way, but the rest decide whether waiting is worth it.
		return undecided
	}
	return noQuorum
}

func judgeAcquire(replies []reply) verdict {
	t := count(replies)
	switch {
	case t.done:
		return alreadyDone
	case t.yes >= t.quorum && agreedToken(replies) != 0:
		return won
	case t.yes >= t.quorum:
		// The nodes still out might break the tie, but they might also be frozen.
		return disagreed
	case t.voters >= t.quorum && t.yes+t.pending-t.suspect < t.quorum:
		// Giving up on a suspect is always safe, and keeps a dead node from stalling split votes.
		return refused
	}
	return t.withoutQuorum()
}

// judgeReach decides whether a quorum votes at all.
func judgeReach(replies []reply) verdict {
	t := count(replies)
	switch {
	case t.done:
		return alreadyDone
	case t.vetoed:
		return noQuorum
	case t.voters >= t.quorum:
		return won
	}
	return t.withoutQuorum()
}

// judgeFullReach is judgeReach that hears every node before it is won.
func judgeFullReach(replies []reply) verdict {
	v := judgeReach(replies)
	if t := count(replies); v == won && t.pending > t.suspect {
		return undecided
	}
	return v
}

// judgeHolding decides a renewal or a resume. A quarantined node's "no" stands: it is
// only its "yes" that proves nothing.
func judgeHolding(replies []reply) verdict {
	t := count(replies)
	switch {
	case t.yes >= t.quorum:
		return won
	case t.no > t.spare:
		return refused
	case t.yes+t.pending >= t.quorum, t.no+t.pending > t.spare:
		return undecided
	}
	return noQuorum
}

// judgeDelivery decides a request that is no vote, and only has to reach a quorum.
func judgeDelivery(replies []reply) verdict {
	t := count(replies)
	switch {
	case t.obeyed >= t.quorum:
		return won
	case t.obeyed+t.pending >= t.quorum:
		return undecided
	}
	return noQuorum
}

// judgeAll waits for every node, and is won if all of them said yes.
func judgeAll(replies []reply) verdict {
	v := won
	for i := range replies {
		if replies[i].answer == pending {
			return undecided
		} else if replies[i].answer != script.Yes {
			v = noQuorum
		}
	}
	return v
}

// judgeReachable waits for every node but those that are known to be failing.
func judgeReachable(replies []reply) verdict {
	if t := count(replies); t.pending > t.suspect {
		return undecided
	}
	return judgeDelivery(replies)
}

// judgeFirst is for a request to one node.
func judgeFirst([]reply) verdict { return won }
