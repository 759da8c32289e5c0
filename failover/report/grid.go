package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// grid has a row for each scenario and a column for each lock that has a run.
type grid struct {
	Columns []run // the first run of each lock
	Rows    []gridRow
}

type gridRow struct {
	Scenario, Summary string
	Cells             []*run // nil where the pair was not run
}

// newGrid puts the columns of first ahead of the others.
func newGrid(runs []run, first []lock.Contender) (g grid) {
	for _, same := range groupBy(runs, func(r run) string { return r.Lock }) {
		g.Columns = append(g.Columns, same[0])
	}
	rank := func(r run) uint {
		return uint(slices.IndexFunc(first, func(c lock.Contender) bool { return c.Name == r.Lock })) // -1 goes last
	}
	slices.SortStableFunc(g.Columns, func(a, b run) int { return cmp.Compare(rank(a), rank(b)) })
	for _, same := range byScenario(runs) {
		row := gridRow{same[0].Scenario, same[0].ScenarioSummary, make([]*run, len(g.Columns))}
		for _, r := range same {
			row.Cells[slices.IndexFunc(g.Columns, func(c run) bool { return c.Lock == r.Lock })] = &r
		}
		g.Rows = append(g.Rows, row)
	}
	return g
}

func byScenario(runs []run) [][]run { return groupBy(runs, func(r run) string { return r.Scenario }) }

// showsData reports whether the state of the data is news.
func showsData(r run) bool { return r.Verdict == history.TwoHolders || r.Data == history.Corrupted }

const (
	scenarioWidth = 20
	cellWidth     = 12
	locksPerBlock = (Width - scenarioWidth) / cellWidth
)

// Grid tabulates the verdicts, with the columns in the order of WriteHTML.
func (p Palette) Grid(runs []history.Result, contenders ...lock.Contender) string {
	var b strings.Builder
	whole := newGrid(runs, contenders)
	for from := 0; from < len(whole.Columns); from += locksPerBlock {
		to := min(from+locksPerBlock, len(whole.Columns))
		var heads []string
		for _, head := range whole.Columns[from:to] {
			heads = append(heads, fmt.Sprintf("%.*s", cellWidth-1, title(head)))
		}
		b.WriteString(p.Bold(gridLine("", heads)) + "\n")
		for _, row := range whole.Rows {
			b.WriteString(p.gridRow(row.Scenario, row.Cells[from:to]))
		}
		b.WriteString("\n")
	}
	b.WriteString(p.lines(Wrap("", `Under two-holders stands what became of the data. "-" was not run.`), p.Dim) + "\n")
	for _, r := range whole.Records() {
		b.WriteString(Wrap(fmt.Sprintf("%-*s ", cellWidth, r.Lock), r.Counts))
		for _, note := range r.Notes {
			b.WriteString(wrapReason(strings.Repeat(" ", cellWidth+1), note))
		}
	}
	for _, r := range runs {
		b.WriteString(p.lines(Wrap(history.Printable(r.Scenario)+", "+title(r)+": ", surprise(r)), p.Bad))
	}
	return b.String()
}

// gridRow has a line of verdicts, and below it those for the data and for surprises if there are any.
func (p Palette) gridRow(scenario string, cells []*run) string {
	if cmp.Or(cells...) == nil { // none of these locks has played it
		return ""
	}
	cell := func(text string, t tone) string {
		return p.toned(t)(text) + strings.Repeat(" ", max(cellWidth-width(text), 1))
	}
	var verdicts, data, surprises []string
	for _, r := range cells {
		verdict, state, surprised := cell("-", neutral), cell("", neutral), cell("", neutral)
		if r != nil {
			verdict = cell(Label(*r), toneOf(r.Verdict))
		}
		if r != nil && showsData(*r) {
			state = cell(" "+string(r.Data), toneOf(r.Data))
		}
		if r != nil && surprise(*r) != "" {
			surprised = cell(" UNEXPECTED", bad)
		}
		verdicts = append(verdicts, verdict)
		data = append(data, state)
		surprises = append(surprises, surprised)
	}
	lines := []string{gridLine(scenario, verdicts), gridLine("", data), gridLine("", surprises)}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n") + "\n"
}

func gridLine(label string, cells []string) string {
	line := fmt.Sprintf("%-*s", scenarioWidth, history.Printable(label))
	for _, cell := range cells {
		line += fmt.Sprintf("%-*s", cellWidth, cell)
	}
	return strings.TrimRight(line, " ")
}

// record sums up one lock's column.
type record struct {
	Lock, Counts string
	Notes        []string // why runs were aborted, skipped or emulated
}

// Records has one for each column.
func (g grid) Records() (records []record) {
	for i, head := range g.Columns {
		var runs []run
		var notes []string
		for _, row := range g.Rows {
			r := row.Cells[i]
			if r == nil {
				continue
			}
			runs = append(runs, *r)
			note := r.Reason
			if r.Emulated {
				note = emulated
			}
			if note != "" && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
		records = append(records, record{title(head), counts(runs, len(g.Rows)), notes})
	}
	return records
}

// counts accounts for every cell of a column, also for those without a run.
func counts(runs []run, cells int) string {
	done := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return !finished(r) })
	aborted := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.Verdict != "" })
	text := fmt.Sprintf("%d of %d finished", len(done), cells)
	var verdicts []string
	for _, same := range groupBy(done, Label) {
		verdicts = append(verdicts, fmt.Sprintf("%d %s", len(same), same[0].Verdict))
	}
	if len(done) > 0 {
		text += " (" + strings.Join(verdicts, ", ") + ")"
	}
	if len(aborted) > 0 {
		text += fmt.Sprintf(", %d aborted", len(aborted))
	}
	if notRun := cells - len(done) - len(aborted); notRun > 0 {
		text += fmt.Sprintf(", %d not run", notRun)
	}
	if slices.ContainsFunc(runs, showsData) {
		corrupted := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.Data != history.Corrupted })
		text += fmt.Sprintf("; data corrupted in %d", len(corrupted))
	}
	return text
}
