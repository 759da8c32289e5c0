package tally

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

type judge func([]Ballot) Verdict

var errDown = &script.Failure{Err: errors.New("down")}

// ballotKinds is every kind of reply that a tally tells apart, but for duplicates.
var ballotKinds = []Ballot{
	{Answer: Pending},
	{Answer: script.Yes, Counts: true, Value: 7},
	{Answer: script.Yes, Counts: true, Value: 8},
	{Answer: script.Yes, Value: 7},
	{Answer: script.No, Counts: true},
	{Answer: script.No},
	{Answer: script.Failed, Failure: errDown},
}

// eachCombination calls fn with every way to give n distinct servers a reply from kinds.
func eachCombination(n int, kinds []Ballot, fn func([]Ballot)) {
	ballots := make([]Ballot, n)
	var fill func(int)
	fill = func(i int) {
		if i == n {
			fn(ballots)
			return
		}
		for _, kind := range kinds {
			ballots[i] = kind
			ballots[i].Server = uint8(i)
			fill(i + 1)
		}
	}
	fill(0)
}

// majority is the naive twin of the bit masks in count.
func majority(ballots []Ballot, matches func(Ballot) bool) bool {
	var seen [script.MaxNodes]bool
	servers := 0
	for _, r := range ballots {
		if matches(r) && !seen[r.Server] {
			seen[r.Server] = true
			servers++
		}
	}
	return 2*servers > len(ballots)
}

func votesYes(r Ballot) bool { return r.Answer == script.Yes && r.Counts }

func naiveAcquire(ballots []Ballot) Verdict {
	for _, token := range []int64{7, 8} {
		if majority(ballots, func(r Ballot) bool { return votesYes(r) && r.Value == token }) {
			return Won
		}
	}
	switch {
	case majority(ballots, votesYes):
		return Disagreed
	case naiveReach(ballots) == Won:
		return Refused
	}
	return NoQuorum
}

func naiveHolding(ballots []Ballot) Verdict {
	switch {
	case majority(ballots, votesYes):
		return Won
	case !majority(ballots, func(r Ballot) bool { return r.Answer != script.No }):
		return Refused
	}
	return NoQuorum
}

func wonByMajority(matches func(Ballot) bool) judge {
	return func(ballots []Ballot) Verdict {
		if majority(ballots, matches) {
			return Won
		}
		return NoQuorum
	}
}

var (
	naiveReach    = wonByMajority(func(r Ballot) bool { return r.Counts })
	naiveDelivery = wonByMajority(func(r Ballot) bool { return r.Answer == script.Yes })
)

// endings adds the verdicts that the pending ballots can still lead to.
func endings(ballots []Ballot, naive judge, found map[Verdict]bool) {
	for i := range ballots {
		if ballots[i].Answer != Pending {
			continue
		}
		for _, kind := range ballotKinds[1:] {
			ballots[i] = kind
			ballots[i].Server = uint8(i)
			endings(ballots, naive, found)
		}
		ballots[i] = Ballot{Server: uint8(i)}
		return
	}
	found[naive(ballots)] = true
}

// A round is decided exactly when the ballots still out cannot change its outcome.
func TestVerdictsComeNeitherEarlyNorLate(t *testing.T) {
	// Whether a quorum's tokens agree is the one thing that a round does not wait for.
	granted := func(v Verdict) Verdict {
		if v == Disagreed {
			return Won
		}
		return v
	}
	for name, twins := range map[string]struct {
		real  Rule
		naive judge
	}{
		"acquire": {Acquire, naiveAcquire},
		"renewal": {Holding, naiveHolding},
		"probe":   {Reach, naiveReach},
		"release": {Delivery, naiveDelivery},
	} {
		for n := 1; n <= 5; n++ {
			eachCombination(n, ballotKinds, func(ballots []Ballot) {
				got, possible := Decide(twins.real, ballots, true), map[Verdict]bool{}
				endings(ballots, func(all []Ballot) Verdict { return granted(twins.naive(all)) }, possible)
				certain := len(possible) == 1
				if certain != (got != Undecided) || certain && !possible[granted(got)] || got == Won && twins.naive(ballots) != Won {
					t.Fatalf("%s: verdict %d, possible %v, for %+v", name, got, possible, ballots)
				}
			})
		}
	}
}

func TestAServerVotesOnceHoweverOftenItIsListed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ballots := rapid.SliceOfN(rapid.SampledFrom(ballotKinds[1:]), 1, script.MaxNodes).Draw(t, "ballots")
		for i := range ballots {
			ballots[i].Server = uint8(i - rapid.IntRange(0, i).Draw(t, "same as"))
		}
		require.Equal(t, naiveAcquire(ballots), Decide(Acquire, ballots, true))
		require.Equal(t, naiveReach(ballots), Decide(Reach, ballots, true))
		require.Equal(t, naiveDelivery(ballots), Decide(Delivery, ballots, true))
		require.Equal(t, naiveHolding(ballots) == Won, Decide(Holding, ballots, true) == Won)
	})
}

func TestASuspectDoesNotHoldUpASplitVote(t *testing.T) {
	ballots := []Ballot{{Answer: script.Yes, Counts: true, Value: 7}, {Answer: script.No, Counts: true, Server: 1}, {}}
	require.Equal(t, Undecided, Decide(Acquire, ballots, true))
	ballots[2].Suspect = true
	require.Equal(t, Refused, Decide(Acquire, ballots, true))
	ballots[1] = Ballot{Suspect: true}
	require.Equal(t, Undecided, Decide(Acquire, ballots, true), "suspects that a quorum needs get their time: they may be back")
}

func TestOneRecordStopsAJobWhateverTheOthersSay(t *testing.T) {
	eachCombination(3, append([]Ballot{{Answer: script.Done}}, ballotKinds...), func(ballots []Ballot) {
		c := Count(ballots)
		for _, rule := range []Rule{FirstLook, AcquireJob, SecondLook} {
			require.Equal(t, c.Done, Decide(rule, ballots, true) == AlreadyDone)
			require.False(t, c.Pending > 0 && Decide(rule, ballots, true) == NoQuorum, "it gave up on a node that may have the record")
		}
		require.False(t, c.Pending > 0 && Decide(SecondLook, ballots, true) == Won, "it ran without hearing every node")
	})
}
