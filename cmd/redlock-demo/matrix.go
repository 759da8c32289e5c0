package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/driver"
	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/report"
)

// matrixParallelism suits runs that mostly wait for leases to end. Many more would
// starve each other's servers on a small machine.
const matrixParallelism = 3

func newMatrixCommand() *cobra.Command {
	var flags trialFlags
	cmd := &cobra.Command{
		Use:   "matrix",
		Short: "Put every lock through every fault, and print the grid",
		Long: `Run every scenario against the locks that it is meant for, and print the grid.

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
			if err := flags.check(cmd); err != nil {
				return err
			}
			trials, err := flags.planMatrix()
			if err != nil {
				return err
			}
			runs, err := runMatrix(cmd.Context(), trials, flags.backend, newProgress(cmd.ErrOrStderr()))
			if len(runs) == 0 {
				return err
			}
			if !flags.json {
				cmd.Print(paletteFor(cmd.OutOrStdout()).Grid(runs, columns()))
				which := "--lock NAME"
				if flags.driver != nil {
					which = flags.driver.Quoted()
				}
				cmd.Println("\nSee what happened in a cell: redlock-demo run SCENARIO", which)
			}
			return errors.Join(err, flags.publish(cmd, runs))
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (f *trialFlags) planMatrix() ([]trial, error) {
	var all []trial
	for _, name := range scenarioNames() {
		trials, err := f.plan(name, planCases)
		if err != nil {
			return nil, err
		}
		all = append(all, trials...)
	}
	return all, nil
}

// planCases lists a scenario's declared cases, or only those of locks if there are any.
func planCases(scenario string, locks []string) ([]trial, error) {
	trials, err := planTrials(scenario, nil)
	return slices.DeleteFunc(trials, func(t trial) bool { return len(locks) > 0 && !slices.Contains(locks, t.lock.Name) }), err
}

// runMatrix returns a run for each trial, and the errors of those that were aborted. One
// that fails does not cost the user the rest, unless it shows that a driver is of no use.
func runMatrix(ctx context.Context, trials []trial, backend string, status *progress) ([]report.Run, error) {
	defer status.Clear()
	status.Update("[0/%d] starting servers", len(trials))

	runs, errs := make([]report.Run, len(trials)), make([]error, len(trials))
	var done atomic.Int32
	var unusable atomic.Bool
	var group errgroup.Group
	group.SetLimit(matrixParallelism)
	for i, t := range trials {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if t.driver != nil && unusable.Load() {
				done.Add(1)
				runs[i] = t.without(failover.NotRun, history.Skipped, driver.ErrUnusable.Error()+", so the rest was not run")
				return nil
			}
			runs[i], errs[i] = t.run(ctx, failover.Options{Backend: backend})
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if errors.Is(errs[i], driver.ErrUnusable) && unusable.Swap(true) {
				errs[i] = nil // once is enough
			}
			status.Update("[%d/%d] %s, %s: %s", done.Add(1), len(trials), t.scenario.Name, t.lock.Name, runs[i].Label())
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return runs, errors.Join(errs...)
}
