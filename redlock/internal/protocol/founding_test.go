package protocol

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func TestFoundingStepForEveryFleetOfUpToFour(t *testing.T) {
	states := []string{"new", "sealed", "admitted", "used", "foreign", "resized", "down", "silent", "duplicate"}
	kinds := make([]reply, len(states))
	for i := range kinds {
		kinds[i].value = int64(i)
	}
	for n := 1; n <= 4; n++ {
		c := defaults(n)
		roster := rosterOf([]string{"3", "2", "1", "0"}[4-n:]).Hash
		eachCombination(n, kinds, func(picks []reply) {
			replies, names := make([]reply, n), make([]string, n)
			for i, pick := range picks {
				names[i] = states[pick.value]
				replies[i] = nodeIn(names[i], i, n, roster)
			}
			want := foundingImpossible
			switch {
			case names[0] == "duplicate":
				return
			case slices.Contains(names, "admitted"):
				want = foundingAdmit
			case slices.Contains(names, "silent"):
				want = foundingUnknown
			case !slices.ContainsFunc(names, func(s string) bool { return s != "new" && s != "sealed" }):
				want = foundingSeal
			}
			step, got := c.nextFoundingStep(replies, true)
			if step != want || (step == foundingSeal || step == foundingAdmit) && got.Hash != roster {
				t.Fatalf("%v: step %d with roster %v, want step %d", names, step, got, want)
			}
		})
	}
}

func nodeIn(state string, i, size int, roster string) reply {
	m := &script.Marker{Stamp: &script.Stamp{ID: strconv.Itoa(i), New: state == "new" || state == "duplicate"}}
	r := reply{answer: script.Yes, server: uint8(i), marker: m}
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
		return reply{answer: script.Failed}
	case "silent":
		return reply{}
	case "duplicate":
		r.server = 0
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
