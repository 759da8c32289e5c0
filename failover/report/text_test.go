package report

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

var plain Palette

func assertFits(t *testing.T, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		assert.LessOrEqual(t, width(line), Width, line)
	}
}

func TestSwimLanesAreToScale(t *testing.T) {
	assert.Equal(t, `
  A          ====================~~~~~~~~~~##########~~~~~~~~~~
  B               o                        ##########
  node 1     ..........X....+.................................................
             0 -------------------------------------------------------> 650 ms
             = holds  ~ lease over  # TWO HOLDERS  o refused  X fault  + repair
`, "\n"+plain.swimLanes(broken(t, "s", "l")))
}

func TestRoundingHidesNoOverlap(t *testing.T) {
	rows := laneRows(judged(t, "s", "l",
		event(0, "A", history.Acquired), event(time.Second, "B", history.Acquired),
		event(time.Second+1, "A", history.Left), event(time.Minute, "B", history.Left)))
	assert.Contains(t, string(rows["A"]), "#")
	assert.Contains(t, string(rows["B"]), "#")
}

func TestRoundingInventsNoOverlap(t *testing.T) {
	for name, start := range map[string]time.Duration{"first cell": 0, "last cell": time.Minute - 3} {
		rows := laneRows(judged(t, "s", "l",
			event(start, "A", history.Acquired), event(start+1, "A", history.Left),
			event(start+2, "B", history.Acquired), event(time.Minute, "B", history.Left)))
		a, b := strings.LastIndex(string(rows["A"]), "="), strings.Index(string(rows["B"]), "=")
		assert.GreaterOrEqual(t, a, 0, name)
		assert.Greater(t, b, a, name)
	}
}

func TestAttemptShowsEachVoteAndASumThatAddsUp(t *testing.T) {
	e := event(0, "A", history.Acquired)
	e.Votes = []history.Vote{{Node: "node 1", Outcome: "granted"}, {Node: "node 2", Outcome: "held"}, {Node: "node 3", Outcome: "granted"}}
	e.Validity = &history.Validity{TTL: time.Second, Elapsed: 1240 * time.Microsecond, Drift: 12040 * time.Microsecond}
	assert.Equal(t, []string{
		"2 of 3 votes: node 1, 3 granted; node 2 held",
		"valid for 1000 TTL - 1.2 voting - 12 drift = 986.8 ms",
	}, details(e))
}

func TestVerdictFollowsTheHistoryAndNotTheExpectation(t *testing.T) {
	r := broken(t, "s", "l")
	r.Expected = history.Exclusive
	story := plain.Story(r)
	assert.Contains(t, story, "Verdict: two-holders, data corrupted")
	assert.Contains(t, story, "A and B both held the lock for 100 ms. A overwrote B's update.")
	assert.Contains(t, story, "UNEXPECTED: this run should show exclusive.")
}

func TestARunInWhichEveryClientGaveUpSaysSo(t *testing.T) {
	story := plain.Story(judged(t, "s", "l",
		event(0, "A", history.Acquired), event(ms, "A", history.Lost),
		event(2*ms, "B", history.Acquired), event(3*ms, "B", history.Lost)))
	story = strings.Join(strings.Fields(story), " ")
	assert.Contains(t, story, "Verdict: no-progress")
	assert.Contains(t, story, "A and B lost the lease and gave an update up. Nobody wrote, so the data was not put to the test.")
	assert.NotContains(t, plain.Story(broken(t, "s", "l")), "Nobody wrote")
}

func TestGridOfHostileTextSteersNoTerminal(t *testing.T) {
	name := "x\x1b[2J"
	grid := plain.Grid([]run{aborted(name, name, name)})
	assert.Contains(t, grid, "aborted")
	assert.NotContains(t, grid, "\x1b")
}

