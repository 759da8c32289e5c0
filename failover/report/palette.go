// Package report draws recorded runs: as text for a terminal, as one HTML page
// and as SVG. It shows only what the history holds and judges nothing itself.
package report

// Width is the number of columns that text output stays within.
const Width = 80

// Palette colours text for a terminal. The zero value leaves text as it is.
// Pad text before colouring it: escape sequences count as width to fmt.
type Palette struct{ Colour bool }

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

func (p Palette) paint(code, s string) string {
	if !p.Colour || s == "" {
		return s
	}
	return "\x1b[" + code + "m" + s + "\x1b[0m"
}
