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
	var step bool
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
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageErrorf("name a scenario, not %q, and locks with --lock:\n  %s", args, strings.Join(scenarioNames(), "\n  "))
			}
			trials, err := flags.plan(cmd, args)
			if err != nil {
				return err
			}
			return runTrials(cmd, trials, &flags, step)
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&flags.svg, "svg", "", "write the timelines as one picture to `FILE`")
	cmd.Flags().BoolVar(&step, "step", false, "wait for Enter before each fault")
	return cmd
}

func runTrials(cmd *cobra.Command, trials []trial, flags *trialFlags, step bool) error {
	n := narrator{flags: flags, out: cmd.OutOrStdout()}
	prompts := n.out
	if flags.json {
		n.out, prompts = io.Discard, cmd.ErrOrStderr()
	}
	if step {
		n.opts.BeforeFault = stepper{bufio.NewReader(cmd.InOrStdin()), prompts}.wait
	}

	scenario := failover.Scenarios()[slices.Index(scenarioNames(), trials[0].scenario)]
	n.say(report.Wrap("", scenario.Name+": "+scenario.Summary))
	return n.tell(cmd, trials)
}

// narrator runs trials in turn, and tells each one's story as soon as it is over.
type narrator struct {
	flags *trialFlags
	out   io.Writer
	opts  failover.Options
	// mustRun makes a skipped run an error.
	mustRun bool
}

// say ignores errors: stdout cancels the command's context when it fails.
func (n narrator) say(text string) { _, _ = io.WriteString(n.out, text) }

func (n narrator) tell(cmd *cobra.Command, trials []trial) error {
	p := paletteFor(n.out)
	var runs []failover.Result
	for _, t := range trials {
		n.say("\n" + p.Heading(cmp.Or(t.lock.Title, t.lock.Name), t.lock.Summary) + "\n")
		run, err := n.flags.run(cmd.Context(), t, n.opts)
		if err != nil {
			return err
		}
		if n.mustRun && run.Verdict == history.Skipped {
			return errors.New(run.Reason)
		}
		if n.opts.BeforeFault != nil && len(run.Events) > 0 {
			n.say("\nThe whole run:\n\n")
		}
		n.say(p.Story(run))
		runs = append(runs, run)
	}
	n.say("\n" + p.Recap(runs))
	return n.flags.publish(cmd, runs)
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
