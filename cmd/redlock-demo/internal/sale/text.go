package sale

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorumlock/quorumlock/failover/report"
)

// A Summary is one or more sales that differ only in their guard.
type Summary struct {
	Fault   Fault // the one that was asked for
	Results []Result
	skipped []string
}

// Skip notes a guard that could not run.
func (s *Summary) Skip(guard string, reason error) {
	s.skipped = append(s.skipped, fmt.Sprintf("Skipped %s: %s.", report.Title(guard), reason))
}

var faultStories = map[Fault]string{
	"":             "The order for the last item lingers there, to give a rival its chance.",
	MasterFailover: "Just before the last item's write, a Redis master dies and a replica that got none of the sale's writes takes over.",
	ProcessPause:   "Just before the last item's write, its worker freezes past the lock's TTL.",
}

// Table says how the sales were run, and has a row for each.
func (s Summary) Table(p report.Palette) string {
	const row = "%-17s %6v %5v %8v %6v %8v %8v"
	var b strings.Builder
	first := s.Results[0]
	fmt.Fprintf(&b, "Buyers: %d. Stock: %d. Workers: %d. Database: %s.\n", first.Buyers, first.InitialStock, Workers, first.Database)
	fmt.Fprintf(&b, "Each order thinks for %s between its read and its write.\n", thinkTime)
	fmt.Fprintln(&b, report.Wrap("", faultStories[first.Fault]))
	fmt.Fprintln(&b, p.Bold(fmt.Sprintf(row, "", "", "final", "", "turned", "", "worst")))
	fmt.Fprintln(&b, p.Bold(fmt.Sprintf(row+"  outcome", "guard", "orders", "stock", "oversold", "away", "orders/s", "wait")))
	for _, r := range s.Results {
		paint := p.Bad
		switch r.Outcome {
		case Exact:
			paint = p.Good
		case Undersold, NoBuyers:
			paint = p.Warn
		}
		fmt.Fprintf(&b, row+"  %s\n", report.Title(r.Guard), r.Orders, r.Stock, r.Oversold, r.TurnedAway,
			fmt.Sprintf("%.0f", r.OrdersPerSecond), fmt.Sprintf("%.0fms", r.WorstWaitMS), paint(string(r.Outcome)))
	}
	return b.String()
}

// Notes is what the rows leave out, each after an empty line.
func (s Summary) Notes() (text string) {
	var notes, onMariaDB []string
	for _, r := range s.Results {
		if r.Database != s.Results[0].Database {
			onMariaDB = append(onMariaDB, r.Guard)
		}
		if r.Fault != s.Fault {
			notes = append(notes, report.Title(r.Guard)+": no order reached the last item, so the fault did not strike.")
		}
		if r.Errors > 0 {
			notes = append(notes, fmt.Sprintf("%s: %d orders failed, the first with: %s", report.Title(r.Guard), r.Errors, r.FirstError))
		}
	}
	if len(onMariaDB) > 0 {
		notes = append(notes, "On a MariaDB that was started for them: "+strings.Join(onMariaDB, ", ")+".")
	}
	for _, note := range append(notes, s.skipped...) {
		text += "\n" + report.Wrap("", note)
	}
	return text
}

// Surprises returns an error for each outcome that is not the expected one.
func (s Summary) Surprises() (err error) {
	for _, r := range s.Results {
		if r.Outcome != r.Expected {
			err = errors.Join(err, fmt.Errorf("%s: %s, expected %s", report.Title(r.Guard), r.Outcome, r.Expected))
		}
	}
	return err
}
