package main

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale"
)

const (
	exitOK         = 0
	exitUnexpected = 1
	exitUsage      = 2
)

func newRootCommand() *cobra.Command {
	var backend string
	root := &cobra.Command{
		Use:   "redlock-demo",
		Short: "Break distributed locks on real servers, and see which ones hold",
		Long: `Break distributed locks on real servers, and see which ones hold.

With no arguments, it kills a Redis master under a held lock: first with the
textbook lock on one master, then with a quorum lock on five nodes.

It exits 0 if everything went as expected, 1 if not, and 2 on bad usage.`,
		Example: `  redlock-demo
  redlock-demo list
  redlock-demo run node-restart --lock redsync,redlock
  redlock-demo matrix --html report.html`,
		Version:       version(),
		Args:          noSuchCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return tellStory(cmd, backend) },
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addBackendFlag(root, &backend)
	root.AddCommand(
		newLearnCommand(),
		newTourCommand(),
		newListCommand(),
		newRunCommand(),
		newMatrixCommand(),
		newSaleCommand(),
		&cobra.Command{Use: sale.WorkerCommand, Hidden: true, RunE: func(*cobra.Command, []string) error { return sale.RunWorker(os.Stdin) }},
		newChaosCommand(),
		newBenchCommand(),
	)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// noSuchCommand refuses any argument, because a known one would have selected its subcommand.
func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return checkNames("command", names, args[0])
}

// execute runs the command line, reports its error and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// Left alone, cobra answers a mistyped shell with its help and exit code 0.
	root.InitDefaultCompletionCmd()
	if completion, _, _ := root.Find([]string{"completion"}); completion != root {
		completion.Args = noSuchCommand
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}

	// Bad usage has no type of error, but Cobra's checks and those of addCheck come before this hook.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteContextC(ctx)
	cause := context.Cause(ctx)
	switch {
	case errors.Is(cause, syscall.EPIPE):
		return exitUnexpected // The reader left on purpose, as head does, and needs no message.
	case errors.Is(cause, errOutput):
		err = cause
	case err == nil:
		return exitOK
	case !started || errors.Is(err, sale.ErrNeedsMySQL):
		root.PrintErrf("redlock-demo: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return exitUsage
	case cause != nil:
		err = errors.New("interrupted")
	}
	root.PrintErrf("redlock-demo: %v\n", err)
	return exitUnexpected
}
