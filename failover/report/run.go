package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
)

// run is short for the type that this package draws.
type run = history.Result

// finished reports whether the run has a history to show.
func finished(r run) bool { return r.Verdict != "" && r.Verdict != history.Skipped }

// title is what the run's lock is called.
func title(r run) string { return history.Printable(cmp.Or(r.Title, r.Lock)) }

// Label is the verdict, or what stands in its place.
func Label(r history.Result) string { return cmp.Or(string(r.Verdict), string(history.Aborted)) }

const emulated = "The clock fault was emulated; install faketime for a real one."

// meanings leaves two holders to the overlaps, which say who they were.
var meanings = map[history.Verdict]string{
	history.Exclusive:   "Never two holders, and the lock could be taken again afterwards.",
	history.Unavailable: "The lock was free, but nobody could take it.",
	history.NoProgress:  "The lock was granted, but its holder could not finish an update.",
	history.Stuck:       "Nobody was using the lock, but it never came free.",
}

// findings explains the outcome in sentences.
func findings(r run) []string {
	if !finished(r) {
		return []string{r.Reason}
	}
	var says []string
	if meaning, ok := meanings[r.Verdict]; ok {
		says = append(says, meaning)
	}
	for _, o := range r.Overlaps {
		says = append(says, fmt.Sprintf("%s and %s both held the lock for %s.", o.First, o.Second, millis(o.To-o.From)))
	}
	for _, l := range r.LostUpdates {
		says = append(says, fmt.Sprintf("%s overwrote %s's update.", l.Writer, l.Victim))
	}
	for _, e := range r.Events {
		if e.Kind == history.Fenced {
			says = append(says, fmt.Sprintf("The counter refused %s's stale fencing token.", e.Lane))
		}
	}
	says = append(says, unfinishedWork(r.Events)...)
	if r.Emulated {
		says = append(says, emulated)
	}
	return says
}

// unfinishedWork keeps data that nobody wrote from passing for data that was protected.
func unfinishedWork(events []history.Event) (says []string) {
	var quitters []string
	updating, writes := map[string]bool{}, 0
	for _, e := range events {
		switch e.Kind {
		case history.Acquired:
			updating[e.Lane] = true
		case history.Write:
			updating[e.Lane] = false
			writes++
		case history.Lost:
			if updating[e.Lane] && !slices.Contains(quitters, e.Lane) {
				quitters = append(quitters, e.Lane)
			}
		}
	}
	if len(quitters) > 0 {
		says = append(says, strings.Join(quitters, " and ")+" lost the lease and gave an update up.")
	}
	if writes == 0 {
		says = append(says, "Nobody wrote, so the data was not put to the test.")
	}
	return says
}

// surprise says what was expected of a run that showed something else, or nothing.
func surprise(r run) string {
	if r.AsExpected() || !finished(r) {
		return ""
	}
	var expected []string
	if r.Expected != "" {
		expected = append(expected, string(r.Expected))
	}
	if r.ExpectedData != "" {
		expected = append(expected, "data "+string(r.ExpectedData))
	}
	return "UNEXPECTED: this run should show " + strings.Join(expected, ", ") + "."
}

// details spells out the votes and the validity sum of an attempt.
func details(e history.Event) []string {
	var lines []string
	if len(e.Votes) > 0 {
		lines = append(lines, tally(e.Votes))
	}
	// A refusal's sum matters only when it is the reason for the refusal.
	if v := e.Validity; v != nil && (e.Kind == history.Acquired || v.Left() <= 0) {
		// The terms are rounded first, so that the printed sum adds up.
		rounded := history.Validity{TTL: v.TTL.Round(tick), Elapsed: v.Elapsed.Round(tick), Drift: v.Drift.Round(tick)}
		lines = append(lines, fmt.Sprintf("valid for %s TTL - %s voting - %s drift = %s",
			number(rounded.TTL), number(rounded.Elapsed), number(rounded.Drift), millis(rounded.Left())))
	}
	return lines
}

// tally names the nodes behind each answer: "1 of 3 votes: node 1 granted; node 2, 3 held".
func tally(votes []history.Vote) string {
	groups := groupBy(votes, func(v history.Vote) string { return v.Outcome })
	rank := map[string]int{"granted": -1, "pending": 1}
	slices.SortStableFunc(groups, func(a, b []history.Vote) int { return rank[a[0].Outcome] - rank[b[0].Outcome] })

	granted := 0
	var answers []string
	for _, same := range groups {
		if same[0].Outcome == "granted" {
			granted = len(same)
		}
		answers = append(answers, voters(same)+" "+same[0].Outcome)
	}
	if len(votes) == 1 {
		return "vote: " + answers[0]
	}
	return fmt.Sprintf("%d of %d votes: %s", granted, len(votes), strings.Join(answers, "; "))
}

// voters says "node" once for a row of numbered nodes.
func voters(votes []history.Vote) string {
	names := make([]string, len(votes))
	for i, v := range votes {
		names[i] = v.Node
		if i > 0 && strings.HasPrefix(votes[i-1].Node, "node ") {
			names[i] = strings.TrimPrefix(v.Node, "node ")
		}
	}
	return strings.Join(names, ", ")
}

// groupBy keeps the order in which the keys first appear.
func groupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	for _, item := range items {
		i := slices.IndexFunc(groups, func(g []T) bool { return key(g[0]) == key(item) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// tick is the precision to which times are shown.
const tick = 100 * time.Microsecond

func number(d time.Duration) string {
	return strconv.FormatFloat(float64(d.Round(tick))/float64(time.Millisecond), 'f', -1, 64)
}

func millis(d time.Duration) string { return number(d) + " ms" }

// timestamp always has its decimal, so that a column of them lines up.
func timestamp(d time.Duration) string {
	return fmt.Sprintf("%.1f", float64(d)/float64(time.Millisecond))
}

// overstay is the instant from which a holder certainly had no lease, or the section's end.
// A lock that keeps no track may have renewed without saying so.
func overstay(r run, s history.Section) time.Duration {
	switch {
	case s.ValidUntil != 0:
		return min(max(s.ValidUntil, s.From), s.To)
	case r.FixedLease:
		return min(s.From+r.TTL, s.To)
	}
	return s.To
}

// moral follows from the runs of one scenario: it names the danger only if some lock met it.
func moral(runs []run) string {
	var last run
	var stopped, broken []string
	for _, r := range runs {
		if !finished(r) || r.Danger == "" {
			continue
		}
		last = r
		if r.Verdict == history.Unavailable {
			stopped = append(stopped, title(r))
		} else if r.Verdict != history.Exclusive {
			broken = append(broken, title(r))
		}
	}
	switch {
	case last.Danger == "":
		return ""
	case len(broken) > 0:
		return "This fault got the better of " + strings.Join(broken, ", ") + ". " + last.Danger + " " + last.Defence
	case len(stopped) > 0:
		return "This fault made " + strings.Join(stopped, ", ") + " refuse everybody. " + last.Danger + " " + last.Defence
	}
	return "This fault broke no lock here. " + last.Defence
}
