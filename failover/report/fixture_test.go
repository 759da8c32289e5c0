package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/history"
)

const ms = time.Millisecond

func event(at time.Duration, lane string, kind history.Kind) history.Event {
	return history.Event{At: at, Lane: lane, Kind: kind, Text: string(kind)}
}

// judged makes a run of events, with the real checker's findings.
func judged(t *testing.T, scenario, lock string, events ...history.Event) run {
	t.Helper()
	found, err := check.History(events)
	require.NoError(t, err)
	r := run{Scenario: scenario, Lock: lock, Findings: found, Events: events, Duration: events[len(events)-1].At}
	for _, same := range groupBy(events, func(e history.Event) string { return e.Lane }) {
		r.Lanes = append(r.Lanes, history.Lane{Name: same[0].Lane, Client: len(r.Lanes) < 2})
	}
	return r
}

// overlapping lasts 650 ms, which is 10 ms for each cell of a text timeline.
// A's lease ends at 200 ms; B is inside with it from 300 to 400 ms.
func overlapping(a, b, node string) []history.Event {
	acquired := event(0, a, history.Acquired)
	acquired.ValidUntil = 200 * ms
	write := func(at time.Duration, lane string) history.Event {
		return history.Event{At: at, Lane: lane, Kind: history.Write, Value: 1}
	}
	return []history.Event{
		acquired, event(10*ms, a, history.Read), event(50*ms, b, history.Refused),
		event(100*ms, node, history.Fault), event(150*ms, node, history.Repair),
		event(300*ms, b, history.Acquired), event(310*ms, b, history.Read), write(390*ms, b),
		event(400*ms, b, history.Left), write(490*ms, a), event(500*ms, a, history.Left),
		event(650*ms, node, history.Note),
	}
}

func broken(t *testing.T, scenario, lock string) run {
	t.Helper()
	return judged(t, scenario, lock, overlapping("A", "B", "node 1")...)
}

func safe(t *testing.T, scenario, lock string) run {
	t.Helper()
	return judged(t, scenario, lock,
		event(0, "A", history.Acquired), event(10*ms, "A", history.Left),
		event(20*ms, "B", history.Acquired), event(30*ms, "B", history.Left))
}

func skipped(scenario, lock, reason string) run {
	return run{
		Scenario: scenario, Lock: lock, Findings: history.Findings{Verdict: history.Skipped}, Reason: reason,
	}
}

func aborted(scenario, lock, reason string) run {
	return run{Scenario: scenario, Lock: lock, Status: history.Aborted, Reason: reason}
}

// markup tries to leave a text node, an attribute, a title and a style sheet.
const markup = `"'></title></text></svg></style><img src=x onerror="document.title='run'"><script>document.title='run'</script>&amp;]]>`

// hostile has markup and control characters in every string of a run.
func hostile(t *testing.T) run {
	t.Helper()
	text := markup + "\x1b[2J\x00\n"
	events := overlapping("A"+text, "B"+text, "node"+text)
	for i := range events {
		events[i].Text = text
		events[i].Votes = []history.Vote{{Node: text, Outcome: text, Detail: text}}
	}
	r := judged(t, markup, markup, events...)
	r.ScenarioSummary, r.Danger, r.LockSummary = text, text, text
	return r
}
