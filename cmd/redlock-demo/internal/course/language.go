package course

import (
	"fmt"
	"strings"

	"github.com/quorumlock/quorumlock/failover/report"
)

// Language is what the course speaks.
type Language string

// The languages.
const (
	English Language = "en"
	Chinese Language = "zh"
)

// text is something said in both languages.
type text struct{ en, zh string }

func (l Language) say(t text) string {
	if l == Chinese {
		return t.zh
	}
	return t.en
}

func (l Language) sayf(format text, args ...any) string { return fmt.Sprintf(l.say(format), args...) }

// paragraph folds English prose to the terminal's width. An indented line is code, and Chinese
// has no spaces to break at, so those stay whole.
func (l Language) paragraph(prose string) string {
	const margin = "  "
	var b strings.Builder
	for line := range strings.SplitSeq(prose, "\n") {
		if l == Chinese || strings.HasPrefix(line, " ") {
			b.WriteString(margin + line + "\n")
		} else {
			b.WriteString(report.Wrap(margin, line))
		}
	}
	return b.String()
}
