package main

import (
	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func newInitCommand(f *fleet) *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Let new servers vote at once",
		Long: `Let new servers vote at once, without waiting out the rejoin delay.

A new server looks just like one that was wiped under a held lock. By running
this you vouch that no lock is held. So run it by hand when you set the servers
up, and never from a service's start-up.

Every node must answer and be new. Otherwise the exit status is 69. If every
node votes already, it does nothing.`,
		Example: "  redlock init --nodes redis1,redis2,redis3",
		Args:    cobra.NoArgs,
		RunE: f.using(func(cmd *cobra.Command, locker *redlock.Locker, _ []string) error {
			return locker.Init(cmd.Context())
		}),
	}
}
