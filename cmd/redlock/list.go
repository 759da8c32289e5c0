package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func newListCommand(f *fleet) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list [flags] [PREFIX]",
		Short: "List the held locks and the done jobs",
		Long: `List the held locks and the done jobs whose names start with PREFIX.

PREFIX is plain text, not a pattern. Each held permit has a row under its lock's
name. Nothing is written. The exit status is 69 if too few nodes answer.`,
		Example: "  redlock list\n  redlock list --json order: | jq -r '.[].owner'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("expected at most one PREFIX")
			}
			return nil
		},
		RunE: f.using(func(cmd *cobra.Command, locker *redlock.Locker, args []string) error {
			list, err := locker.List(cmd.Context(), append(args, "")[0])
			if err != nil {
				return err
			}
			out := bufio.NewWriter(cmd.OutOrStdout()) // it keeps the first error for Flush
			if asJSON {
				err = printJSONList(out, list)
			} else {
				printList(out, list)
			}
			return errors.Join(err, outputError(out.Flush()))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array of what status prints")
	return cmd
}

// printList aligns a thousand rows at a time, so that a long list is never in memory as text.
func printList(w io.Writer, list []redlock.Status) {
	rows := [][]string{{"NAME", "STATE", "OWNER", "TIME LEFT", "WAITERS", "DONE FOR", "PERMITS"}}
	for page := range slices.Chunk(list, 1000) {
		for _, s := range page {
			r := newStatusReport(s)
			rows = append(rows, []string{r.Name, string(r.State), r.Owner, r.timeLeft(), strconv.Itoa(r.Waiters), r.doneFor(), r.permits()})
		}
		fmt.Fprint(w, table(rows))
		rows = nil
	}
}

// printJSONList prints one object on each line.
func printJSONList(w io.Writer, list []redlock.Status) error {
	fmt.Fprint(w, "[")
	for i, s := range list {
		text, err := toJSON(newStatusReport(s), "")
		if err != nil {
			return err
		}
		if i > 0 {
			fmt.Fprint(w, ",\n")
		}
		fmt.Fprint(w, text)
	}
	fmt.Fprintln(w, "]")
	return nil
}
