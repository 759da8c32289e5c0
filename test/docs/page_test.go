// Package docs_test holds the manual to what it says. It checks the redlock-demo
// commands that the pages quote and what they claim, and follows the links.
package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root          = "../.."
	program       = "redlock-demo"
	englishReadme = "README.md"
	chineseReadme = "README.zh-CN.md"
	englishGuide  = "docs/interview.md"
	chineseGuide  = "docs/interview.zh-CN.md"
)

// page is a Markdown file. prose and shell each have as many lines as the file,
// so that a failure can name its line.
type page struct {
	path  string // from the top of the repository
	prose string // what is outside fenced blocks
	shell string // what is inside sh blocks
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(t, err)
	return string(text)
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	return parsePage(path, readFile(t, path))
}

func parsePage(path, text string) page {
	lines := strings.Split(text, "\n")
	prose, shell := make([]string, len(lines)), make([]string, len(lines))
	var fenced, inShell bool
	for i, line := range lines {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence:
			fenced, inShell = !fenced, language == "sh"
		case inShell:
			shell[i] = line
		case !fenced:
			prose[i] = line
		}
	}
	return page{path, strings.Join(prose, "\n"), strings.Join(shell, "\n")}
}

// quote is a command line, and the comment after it.
type quote struct {
	path           string
	line           int
	command, claim string
}

func (q quote) String() string { return fmt.Sprintf("%s:%d", q.path, q.line) }

var codeSpan = regexp.MustCompile("`[^`]+`")

// quotes returns, in order, every line of an sh block and every code span
// that gives redlock-demo arguments.
func (p page) quotes() []quote {
	var all []quote
	add := func(line int, text string) {
		command, claim, _ := strings.Cut(strings.Join(strings.Fields(text), " "), " #")
		all = append(all, quote{p.path, line, command, strings.TrimSpace(claim)})
	}
	for i, line := range strings.Split(p.shell, "\n") {
		if strings.TrimSpace(line) != "" {
			add(i+1, line)
		}
	}
	for _, at := range codeSpan.FindAllStringIndex(p.prose, -1) {
		text := p.prose[at[0]+1 : at[1]-1]
		if words := strings.Fields(text); len(words) > 1 && words[0] == program {
			add(1+strings.Count(p.prose[:at[0]], "\n"), text)
		}
	}
	slices.SortStableFunc(all, func(a, b quote) int { return a.line - b.line })
	return all
}

func (p page) demoQuotes() []quote {
	return slices.DeleteFunc(p.quotes(), func(q quote) bool { return strings.Fields(q.command)[0] != program })
}

func TestWhatCountsAsAQuotedCommand(t *testing.T) {
	p := parsePage("p.md", strings.Join([]string{
		"`redlock-demo` has `redlock-demo run",
		"eviction  # two-holders` and `redlock status x`.",
		"```sh",
		"redlock-demo",
		"make demo",
		"  redlock-demo sale   --guard none  # oversold",
		"```",
		"```text",
		"redlock-demo run SCENARIO, or `redlock-demo list`",
		"```",
	}, "\n"))

	assert.Equal(t, []quote{
		{"p.md", 1, "redlock-demo run eviction", "two-holders"},
		{"p.md", 4, "redlock-demo", ""},
		{"p.md", 6, "redlock-demo sale --guard none", "oversold"},
	}, p.demoQuotes())
}
