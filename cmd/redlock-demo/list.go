package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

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

			cmd.Println(p.Bold("Scenarios, and the locks that each is meant for"))
			for _, s := range allScenarios() {
				entry(s.Name, s.Summary)
				entry("", "("+strings.Join(caseLocks(s), ", ")+")")
			}
			cmd.Println("\n" + p.Bold("Locks"))
			for _, c := range allLocks() {
				entry(c.Name, c.Summary)
			}
			cmd.Println("\nRun one with: redlock-demo run SCENARIO [--lock NAME]")
		},
	}
}
