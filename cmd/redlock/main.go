// Command redlock runs a command under a quorum lock, like flock(1) across
// machines, and inspects locks and the nodes that hold them.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
)

// Exit codes. All but the first have the numbers of sysexits(3).
const (
	exitUnsafe   = 1
	exitUsage    = 64
	exitNoQuorum = 69
	exitOutput   = 74
	exitHeld     = 75
	exitLost     = 76
)

// An exit ends the program with nothing more to say.
type exit struct {
	code      int
	interrupt supervise.Interrupt // what brought the end about, if anything did
}

func (e exit) Error() string { return fmt.Sprintf("exit status %d", e.code) }

func exitOn(sig os.Signal) exit {
	return exit{supervise.SignalCode(sig), supervise.Interrupt{Signal: sig}}
}

func main() {
	supervise.RunKeeper()
	logging.Disable() // go-redis would log every failed dial; the errors name each node's cause
	cmd, err := newRootCommand().ExecuteC()
	if err == nil {
		return
	}
	if e, ok := errors.AsType[exit](err); ok {
		e.interrupt.PassOn(e.code)
		os.Exit(e.code)
	}
	code := codeFor(err)
	if code == exitUsage {
		warn("%s\nSee '%s --help'.", hideMisplacedPasswords(explain(err)), cmd.CommandPath())
	} else {
		warn("%s", explain(err))
	}
	os.Exit(code)
}

func codeFor(err error) int {
	if start, ok := errors.AsType[*supervise.StartError](err); ok {
		return start.Code()
	}
	switch {
	case errors.Is(err, redlock.ErrLost):
		return exitLost
	case errors.Is(err, redlock.ErrHeld):
		return exitHeld
	case errors.Is(err, redlock.ErrNoQuorum):
		return exitNoQuorum
	case errors.Is(err, errOutput):
		return exitOutput
	default: // what cobra and the library refuse outright matches no sentinel
		return exitUsage
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "redlock",
		Short: "Run a command under a lock that a quorum of Redis nodes holds",
		Long: `Run a command under a lock that a quorum of Redis nodes holds.

Name the nodes in --nodes or REDLOCK_NODES, separated by commas, spaces or
newlines: host, host:port, [::1]:6379, or a redis://, rediss:// or unix:// URL.
A Cluster is redis+cluster://host:6379?addr=host2:6379, and a Sentinel group is
redis+sentinel://host:26379?master_name=main&addr=host2:26379.
Keep passwords in the variable or in --password-file, where ps does not show
them. Each flag for the nodes has a variable, as REDLOCK_CA_FILE for --ca-file.`,
		Example: `  export REDLOCK_NODES=redis1,redis2,redis3
  redlock doctor
  redlock run backup -- ./backup.sh
  redlock status backup`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	var f fleet
	f.addFlags(root)
	root.AddCommand(newRunCommand(&f), newHoldCommand(&f), newStatusCommand(&f), newListCommand(&f),
		newReleaseCommand(&f), newForgetCommand(&f), newRepairCommand(&f), newDoctorCommand(&f), newInitCommand(&f), newServeCommand(&f))

	// Left alone, help prints an unknown topic as it was typed, past the filter for passwords.
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, topic []string) error {
		_, _, err := root.Find(topic)
		return err
	}
	return root
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return info.Main.Version
}

// oneName accepts the arguments of a command that takes just a NAME.
func oneName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("expected one NAME, got %d arguments", len(args))
	}
	return nil
}

// using makes a command's RunE of a function that needs a locker only until it returns.
func (f *fleet) using(run func(*cobra.Command, *redlock.Locker, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		locker, err := f.open()
		if err != nil {
			return err
		}
		defer func() { _ = locker.Close() }() // it holds no lock
		return run(cmd, locker, args)
	}
}
