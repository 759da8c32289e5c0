package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/report"
)

func newListCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Short:             "List the scenarios and the locks",
		Example:           "  redlock-demo list",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		Run: func(cmd *cobra.Command, _ []string) {
			p := paletteFor(cmd.OutOrStdout())
			entry := func(name, text string) { cmd.Print(report.Wrap(fmt.Sprintf("  %-21s", name), text)) }

			cmd.Println(p.Bold("Scenarios"))
			for _, s := range failover.Scenarios() {
				entry(s.Name, s.Summary)
			}
			cmd.Println("\n" + p.Bold("Locks"))
			for _, c := range allLocks() {
				if c.Deploy != nil {
					c.Summary += "; it faces " + strings.Join(slices.Sorted(maps.Keys(c.Expect)), ", ")
				} else if c.Title != "" {
					c.Summary = c.Title + ": " + c.Summary
				}
				entry(c.Name, c.Summary)
			}
			cmd.Println("\nRun one with: redlock-demo run SCENARIO [--lock NAME]")
		},
	}
}
