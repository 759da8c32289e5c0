// Package report draws recorded runs: as text for a terminal, as one HTML page
// and as SVG. It shows only what the history holds and judges nothing itself.
package report

import (
	"cmp"
	"strings"

	"github.com/quorumlock/quorumlock/failover/history"
)

// Width is the number of columns that text output stays within.
const Width = 80

// Title is what text calls a lock or a guard of that name. Flags and JSON say redlock.
func Title(name string) string { return strings.Replace(name, "redlock", "quorumlock", 1) }

// Palette colours text for a terminal. The zero value leaves text as it is.
// Pad text before colouring it: escape sequences count as width to fmt.
type Palette struct{ Colour bool }

// A tone is how welcome an outcome is, and in HTML the name of a class.
type tone string

const (
	good    tone = "good"
	warn    tone = "warn"
	bad     tone = "bad"
	neutral tone = "neutral"
)

// tones has the verdicts, the states of the data and the kinds of event that are not neutral.
// A verdict has the same tone for every lock, expected or not.
var tones = map[string]tone{
	string(history.Exclusive): good, string(history.Intact): good, string(history.Fenced): good,
	string(history.Unavailable): warn, string(history.Stuck): warn, string(history.NoProgress): warn,
	string(history.Fault): warn, string(history.Repair): warn,
	string(history.TwoHolders): bad, string(history.Corrupted): bad,
}

func toneOf[Word ~string](w Word) tone { return cmp.Or(tones[string(w)], neutral) }

// Good marks a safe outcome.
func (p Palette) Good(s string) string { return p.paint("32", s) }

// Bad marks a broken promise.
func (p Palette) Bad(s string) string { return p.paint("1;31", s) }

// Warn marks a fault, or an outcome that is safe but unwelcome.
func (p Palette) Warn(s string) string { return p.paint("33", s) }

// Bold marks a heading.
func (p Palette) Bold(s string) string { return p.paint("1", s) }

// Dim marks a detail.
func (p Palette) Dim(s string) string { return p.paint("2", s) }

func (p Palette) toned(t tone) func(string) string {
	return map[tone]func(string) string{good: p.Good, warn: p.Warn, bad: p.Bad, neutral: strings.Clone}[t]
}

func (p Palette) paint(code, s string) string {
	if !p.Colour || s == "" {
		return s
	}
	return "\x1b[" + code + "m" + s + "\x1b[0m"
}
