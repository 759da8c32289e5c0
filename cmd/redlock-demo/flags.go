package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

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
}

func (f *execFlags) check(cmd *cobra.Command) error {
	switch given := cmd.Flags().Changed("exec"); {
	case given && strings.TrimSpace(f.Line) == "":
		return usageErrorf("--exec is empty; give it the command that starts your driver")
	case !given && f.Quorum:
		return usageErrorf("--quorum needs --exec")
	}
	return nil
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

var backendNames = []string{backends.Process, backends.Docker}

func addBackendFlag(cmd *cobra.Command, backend *string) {
	cmd.Flags().StringVar(backend, "backend", "", "process, or docker (the default without Redis)")
	completeFlag(cmd, "backend", backendNames)
}

func checkBackend(backend string) error {
	if backend == "" {
		return nil
	}
	return checkNames("backend", backendNames, backend)
}

// checkNames is the usage error for a mistyped name, if there is one. kind is a noun such as "lock".
func checkNames(kind string, valid []string, names ...string) error {
	for _, name := range names {
		if !slices.Contains(valid, name) {
			return usageErrorf("unknown %s %q; the valid ones are:\n  %s", kind, name, strings.Join(valid, "\n  "))
		}
	}
	return nil
}

// completeFlag makes the shell offer names as the values of a flag.
func completeFlag(cmd *cobra.Command, flag string, names []string) {
	// This fails only on a flag that was never defined.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

// checkTarget creates nothing, so that an interrupted run leaves an earlier report as it was.
func checkTarget(flag, path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return usageErrorf("%s %q: there is no folder %q", flag, path, filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return usageErrorf("%s %q is a folder; name a file", flag, path)
	}
	return nil
}
