package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/failover/report"
)

func printJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// isTerminal reports whether w is a terminal that understands escape sequences.
func isTerminal(w io.Writer) bool {
	f, ok := w.(interface{ Fd() uintptr })
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// paletteFor colours text only for a terminal, and never under NO_COLOR.
func paletteFor(w io.Writer) report.Palette {
	return report.Palette{Colour: isTerminal(w) && os.Getenv("NO_COLOR") == ""}
}

// progress shows what a long command is doing, on stderr. A terminal gets one
// line that is rewritten, and a log gets a line for each update. It is safe for concurrent use.
type progress struct {
	mu      sync.Mutex
	w       io.Writer
	rewrite bool
}

func newProgress(w io.Writer) *progress {
	return &progress{w: w, rewrite: isTerminal(w)}
}

const eraseLine = "\r\x1b[K"

// Update replaces the status.
func (p *progress) Update(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A line that wrapped could not be erased.
	status := fmt.Sprintf("%.*s", report.Width-1, fmt.Sprintf(format, args...))
	if p.rewrite {
		_, _ = fmt.Fprint(p.w, eraseLine, status)
	} else {
		_, _ = fmt.Fprintln(p.w, status)
	}
}

// Clear removes the status from a terminal. Call it before printing results.
func (p *progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rewrite {
		_, _ = fmt.Fprint(p.w, eraseLine)
	}
}

// writeReport does nothing without a path.
func writeReport(cmd *cobra.Command, path string, render func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var b bytes.Buffer
	if err := render(&b); err != nil {
		return fmt.Errorf("draw %s: %w", path, err)
	}
	if err := os.WriteFile(path, b.Bytes(), 0o644); err != nil {
		return err
	}
	cmd.PrintErrln("Wrote", path)
	return nil
}
