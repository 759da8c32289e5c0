// Package tally turns the nodes' answers into a verdict. It is asked after every answer, so
// that a round ends as soon as those that are missing can no longer change the outcome.
package tally

import (
	"math/bits"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/timeline"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Pending is the answer of a node that has not answered.
const Pending script.Answer = 0

// Ballot is one node's part in a round.
type Ballot struct {
	Answer script.Answer
	// Counts is set when the answer is a vote: the node is out of quarantine, or was reclaimed.
	Counts bool
	// Vetoes is set on the failure of a node that is in use with other hash slots.
	Vetoes bool
	// Suspect is set when the node's last call had failed as the round began.
	Suspect bool
	// Silent marks the failure of a node that did not answer in time. Then Failure is its
	// last one, and may be nil.
	Silent bool
	// Server is the index of the first ballot from the same server. Votes are counted per
	// server, so one that stands behind two nodes votes once.
	Server uint8
	// Value is [script.Reply.Value].
	Value int64
	// GoodUntil is when a vote can no longer be relied on.
	GoodUntil timeline.Time
	Marker    *script.Marker
	Failure   *script.Failure
}

// Grants reports a yes that counts.
func (b *Ballot) Grants() bool { return b.Answer == script.Yes && b.Counts }

// AdmittedTo reports a node that was admitted to a new fleet of this size.
func (b *Ballot) AdmittedTo(size int) bool {
	return b.Marker != nil && b.Marker.Admitted && b.Marker.Size == size
}

// Quorum is the least number of nodes of which any two sets share one.
func Quorum(nodes int) int { return nodes/2 + 1 }

// SameServer also looks at run_id: two databases of a server, or two slots of a Cluster's
// master, have a marker each, but die together.
func SameServer(a, b *script.Marker) bool { return a.ID == b.ID || a.Run != "" && a.Run == b.Run }

// ServerOf returns [Ballot.Server] for node i, whose answer came with this marker.
func ServerOf(ballots []Ballot, i int, m *script.Marker) uint8 {
	for j := range ballots {
		if other := ballots[j].Marker; other != nil && SameServer(m, other) {
			return ballots[j].Server
		}
	}
	return uint8(i)
}

// Tally is the sums of a round.
type Tally struct {
	Quorum int
	// Spare is the number of nodes that a quorum can do without.
	Spare int
	// Yes counts the servers whose yes is a vote, and Voters those whose answer is.
	Yes, Voters int
	// No and Obeyed count servers in any state that said no, and yes.
	No, Obeyed int
	// Suspect is the part of Pending that is not expected to answer.
	Pending, Suspect int
	// Incurable counts the nodes that no wait will turn into a vote.
	Incurable    int
	Done, Vetoed bool
}

// Count sums up the ballots.
func Count(ballots []Ballot) Tally {
	t := Tally{Quorum: Quorum(len(ballots))}
	t.Spare = len(ballots) - t.Quorum
	var yes, voters, no, obeyed, seen uint32
	for i := range ballots {
		b := &ballots[i]
		server := uint32(1) << b.Server
		switch b.Answer {
		case Pending:
			t.Pending++
			if b.Suspect {
				t.Suspect++
			}
			continue
		case script.Failed:
			if !b.Silent && b.Failure.Incurable {
				t.Incurable++
			}
			t.Vetoed = t.Vetoed || b.Vetoes
			continue
		case script.Done:
			t.Done = true
		case script.No, script.Used:
			no |= server
		case script.Yes:
			obeyed |= server
		}
		if b.Grants() {
			yes |= server
		}
		if b.Counts {
			voters |= server
		}
		if seen&server != 0 {
			t.Incurable++
		}
		seen |= server
	}
	t.Yes, t.Voters = bits.OnesCount32(yes), bits.OnesCount32(voters)
	t.No, t.Obeyed = bits.OnesCount32(no), bits.OnesCount32(obeyed)
	return t
}

// Hopeless reports that errors which waiting cannot cure rule out a quorum.
func (t Tally) Hopeless() bool { return t.Incurable > t.Spare || t.Vetoed }

// AgreedToken returns the number that a quorum of counting servers returned, or 0.
func AgreedToken(ballots []Ballot) int64 {
	for i := range ballots {
		if !ballots[i].Grants() {
			continue
		}
		var servers uint32
		for j := i; j < len(ballots); j++ {
			if ballots[j].Grants() && ballots[j].Value == ballots[i].Value {
				servers |= 1 << ballots[j].Server
			}
		}
		if bits.OnesCount32(servers) >= Quorum(len(ballots)) {
			return ballots[i].Value
		}
	}
	return 0
}
