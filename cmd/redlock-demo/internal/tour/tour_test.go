package tour

import (
	"context"
	"encoding/xml"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestMain(m *testing.M) {
	logging.Disable()
	failover.HolderMain()
	os.Exit(m.Run())
}

var playOnce = sync.OnceValues(func() (Tour, error) { return Play(context.Background(), "process", func(int, int) {}) })

func playedTour(t *testing.T) Tour {
	t.Helper()
	testfleet.NeedRedis(t)
	tour, err := playOnce()
	require.NoError(t, err)
	return tour
}

func summary(b box) string {
	parts := []string{b.Name.EN, b.State.EN}
	for _, l := range b.Lines {
		parts = append(parts, strings.ReplaceAll(l.EN, "\u00a0", " "))
	}
	return strings.Join(parts, " | ")
}

func TestTheBoxesShowWhatWasRecorded(t *testing.T) {
	frames := map[string][]frame{}
	for _, l := range playedTour(t).Lessons {
		for side, take := range l.Takes {
			frames[l.ID+" "+l.Locks[side]] = take.Frames
		}
	}
	const clock, left, token = `clock \d\d:\d\d:\d\d`, `\d+\.\d+ s left`, `token \d`
	for want, b := range map[string]box{
		"master | A's key | orders | never expires | " + clock:                       frames["expiry naive"][2].Nodes[0],
		"node 1 | B's key | orders | " + left + " | " + clock + " | restarted empty": frames["restart redsync"][2].Nodes[0],
		"node 1 | no key | " + clock + ` | restarted empty | quarantine [\d.]+ s`:    frames["restart redlock"][1].Nodes[0],
		"master | down": frames["failover single"][1].Nodes[0],
		`B | holds the lock | yes from 1, 4, 5 | taken on 2, 3 | TTL 30000 − spent \d+ − drift 300 = \d+ ms valid | lease: ` + left + " | read 0": frames["restart redsync"][2].Clients[1],
		"A | holds the lock | .* | " + token + " | read 0 | refused: old token":                                                                   frames["fencing redlock"][3].Clients[0],
		"counter | 1 | saw " + token:                      frames["fencing redlock"][3].Counter,
		"counter | 2 | saw token 3":                       frames["fencing redlock"][4].Counter,
		"counter | 1 | saw no token | B's update is lost": frames["fencing redsync"][3].Counter,
	} {
		assert.Regexp(t, "^"+strings.ReplaceAll(want, "|", `\|`)+"$", summary(b))
	}
}

func TestEveryFaultOfTheLessonsHasACaption(t *testing.T) {
	for _, l := range playedTour(t).Lessons {
		for _, f := range slices.Concat(l.Takes[0].Frames, l.Takes[1].Frames) {
			for _, b := range slices.Concat(f.Clients, f.Nodes) {
				for _, line := range b.Lines {
					assert.False(t, line.Tone == bad && line.EN == line.ZH, "%q has no Chinese", line.EN)
				}
			}
		}
	}
}

func TestTheGuideHasEveryPicture(t *testing.T) {
	var drawn []string
	for _, p := range playedTour(t).Pictures() {
		drawn = append(drawn, filepath.Join("../../../../docs/pictures", p.File))
		assert.Contains(t, textOf(t, p), p.say(p.lesson.Takes[0].Frames[0].Nodes[0].State))
		if p.lesson.ID == restart.ID {
			assert.Contains(t, strings.Join(textOf(t, p), "\n"), p.say(text{"quarantine", "隔离"}))
		}
	}
	kept, err := filepath.Glob("../../../../docs/pictures/*")
	require.NoError(t, err)
	assert.ElementsMatch(t, drawn, kept, "draw them with: redlock-demo tour --pictures docs/pictures")
}

// textOf parses a picture, and returns its labels.
func textOf(t *testing.T, p Picture) []string {
	t.Helper()
	pipe, drawing := io.Pipe()
	go func() { drawing.CloseWithError(p.WriteSVG(drawing)) }()
	defer pipe.Close()
	var svg struct {
		Labels []string `xml:"text"`
	}
	require.NoError(t, xml.NewDecoder(pipe).Decode(&svg))
	return svg.Labels
}

const markup = `<u>"&{{.}}</u>`

// oneGrant is a run in which a client takes the lock from one node, and all are called name.
func oneGrant(name string) failover.Result {
	stored := history.NodeState{Node: name + " 1", Key: name, Owner: name, TimeLeft: time.Second}
	return failover.Result{
		Scenario: "one-grant", Lock: "single", Expected: history.Exclusive, Duration: time.Second,
		Findings: history.Findings{Verdict: history.Exclusive, Data: history.Intact},
		Lanes:    []history.Lane{{Name: name, Client: true}, {Name: stored.Node}},
		Events: []history.Event{
			{At: 1, Lane: name, Kind: history.Acquired, Votes: []history.Vote{{Node: stored.Node, Outcome: "granted"}}},
			{At: 2, Lane: name, Kind: history.Fault, Text: name},
		},
		Snapshots: []history.Snapshot{{At: 3, Nodes: []history.NodeState{stored}}},
	}
}

func lessonOnOneGrant(name string) lesson {
	l := noExpiry
	l.Scenes = slices.Clone(l.Scenes)
	for i := range l.Scenes {
		s := &l.Scenes[i]
		s.Pictured = true
		s.Asked.At, s.Asked.Shows = after(name, history.Acquired), regexp.QuoteMeta(name+" "+name+" 0")
	}
	return l
}

func withMarkupForNames(t *testing.T) played {
	t.Helper()
	l := lessonOnOneGrant(markup)
	run, err := l.cut(0, oneGrant(markup))
	require.NoError(t, err)
	return played{l, [2]take{run, run}}
}

func TestNamesStayTextInAPicture(t *testing.T) {
	assert.Contains(t, textOf(t, Tour{[]played{withMarkupForNames(t)}}.Pictures()[0]), markup+"'s key")
}

func TestARunIsPlayedAgainForASceneButNotForAVerdict(t *testing.T) {
	surprise, skipped, expired := oneGrant("A"), oneGrant("A"), oneGrant("A")
	expired.Snapshots[0].Nodes[0].Owner = ""
	surprise.Verdict = history.TwoHolders
	skipped.Verdict, skipped.Reason = history.Skipped, "install Redis"
	record := func(runs ...failover.Result) error {
		_, err := lessonOnOneGrant("A").record(0, func() (r failover.Result, _ error) {
			r, runs = runs[0], runs[1:]
			return r, nil
		})
		return err
	}
	assert.NoError(t, record(oneGrant("B"), expired, oneGrant("A")))
	assert.ErrorContains(t, record(slices.Repeat([]failover.Result{expired}, maxTakes)...), `shows "- A 0", not "A A 0"`)
	assert.ErrorContains(t, record(surprise, oneGrant("A")), "showed two-holders")
	assert.ErrorContains(t, record(skipped, oneGrant("A")), "install Redis")
	assert.ErrorContains(t, record(slices.Repeat([]failover.Result{oneGrant("B")}, maxTakes)...), `no scene "A sends its first command"`)
}

func TestTokensAreNumberedInTheirOwnOrder(t *testing.T) {
	v := view{}
	v.Sections = []history.Section{{Token: 1798350000000012}, {Token: 1798349999999990}}
	assert.Equal(t, "2", v.token(v.Sections[0].Token).EN)
	assert.Equal(t, "1", v.token(v.Sections[1].Token).EN)
}

func TestTheBuiltCopyHasEveryLessonAsItStands(t *testing.T) {
	built, err := os.ReadFile("../../../../docs/tour.html")
	require.NoError(t, err)
	page := html.UnescapeString(string(built))
	for _, l := range lessons() {
		all := []text{l.Title, l.Intro, l.Moral}
		for _, a := range l.Answers {
			all = append(all, a.Says)
		}
		for _, s := range l.Scenes {
			all = append(all, s.Title, s.Question, s.Asked.Say, s.Beside.Say)
		}
		for _, said := range all {
			assert.True(t, strings.Contains(page, said.EN) && strings.Contains(page, said.ZH),
				"it lacks %q; build it with: redlock-demo tour --html docs/tour.html", said.EN)
		}
	}
}
