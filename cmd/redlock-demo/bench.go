package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/bench"
	"github.com/quorumlock/quorumlock/failover/locks/peers"
)

func newBenchCommand() *cobra.Command {
	cfg := bench.Config{Peers: peers.Contenders()}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure this lock beside others, on real servers",
		Long: `Measure this lock beside others, on real servers.

The contenders take turns; trust the ratios, not the rates. The default sizes
take about three minutes, and --full about twenty. It exits 1 if a lock let in
too many holders.

Workloads:
  ` + strings.Join(bench.WorkloadNames(), "\n  "),
		Example: `  redlock-demo bench
  redlock-demo bench --workload distinct-names --lock redlock,redsync-failfast
  redlock-demo bench --full --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Progress = func(turn, total int, workload, lock string) {
				showProgress(cmd, "[%d/%d] %s: %s", turn, total, workload, lock)
			}
			result, err := bench.Run(cmd.Context(), cfg)
			clearProgress(cmd)
			if err != nil {
				return err
			}
			if result.Violations > 0 {
				err = fmt.Errorf("a lock let in too many holders %d times", result.Violations)
			}
			return cmp.Or(printResult(cmd, asJSON, result, result.Text(paletteFor(cmd.OutOrStdout()))), err)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&cfg.Workloads, "workload", nil, "run only these `NAMES` (default all)")
	flags.StringSliceVar(&cfg.Locks, "lock", nil, "measure only these `NAMES` (default all)")
	flags.IntVar(&cfg.Rounds, "rounds", bench.DefaultRounds, "turns for each contender")
	flags.DurationVar(&cfg.Duration, "duration", bench.DefaultDuration, "one turn; scales the other sizes")
	flags.BoolVar(&cfg.Full, "full", false, "the largest sizes, and 5 rounds of 2s")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	limitFlag(cmd, "workload", bench.WorkloadNames()...)
	limitFlag(cmd, "lock", cfg.LockNames()...)
	addCheck(cmd, func() error {
		if cfg.Full && !flags.Changed("rounds") {
			cfg.Rounds = bench.FullRounds
		}
		if cfg.Full && !flags.Changed("duration") {
			cfg.Duration = bench.FullDuration
		}
		return cfg.Validate()
	})
	return cmd
}
