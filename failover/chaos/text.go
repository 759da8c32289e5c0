package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/report"
)

var promises = []struct {
	check check.Rule
	text  string
}{
	{check.Exclusion, "no two leases of a name were valid at once"},
	{check.TokenOrder, "tokens were unique and rose"},
	{check.Register, "no update of the protected register was lost"},
	{check.Permits, "no more leases than permits were valid"},
	{check.Alone, "a holder of all permits was alone"},
	{Progress, "after healing, every worker made an update"},
}

// Text lays the result out within 80 columns, with a terminal's colours or without.
func (r *Result) Text(colour bool) string {
	p := report.Palette{Colour: colour}
	var b strings.Builder
	name := r.title
	if r.Cluster {
		name += " on a Cluster"
	} else if r.OneServer {
		name += " on one server"
	}
	fmt.Fprintln(&b, p.Bold(fmt.Sprintf("%s, %d clients, seed %d, %s", name, clientCount, r.Seed, r.Duration)))
	fmt.Fprintf(&b, "\n%d acquisitions, %d writes, and %d writes that got no answer\n", r.Acquisitions, r.Writes, r.Unanswered)
	if r.Stalled >= ttl {
		fmt.Fprintf(&b, "This machine was stalled for %s, which tests a lock less.\n", r.Stalled.Round(time.Second))
	}
	fmt.Fprintln(&b, report.Wrap("", r.faultCounts()))

	for _, promise := range promises {
		n, applies := r.Checks[promise.check]
		verdict := p.Good("ok")
		switch {
		case !applies && promise.check == check.TokenOrder:
			verdict = p.Dim("no tokens")
		case r.PermitGrants == 0 && (promise.check == check.Permits || promise.check == check.Alone):
			continue
		case !applies:
			verdict = p.Warn("not tested")
		case n > 0:
			verdict = p.Bad(fmt.Sprintf("violations: %d", n))
		}
		fmt.Fprintf(&b, "  %-12s %-44s %s\n", promise.check, promise.text, verdict)
	}
	r.writeFirstFindings(&b, p)
	return b.String()
}

func (r *Result) faultCounts() string {
	counts := map[faults.Kind]int{}
	for _, f := range r.Schedule {
		counts[f.Kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.TrimSuffix(fmt.Sprintf("%d faults: %s", r.Faults, strings.Join(parts, ", ")), ": ")
}

// writeFirstFindings shows one finding for each check, since the rest are mostly alike.
func (r *Result) writeFirstFindings(b *strings.Builder, p report.Palette) {
	shown := map[check.Rule]bool{}
	for _, f := range r.Findings {
		if shown[f.Check] {
			continue
		}
		shown[f.Check] = true
		fmt.Fprintf(b, "\n%s\n", p.Bad(fmt.Sprintf("First violation of %s, on %q", f.Check, f.Name)))
		for _, fault := range f.Faults {
			fmt.Fprintf(b, "%9.3f s  %s\n", fault.At.Seconds(), p.Warn(fault.String()))
		}
		b.WriteString(report.Wrap(fmt.Sprintf("%9.3f s  ", f.At.Seconds()), f.Detail))
	}
}
