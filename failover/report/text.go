package report

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quorumlock/quorumlock/failover/history"
)

// Heading names the lock of a run and says what it is.
func (p Palette) Heading(name, summary string) string {
	return p.lines(Wrap("== ", name+": "+summary), p.Bold)
}

// Story tells one run: what happened, its timeline and its verdict.
func (p Palette) Story(r history.Result) string {
	if !finished(r) {
		return p.verdict(r)
	}
	return p.Events(r.Events) + "\n" + p.swimLanes(r) + "\n" + p.verdict(r)
}

// Events lists who did what and when.
func (p Palette) Events(events []history.Event) string {
	laneWidth := 0
	for _, e := range events {
		laneWidth = max(laneWidth, min(width(e.Lane), laneNameWidth))
	}
	var b strings.Builder
	for _, e := range events {
		margin := fmt.Sprintf("%7s ms  %-*.*s ", timestamp(e.At), laneWidth, laneWidth, history.Printable(e.Lane))
		b.WriteString(p.lines(Wrap(margin, e.Text), p.toned(toneOf(e.Kind))))
		for _, detail := range details(e) {
			b.WriteString(p.lines(Wrap(strings.Repeat(" ", width(margin)), detail), p.Dim))
		}
	}
	return b.String()
}

func (p Palette) verdict(r run) string {
	const indent = "           "
	text := "  Verdict: " + p.outcome(r) + "\n"
	if !finished(r) {
		return text + wrapReason(indent, r.Reason)
	}
	return text + Wrap(indent, strings.Join(findings(r), " ")) + p.lines(Wrap(indent, surprise(r)), p.Bad)
}

// Recap puts the outcomes of one scenario side by side, since the first has
// scrolled away by the end, and closes with their moral.
func (p Palette) Recap(runs []history.Result) string {
	var b strings.Builder
	if len(runs) > 1 {
		b.WriteString(p.Bold("== In short") + "\n\n")
		for _, r := range runs {
			fmt.Fprintf(&b, "  %-*s %s\n", cellWidth, title(r), p.outcome(r))
		}
		b.WriteString("\n")
	}
	return b.String() + Wrap("", moral(runs))
}

// outcome is the verdict and the state of the data, in a few words.
func (p Palette) outcome(r run) string {
	if !finished(r) {
		return Label(r)
	}
	return p.toned(toneOf(r.Verdict))(string(r.Verdict)) + ", " + p.toned(toneOf(r.Data))("data "+string(r.Data))
}

// lines colours each line on its own, which is what pagers need.
func (Palette) lines(text string, paint func(string) string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString(paint(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return b.String()
}

// Wrap breaks text into lines that fit Width. The first starts with margin, and
// the others with as many spaces. Empty text gives no line.
func Wrap(margin, text string) string {
	var b strings.Builder
	for _, line := range fold(text, max(Width-width(margin), Width/4)) {
		b.WriteString(margin + line + "\n")
		margin = strings.Repeat(" ", width(margin))
	}
	return b.String()
}

// wrapReason gives what follows the last colon a line of its own: it is a command to copy.
func wrapReason(indent, reason string) string {
	cut := strings.LastIndex(reason, ": ") + 1
	return Wrap(indent, reason[:cut]) + Wrap(indent, reason[cut:])
}

// fold breaks text at spaces, and inside a word only if that is longer than a line.
func fold(text string, room int) []string {
	var lines []string
	for word := range strings.FieldsSeq(history.Printable(text)) {
		if last := len(lines) - 1; last >= 0 && width(lines[last])+1+width(word) <= room {
			lines[last] += " " + word
			continue
		}
		for runes := []rune(word); len(runes) > 0; runes = runes[min(room, len(runes)):] {
			lines = append(lines, string(runes[:min(room, len(runes))]))
		}
	}
	return lines
}

func width(s string) int { return utf8.RuneCountInString(s) }
