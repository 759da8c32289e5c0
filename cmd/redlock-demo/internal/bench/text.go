package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/failover/report"
)

// metricsPerTable is how many columns fit beside the contenders' names.
const metricsPerTable = 3

// Text lays the report out within report.Width columns.
func (r *Report) Text(p report.Palette) string {
	var b strings.Builder
	m := r.Machine
	intro := fmt.Sprintf("%s, %d cores shared by servers and clients; %s, %s, Redis %s. Figures are medians of the rounds, ± half their range. A row with / is the first lock divided by that one.", m.CPU, m.Cores, m.Platform, m.Go, m.Redis)
	if !r.Full {
		intro += " These sizes are reduced; --full has the large ones."
	}
	b.WriteString(report.Wrap("", intro))

	for _, w := range r.Workloads {
		w.write(&b, p)
	}
	b.WriteString("\n")
	if r.hasPeers {
		b.WriteString(report.Wrap("", "etcd, ZooKeeper and MySQL sync every write to disk; the Redis nodes sync nothing."))
	}
	for _, skip := range r.Skipped {
		b.WriteString(report.Wrap("", "Skipped "+skip.Lock+": "+skip.Reason))
	}
	paint := p.Good
	if r.Violations > 0 {
		paint = p.Bad
	}
	fmt.Fprintln(&b, paint(fmt.Sprintf("Exclusion: %s violations in %s checks.", grouped(r.Violations), grouped(r.checks))))
	return b.String()
}

func (w WorkloadResult) write(b *strings.Builder, p report.Palette) {
	fmt.Fprintf(b, "\n%s %s\n%s", p.Bold(w.Name), p.Dim(fmt.Sprintf("(rounds: %d)", w.Rounds)), report.Wrap("  ", w.Description))
	for metrics := range slices.Chunk(w.metrics, metricsPerTable) {
		header := row("", metrics, func(m metric) (string, string) { return m.label, "" })
		fmt.Fprintln(b, p.Dim(header))
		for _, r := range w.Results {
			fmt.Fprintln(b, row(report.Title(r.Lock), metrics, r.cell))
		}
		for _, r := range w.Results[1:] {
			fmt.Fprintln(b, row(" / "+report.Title(r.Lock), metrics, func(m metric) (string, string) { return w.Results[0].ratio(m, r), "" }))
		}
	}
	for _, r := range w.Results {
		if r.Errors > 0 {
			b.WriteString(report.Wrap("  ", fmt.Sprintf("%s reported %s errors, first: %.120s", report.Title(r.Lock), grouped(r.Errors), r.FirstError)))
		}
		if r.Violations > 0 {
			fmt.Fprintln(b, p.Bad(fmt.Sprintf("  %s let in too many holders %s times", report.Title(r.Lock), grouped(r.Violations))))
		}
	}
}

func row(name string, metrics []metric, cell func(metric) (value, spread string)) string {
	line := fmt.Sprintf("  %-19s", name)
	for _, m := range metrics {
		value, spread := cell(m)
		// A long label reaches into the column of the spread.
		line += fmt.Sprintf("%-19s", strings.TrimRight(fmt.Sprintf(" %11s %s", value, spread), " "))
	}
	return strings.TrimRight(line, " ")
}

func (r LockResult) cell(m metric) (value, spread string) {
	s, ok := r.Metrics[m.name]
	if !ok {
		return "-", ""
	}
	if s.Max > s.Min && s.Median > 0 {
		spread = fmt.Sprintf("±%.0f%%", math.Min(999, 50*(s.Max-s.Min)/s.Median))
	}
	return m.format(s.Median), spread
}

func (r LockResult) ratio(m metric, baseline LockResult) string {
	own, measured := r.Metrics[m.name]
	if !measured || baseline.Metrics[m.name].Median <= 0 {
		return "-"
	}
	return times(own.Median / baseline.Metrics[m.name].Median)
}
