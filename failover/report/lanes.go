package report

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
)

// The timeline is plain ASCII: block characters are twice as wide in East Asian terminals.
const (
	glyphHolds   = '='
	glyphStale   = '~'
	glyphOverlap = '#'
	glyphRefused = 'o'
	glyphFault   = 'X'
	glyphRepair  = '+'
	glyphServer  = '.'

	laneNameWidth = 10
	laneMargin    = 2 + laneNameWidth + 1
	// spareCells take what is pushed past the end of the axis to stay visible.
	spareCells = 2
	laneCells  = Width - laneMargin - spareCells
)

var glyphMeanings = []struct {
	glyph   byte
	meaning string
	tone    tone
}{
	{glyphHolds, "holds", good}, {glyphStale, "lease over", warn}, {glyphOverlap, "TWO HOLDERS", bad},
	{glyphRefused, "refused", neutral}, {glyphFault, "fault", warn}, {glyphRepair, "repair", warn},
}

// swimLanes draws a run to scale, one row for each client and server.
func (p Palette) swimLanes(r run) string {
	rows := laneRows(r)
	var b strings.Builder
	var drawn []byte
	for _, lane := range r.Lanes {
		row := bytes.TrimRight(rows[lane.Name], " ")
		drawn = append(drawn, row...)
		line := fmt.Sprintf("  %-*.*s %s", laneNameWidth, laneNameWidth, history.Printable(lane.Name), p.glyphs(row))
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	margin, end := strings.Repeat(" ", laneMargin), " "+millis(r.Duration)
	b.WriteString(margin + p.Dim("0 "+strings.Repeat("-", laneCells-3-len(end))+">"+end) + "\n")

	var legend []string
	for _, g := range glyphMeanings {
		if slices.Contains(drawn, g.glyph) {
			legend = append(legend, p.glyphs([]byte{g.glyph})+" "+g.meaning)
		}
	}
	return b.String() + margin + strings.Join(legend, "  ") + "\n"
}

func laneRows(r run) map[string][]byte {
	rows := map[string][]byte{}
	for _, lane := range r.Lanes {
		rows[lane.Name] = bytes.Repeat([]byte{' '}, laneCells+spareCells)
		if !lane.Client {
			copy(rows[lane.Name], bytes.Repeat([]byte{glyphServer}, laneCells))
		}
	}
	cell := func(at time.Duration) int { return min(int(at*laneCells/max(r.Duration, 1)), laneCells-1) }
	fill := func(lane string, from, to int, glyph byte) {
		for i := from; i < min(to, len(rows[lane])); i++ {
			rows[lane][i] = glyph
		}
	}

	// Rounding to cells must neither hide a short section or overlap, nor make
	// two holders that took turns share a column.
	ends := make([]int, len(r.Sections))
	for i, s := range r.Sections {
		from := cell(s.From)
		for j, earlier := range r.Sections[:i] {
			if earlier.To <= s.From {
				from = max(from, ends[j])
			}
		}
		ends[i] = max(cell(s.To), from+1)
		fill(s.Client, from, ends[i], glyphHolds)
		fill(s.Client, max(cell(overstay(r, s)), from+1), cell(s.To), glyphStale)
	}
	for _, o := range r.Overlaps {
		for _, lane := range []string{o.First, o.Second} {
			fill(lane, cell(o.From), max(cell(o.To), cell(o.From)+1), glyphOverlap)
		}
	}
	marks := map[history.Kind]byte{
		history.Refused: glyphRefused, history.GaveUp: glyphRefused, history.Fault: glyphFault, history.Repair: glyphRepair,
	}
	for _, e := range r.Events {
		glyph, marked := marks[e.Kind]
		row := rows[e.Lane]
		if !marked || row == nil {
			continue
		}
		// A mark gives way to a fault or an overlap in its cell, by moving on.
		at := cell(e.At)
		if row[at] == glyphOverlap || row[at] == glyphFault {
			at++
		}
		fill(e.Lane, at, at+1, glyph)
	}
	return rows
}

// glyphs colours each stretch of one glyph.
func (p Palette) glyphs(row []byte) string {
	text := string(row)
	for _, g := range glyphMeanings {
		text = regexp.MustCompile(regexp.QuoteMeta(string(g.glyph))+"+").ReplaceAllStringFunc(text, p.toned(g.tone))
	}
	return text
}
