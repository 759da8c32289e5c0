package protocol

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func TestFoundingStepForEveryFleetOfUpToFour(t *testing.T) {
	states := []string{"new", "sealed", "admitted", "used", "foreign", "resized", "down", "silent", "duplicate"}
	kinds := make([]tally.Ballot, len(states))
	for i := range kinds {
		kinds[i].Value = int64(i)
	}
	for n := 1; n <= 4; n++ {
		c := defaults(n)
		roster := rosterOf([]string{"3", "2", "1", "0"}[4-n:]).Hash
		eachCombination(n, kinds, func(picks []tally.Ballot) {
			replies, names := make([]tally.Ballot, n), make([]string, n)
			for i, pick := range picks {
				names[i] = states[pick.Value]
				replies[i] = nodeIn(names[i], i, n, roster)
			}
			var want script.Op
			switch {
			case names[0] == "duplicate":
				return
			case slices.Contains(names, "admitted"):
				want = script.Admit
			case !slices.ContainsFunc(names, func(s string) bool { return s != "new" && s != "sealed" }):
				want = script.Seal
			}
			step, got := c.nextFoundingStep(replies, true)
			if step != want || step != 0 && got.Hash != roster {
				t.Fatalf("%v: step %d with roster %v, want step %d", names, step, got, want)
			}
		})
	}
}

func nodeIn(state string, i, size int, roster string) tally.Ballot {
	m := &script.Marker{Stamp: &script.Stamp{ID: strconv.Itoa(i), New: state == "new" || state == "duplicate"}}
	r := tally.Ballot{Answer: script.Yes, Server: uint8(i), Marker: m}
	switch state {
	case "new", "used":
	case "sealed":
		m.Roster, m.Size = roster, size
	case "admitted":
		m.Roster, m.Size, m.Admitted = roster, size, true
	case "foreign":
		m.Roster, m.Size = "other", size
	case "resized":
		m.Roster, m.Size, m.Admitted = "other", size+1, true
	case "down":
		return tally.Ballot{Answer: script.Failed}
	case "silent":
		return tally.Ballot{}
	case "duplicate":
		r.Server = 0
	default:
		panic("no state " + state)
	}
	return r
}

// Founders of different releases race, and have to derive the same roster.
func TestTheRosterIsStoredFormat(t *testing.T) {
	assert.Equal(t, "205830ca5b23bbe39ab510cf", rosterOf([]string{"b", "c", "a"}).Hash)
}

func TestNobodyIsAdmittedUnlessAllAreSealed(t *testing.T) {
	g := newRig(t)
	g.forget(0, 1, 2)
	g.fleet[2].answers[script.Seal] = no
	g.requireFailure(g.try(key, LeaseOptions{}), NoQuorum)
	g.sleep(time.Second)
	for _, n := range g.fleet {
		assert.Len(t, n.all(script.Seal), 1)
		assert.Empty(t, n.all(script.Admit))
	}
}

// eachCombination calls fn with every way to give n distinct servers a reply from kinds.
func eachCombination(n int, kinds []tally.Ballot, fn func([]tally.Ballot)) {
	ballots := make([]tally.Ballot, n)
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
