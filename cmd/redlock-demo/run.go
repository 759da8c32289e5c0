package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/report"
)

func newRunCommand() *cobra.Command {
	var flags trialFlags
	cmd := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Put locks through one fault, and tell what happened",
		Long: `Put locks through one fault, and tell what happened.

Without --lock, it runs every lock that can face the scenario.
'redlock-demo list' shows the scenarios and the locks.

` + execHelp,
		Example: `  redlock-demo run node-restart
  redlock-demo run master-failover --lock single --step
  redlock-demo run process-pause --lock redsync,redlock --html pause.html
  redlock-demo run minority-down --backend docker --json
  redlock-demo run late-release --exec 'php my-driver.php' --expect exclusive`,
		ValidArgs: namesOf(failover.Scenarios(), func(s failover.Scenario) string { return cobra.CompletionWithDesc(s.Name, s.Summary) }),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name a scenario, not %q, and locks with --lock:\n  %s", args, strings.Join(scenarioNames(), "\n  "))
			}
			flags.scenarios = args
			return checkNames("scenario", scenarioNames(), args...)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			scenario := failover.Scenarios()[slices.Index(scenarioNames(), args[0])]
			return flags.tell(cmd, report.Wrap("", scenario.Name+": "+scenario.Summary), "")
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&flags.svg, "svg", "", "write the timelines as one picture to `FILE`")
	cmd.Flags().BoolVar(&flags.step, "step", false, "wait for Enter before each fault")
	return cmd
}

// tell runs the trials in turn, and tells each one's story as soon as it is over.
func (f *trialFlags) tell(cmd *cobra.Command, opening, closing string) error {
	out, p := unlessJSON(cmd, f.json, io.Discard), paletteFor(cmd.OutOrStdout())
	var opts failover.Options
	if f.step {
		opts.BeforeFault = stepper{bufio.NewReader(cmd.InOrStdin()), unlessJSON(cmd, f.json, cmd.ErrOrStderr())}.wait
	}
	fmt.Fprint(out, opening)
	var runs []failover.Result
	for _, t := range f.plan() {
		fmt.Fprintln(out, "\n"+p.Heading(cmp.Or(t.lock.Title, t.lock.Name), t.lock.Summary))
		run, err := f.run(cmd.Context(), t, opts)
		if err != nil {
			return err
		}
		if f.mustRun && run.Verdict == history.Skipped {
			return errors.New(run.Reason)
		}
		if f.step && len(run.Events) > 0 {
			fmt.Fprint(out, "\nThe whole run:\n\n")
		}
		fmt.Fprint(out, p.Story(run))
		runs = append(runs, run)
	}
	return f.publish(cmd, runs, "\n"+p.Recap(runs)+closing)
}

// stepper holds each fault back until the user presses Enter.
type stepper struct {
	in  *bufio.Reader
	out io.Writer
}

func (s stepper) wait(ctx context.Context, step failover.Step) error {
	p := paletteFor(s.out)
	prompt := strings.TrimSpace(report.Wrap("", "Press Enter to "+step.Fault+"."))
	if _, err := fmt.Fprint(s.out, p.Events(step.Events), p.Bold(prompt), "\n"); err != nil {
		return err
	}
	// A read of stdin cannot be cancelled, so Ctrl-C leaves it to the process's exit.
	entered := make(chan struct{})
	go func() {
		_, _ = s.in.ReadString('\n') // At the end of the input there is nobody to wait for.
		close(entered)
	}()
	select {
	case <-entered:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
