package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/driver"
	"github.com/quorumlock/quorumlock/failover/chaos"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
)

func newChaosCommand() *cobra.Command {
	contenders := []lock.Contender{locks.Redlock(), locks.Redsync(), locks.Single()}
	var names []string
	for _, c := range contenders {
		names = append(names, c.Name)
	}
	var cfg chaos.Config
	var name string
	var asJSON bool
	var topology string
	topologies := []string{"independent", "cluster"}
	var exec driver.Command
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Run clients under random faults, and check what they saw",
		Long: `Run clients under random faults, and check what they saw.

Four clients share eight lock names while servers are killed, restarted and
frozen, and links are cut, delayed and made to lose replies. It checks
exclusion, token order and the protected register. Then it heals everything and
requires progress. A seed gives the same faults for every lock.

With --topology cluster the servers are a Redis Cluster, whose masters are
killed, frozen and replaced, and whose slots move.

It exits 1 if it finds a violation.

` + execHelp,
		Example: `  redlock-demo chaos
  redlock-demo chaos --lock redsync --seed 1
  redlock-demo chaos --topology cluster
  redlock-demo chaos --seed 1 --duration 10m --json
  redlock-demo chaos --exec 'php drivers/php/symfony.php' --quorum`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkName("lock", name, names); err != nil {
				return err
			}
			if err := checkName("topology", topology, topologies); err != nil {
				return err
			}
			cfg.Cluster = topology == "cluster"
			if err := cfg.Validate(); err != nil {
				return usageError{err}
			}
			cfg.Contender = contenders[slices.Index(names, name)]
			d, err := checkExec(cmd, exec)
			if err != nil {
				return err
			}
			if d != nil {
				cfg.Contender = d.Contender()
			}
			if !cmd.Flags().Changed("seed") {
				cfg.Seed = rand.Int64N(1_000_000)
			}
			return runChaos(cmd, cfg, d, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&name, "lock", names[0], "the lock's `NAME`: redlock, redsync or single")
	flags.StringVar(&topology, "topology", topologies[0], "`NAME` is independent or cluster")
	flags.Int64Var(&cfg.Seed, "seed", 0, "`N` chooses the faults (default random)")
	flags.DurationVar(&cfg.Duration, "duration", 40*time.Second, "how long the faults go on, from 1s to 1h")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	addExecFlags(cmd, &exec)
	cmd.MarkFlagsMutuallyExclusive("lock", "exec")
	completeFlag(cmd, "lock", names)
	completeFlag(cmd, "topology", topologies)
	return cmd
}

func runChaos(cmd *cobra.Command, cfg chaos.Config, d *driver.Command, asJSON bool) error {
	status := newProgress(cmd.ErrOrStderr())
	// The seed comes first, so that a run that is interrupted can be repeated too.
	cmd.PrintErrf("Running %s under the faults of seed %d for %s.\n", cfg.Contender.Name, cfg.Seed, cfg.Duration)
	cfg.Progress = func(s chaos.Status) {
		status.Update("%5.1f s %6d acquired  %s", s.Elapsed.Seconds(), s.Acquisitions, s.Fault)
	}
	var result *chaos.Result
	err := withLock(cmd.Context(), cfg.Contender, d, func(ctx context.Context, c lock.Contender) (err error) {
		cfg.Contender = c
		result, err = chaos.Run(ctx, cfg)
		return err
	})
	status.Clear()
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(cmd.OutOrStdout(), result)
	} else {
		cmd.Print(result.Text(paletteFor(cmd.OutOrStdout()).Colour))
		which := "--lock " + result.Lock
		if d != nil {
			which = d.Quoted()
		}
		if cfg.Cluster {
			which += " --topology cluster"
		}
		cmd.Printf("\nTo repeat these faults:\n  redlock-demo chaos %s --seed %d --duration %s\n", which, result.Seed, result.Duration)
	}
	if err == nil && result.Violations > 0 {
		return fmt.Errorf("%s broke; violations: %d", result.Lock, result.Violations)
	}
	return err
}
