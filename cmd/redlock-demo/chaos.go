package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/failover/chaos"
)

func newChaosCommand() *cobra.Command {
	var cfg chaos.Config
	var name, topology string
	var asJSON bool
	var exec execFlags
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Run clients under random faults, and check what they saw",
		Long: `Run clients under random faults, and check what they saw.

Four clients share eight lock names while servers are killed, frozen and wiped,
keys are evicted and deleted, a clock jumps, and links are cut and delayed. It
checks exclusion, token order and the protected register. Then it heals
everything and requires progress. A seed gives the same faults for every lock.

With --topology cluster the servers are a Redis Cluster, whose masters are
killed, frozen and replaced, and whose slots move.

It exits 1 on a violation, and also, with no verdict, if this machine was too
busy for any work to get done.

` + execHelp,
		Example: `  redlock-demo chaos
  redlock-demo chaos --lock redsync --seed 1
  redlock-demo chaos --topology cluster
  redlock-demo chaos --seed 1 --duration 10m --json
  redlock-demo chaos --exec 'php drivers/php/symfony.php' --quorum`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("seed") {
				cfg.Seed = rand.Int64N(1_000_000)
			}
			return runChaos(cmd, cfg, exec.again(name)+" --topology "+topology, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&name, "lock", "redlock", "the lock's `NAME`: redlock, redsync or single")
	flags.StringVar(&topology, "topology", "independent", "`NAME`: independent, one-server or cluster")
	flags.Int64Var(&cfg.Seed, "seed", 0, "`N` chooses the faults (default random)")
	flags.DurationVar(&cfg.Duration, "duration", 40*time.Second, "how long the faults go on, from 1s to 1h")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	exec.addTo(cmd)
	limitFlag(cmd, "lock", "redlock", "redsync", "single")
	limitFlag(cmd, "topology", "independent", "one-server", "cluster")
	addCheck(cmd, func() error {
		if exec.Line != "" && flags.Changed("lock") {
			return errors.New("give --lock or --exec, not both")
		}
		cfg.Contender, cfg.Cluster, cfg.OneServer = findLock(name), topology == "cluster", topology == "one-server"
		if exec.Line != "" {
			cfg.Contender = exec.Contender()
		}
		return cfg.Validate()
	})
	return cmd
}

// runChaos ends by showing the flags, which choose the same lock and topology again.
func runChaos(cmd *cobra.Command, cfg chaos.Config, flags string, asJSON bool) error {
	title := cmp.Or(cfg.Contender.Title, cfg.Contender.Name)
	// The seed comes first, so that a run that is interrupted can be repeated too.
	cmd.PrintErrf("Running %s under the faults of seed %d for %s.\n", title, cfg.Seed, cfg.Duration)
	cfg.Progress = func(f chaos.Fault, acquisitions int) {
		showProgress(cmd, "%5.1f s %6d acquired  %s", f.At.Seconds(), acquisitions, f)
	}
	result, err := chaos.Run(cmd.Context(), cfg)
	clearProgress(cmd)
	if err != nil {
		return err
	}
	text := result.Text(paletteFor(cmd.OutOrStdout()).Colour) +
		fmt.Sprintf("\nTo repeat these faults:\n  redlock-demo chaos %s --seed %d --duration %s\n", flags, result.Seed, result.Duration)
	if result.Violations > 0 {
		err = fmt.Errorf("%s broke; violations: %d", title, result.Violations)
	}
	return cmp.Or(printResult(cmd, asJSON, result, text), err)
}
