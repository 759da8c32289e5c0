package main

import "github.com/spf13/cobra"

const storyOpening = `Clients A and B each take a lock, read a counter and write it back plus one.
While A has the lock, a real Redis master is killed before the lock has reached
its replica, and the replica takes over. Does the lock still keep B out?

First the textbook lock, on that master alone. Then a quorum lock: it needs the
votes of 3 nodes out of 5, and does not wait for the rest ("pending").
`

const storyNext = `  redlock-demo run master-failover --step   the same fault, one step at a time
  redlock-demo run node-restart             a fault that breaks plain Redlock
  redlock-demo run process-pause            a fault that breaks this lock too
  redlock-demo matrix --html report.html    every fault and lock, with timelines
  redlock-demo learn --start python mylock  write a lock yourself, in 12 levels
  redlock-demo list                         all scenarios and locks
`

// tellStory is the command without arguments: one fault, first on one master, then on a quorum.
func tellStory(cmd *cobra.Command, backend string) error {
	flags := trialFlags{scenarios: []string{"master-failover"}, locks: []string{"single", "redlock"}, backend: backend, mustRun: true}
	return flags.tell(cmd, storyOpening, "\n"+paletteFor(cmd.OutOrStdout()).Bold("Try next")+"\n"+storyNext)
}