func TestStoryOfHostileTextFitsAndSteersNoTerminal(t *testing.T) {
	story := plain.Story(hostile(t))
	assertFits(t, story)
	assert.NotContains(t, story, "\x1b")
	assert.NotContains(t, story, "\x00")
}

func TestColourChangesNothingButColour(t *testing.T) {
	runs := []run{broken(t, "s", "a"), safe(t, "s", "b")}
	draw := func(p Palette) string { return p.Story(runs[0]) + p.Grid(runs) }
	coloured := draw(Palette{Colour: true})
	assert.Contains(t, coloured, "\x1b[1;31mtwo-holders")
	assert.Equal(t, draw(plain), regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, ""))
}

func TestGridShowsFailuresSurprisesAndSkips(t *testing.T) {
	var order []lock.Contender
	for _, name := range []string{"a", "b", "unused", "c", "d", "e"} {
		order = append(order, lock.Contender{Name: name})
	}
	surprising := broken(t, "drift-beyond-budget", "e")
	surprising.Expected = history.Exclusive
	runs := []run{
		safe(t, "crash", "e"), broken(t, "crash", "a"), safe(t, "crash", "b"), safe(t, "crash", "c"), safe(t, "crash", "d"),
		skipped("crash", "etcd", "etcd is missing: install etcd-server"), surprising, aborted("drift-beyond-budget", "d", "the driver died"),
	}
	assert.Equal(t, `
                    a           b           c           d           e
crash               two-holders exclusive   exclusive   exclusive   exclusive
                     corrupted
drift-beyond-budget -           -           -           aborted     two-holders
                                                                     corrupted
                                                                     UNEXPECTED

                    etcd
crash               skipped

Under two-holders stands what became of the data. "-" was not run.

a            1 of 2 finished (1 two-holders), 1 not run; data corrupted in 1
b            1 of 2 finished (1 exclusive), 1 not run
c            1 of 2 finished (1 exclusive), 1 not run
d            1 of 2 finished (1 exclusive), 1 aborted
             the driver died
e            2 of 2 finished (1 exclusive, 1 two-holders); data corrupted in 1
etcd         0 of 2 finished, 2 not run
             etcd is missing:
             install etcd-server
drift-beyond-budget, e: UNEXPECTED: this run should show exclusive.
`, "\n"+plain.Grid(runs, order...))
}

func TestALeaseIsShownAsOverOnlyIfItIs(t *testing.T) {
	r := judged(t, "s", "l", event(0, "A", history.Acquired), event(time.Minute, "A", history.Left))
	r.TTL = time.Second
	assert.NotContains(t, plain.swimLanes(r), "lease over", "it may have renewed without saying so")
	r.FixedLease = true
	assert.Contains(t, plain.swimLanes(r), "lease over")

	acquired := event(0, "A", history.Acquired)
	acquired.ValidUntil = time.Second
	r = judged(t, "s", "l", acquired, event(ms, "A", history.Renewed), event(time.Minute, "A", history.Left))
	assert.NotContains(t, plain.swimLanes(r), "lease over", "its renewal did not say for how long")
}

func TestTheMoralFollowsFromTheRuns(t *testing.T) {
	about := history.About{Danger: "Keys get lost.", Defence: "Keep them."}
	held, broke, absent := safe(t, "s", "redlock"), broken(t, "s", "single"), skipped("s", "etcd", "")
	held.About, broke.About, absent.About = about, about, about
	held.Title = "quorumlock"
	assert.Equal(t, "This fault broke no lock here. Keep them.", moral([]run{absent, held}))
	assert.Equal(t, "This fault got the better of single. Keys get lost. Keep them.", moral([]run{held, broke}))
	refusing := held
	refusing.Verdict = history.Unavailable
	assert.Equal(t, "This fault made quorumlock refuse everybody. Keys get lost. Keep them.", moral([]run{refusing}))
	assert.Empty(t, moral([]run{absent}))
	assert.Contains(t, plain.Recap([]run{held, broke}), "  quorumlock ")
}
