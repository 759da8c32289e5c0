package main

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
	"github.com/quorumlock/quorumlock/failover/report"
)

func newMatrixCommand() *cobra.Command {
	var flags trialFlags
	cmd := &cobra.Command{
		Use:   "matrix",
		Short: "Put every lock through every fault, and print the grid",
		Long: `Run every scenario against every lock that can face it, and print the grid.

A lock whose servers are not installed is skipped, with what to install.
Progress goes to stderr.

` + execHelp,
		Example: `  redlock-demo matrix --html report.html
  redlock-demo matrix --lock naive,single,single-wait,redsync,redlock
  redlock-demo matrix --lock redlock --json
  redlock-demo matrix --exec 'php drivers/php/symfony.php' --quorum`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			runs, err := flags.runMatrix(cmd, flags.plan())
			if len(runs) == 0 {
				return err
			}
			grid := paletteFor(cmd.OutOrStdout()).Grid(runs, flags.contenders()...)
			hint := "\nSee what happened in a cell: redlock-demo run SCENARIO " + flags.again("NAME") + "\n"
			return errors.Join(err, flags.publish(cmd, runs, grid+hint))
		},
	}
	cmd.Flags().StringSliceVar(&flags.scenarios, "scenario", scenarioNames(), "only these scenarios, as `NAME,...`")
	cmd.Flags().Lookup("scenario").DefValue = "all"
	limitFlag(cmd, "scenario", scenarioNames()...)
	flags.addTo(cmd)
	return cmd
}

// runMatrix returns a run for each trial, and the errors of those that were aborted. One
// that fails does not cost the user the rest, unless it shows that a driver is of no use.
func (f *trialFlags) runMatrix(cmd *cobra.Command, trials []trial) ([]failover.Result, error) {
	ctx := cmd.Context()
	defer clearProgress(cmd)
	showProgress(cmd, "[0/%d] starting servers", len(trials))
	runs, errs := make([]failover.Result, len(trials)), make([]error, len(trials))
	var done atomic.Int32
	var driverFailed atomic.Bool
	var group errgroup.Group
	group.SetLimit(failover.Parallelism)
	for i, t := range trials {
		untried := func() bool { return t.lock.Name == driver.Name && !f.HasGranted() }
		group.Go(func() error {
			if untried() && driverFailed.Load() {
				runs[i] = failover.Skipped(t.scenario, t.lock, "the driver never got a lock, so the rest was not run")
			} else if ctx.Err() == nil {
				runs[i], errs[i] = f.run(ctx, t, failover.Options{})
			}
			if errs[i] != nil && untried() && driverFailed.Swap(true) {
				errs[i] = nil // once is enough
			}
			if ctx.Err() == nil {
				showProgress(cmd, "[%d/%d] %s, %s: %s", done.Add(1), len(trials), t.scenario, cmp.Or(t.lock.Title, t.lock.Name), report.Label(runs[i]))
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return runs, errors.Join(errs...)
}
