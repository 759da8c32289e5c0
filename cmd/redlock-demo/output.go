package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorumlock/quorumlock/failover/report"
)

// printResult prints a command's result as JSON, or else its text.
func printResult[T any](cmd *cobra.Command, asJSON bool, result T, text string) error {
	if !asJSON {
		_, err := io.WriteString(cmd.OutOrStdout(), text)
		return err
	}
	enc := json.NewEncoder(cmd.OutOrStdout())
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(result)
}

// unlessJSON returns stdout, or instead if stdout is kept for JSON. Writes need no
// check: stdout cancels the command's context when it fails.
func unlessJSON(cmd *cobra.Command, asJSON bool, instead io.Writer) io.Writer {
	if asJSON {
		return instead
	}
	return cmd.OutOrStdout()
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

const eraseLine = "\r\x1b[K"

// showProgress says on stderr what a long command is doing. A terminal gets one line that is
// rewritten, and a log gets a line for each call. It makes one write, so goroutines may share it.
func showProgress(cmd *cobra.Command, format string, args ...any) {
	// A line that wrapped could not be erased.
	status := fmt.Sprintf("%.*s", report.Width-1, fmt.Sprintf(format, args...))
	if isTerminal(cmd.ErrOrStderr()) {
		cmd.PrintErr(eraseLine + status)
	} else {
		cmd.PrintErrln(status)
	}
}

// clearProgress removes that line from a terminal. Call it before printing results.
func clearProgress(cmd *cobra.Command) {
	if isTerminal(cmd.ErrOrStderr()) {
		cmd.PrintErr(eraseLine)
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
