package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorumlock/quorumlock/failover/locks/driver"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
)

const execHelp = `--exec tests a lock in any language. Its COMMAND is started for each client,
and speaks the lines of JSON that docs/harness.md describes.`

// execFlags are --exec and --quorum. Line is empty without them.
type execFlags struct{ driver.Command }

func (f *execFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Line, "exec", "", "test the lock that the shell `COMMAND` drives")
	cmd.Flags().BoolVar(&f.Quorum, "quorum", false, "give the lock of --exec five masters instead of one")
	addCheck(cmd, func() error {
		switch given := cmd.Flags().Changed("exec"); {
		case given && strings.TrimSpace(f.Line) == "":
			return errors.New("--exec is empty; give it the command that starts your driver")
		case !given && f.Quorum:
			return errors.New("--quorum needs --exec")
		}
		return nil
	})
}

// again returns the flags that choose the same driver, for a shell, or else the built-in lock of that name.
func (f *execFlags) again(lockName string) string {
	switch {
	case f.Line == "":
		return "--lock " + lockName
	case f.Quorum:
		return "--exec " + driver.Quote(f.Line) + " --quorum"
	}
	return "--exec " + driver.Quote(f.Line)
}

func addBackendFlag(cmd *cobra.Command, backend *string) {
	cmd.Flags().StringVar(backend, "backend", "", "process, or docker (the default without Redis)")
	limitFlag(cmd, "backend", backends.Process, backends.Docker)
}

// addCheck has cmd refuse a command line before it starts anything, with exit code 2.
// The checks run in the order in which they were added, after cmd.Args.
func addCheck(cmd *cobra.Command, check func() error) {
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error { return check() })
}

// limitFlag refuses any value but the default and the valid ones, which the shell offers.
func limitFlag(cmd *cobra.Command, name string, valid ...string) {
	// This fails only on a flag that was never defined.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(valid, cobra.ShellCompDirectiveNoFileComp)))
	value := cmd.Flag(name).Value
	byDefault := value.String()
	addCheck(cmd, func() error {
		if value.String() == byDefault {
			return nil
		}
		if list, ok := value.(pflag.SliceValue); ok {
			return checkNames("--"+name, valid, list.GetSlice()...)
		}
		return checkNames("--"+name, valid, value.String())
	})
}

// checkNames is the error for a mistyped name, if there is one. kind is a flag, or a noun such as "command".
func checkNames(kind string, valid []string, names ...string) error {
	for _, name := range names {
		if !slices.Contains(valid, name) {
			return fmt.Errorf("unknown %s %q; the valid ones are:\n  %s", kind, name, strings.Join(valid, "\n  "))
		}
	}
	return nil
}

// checkTarget creates nothing, so that an interrupted run leaves an earlier report as it was.
func checkTarget(flag, path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("%s %q: there is no folder %q", flag, path, filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s %q is a folder; name a file", flag, path)
	}
	return nil
}
