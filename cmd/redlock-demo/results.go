package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/driver"
	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/report"
)

// trialFlags are the flags that run and matrix share.
type trialFlags struct {
	locks     []string
	backend   string
	json      bool
	html, svg string
	exec      driver.Command
	driver    *driver.Command // exec, once it is checked; nil without --exec
}

func (f *trialFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.locks, "lock", nil, "only these locks, as `NAME,...`")
	completeFlag(cmd, "lock", lockNames())
	addExecFlags(cmd, &f.exec)
	addBackendFlag(cmd, &f.backend)
	cmd.Flags().BoolVar(&f.json, "json", false, "print the runs and their events as one JSON array")
	cmd.Flags().StringVar(&f.html, "html", "", "write the grid and timelines as one page to `FILE`")
}

// check finds mistakes before the runs, which may take minutes.
func (f *trialFlags) check(cmd *cobra.Command) (err error) {
	if f.driver, err = checkExec(cmd, f.exec); err != nil {
		return err
	}
	for _, name := range f.locks {
		if err := checkName("lock", name, lockNames()); err != nil {
			return err
		}
	}
	return errors.Join(checkBackend(f.backend), checkTarget("--html", f.html), checkTarget("--svg", f.svg))
}

// plan puts the lock of --exec ahead of what builtIn plans for a scenario. With --exec,
// the built-in locks run only if --lock names them.
func (f *trialFlags) plan(scenario string, builtIn func(scenario string, locks []string) ([]trial, error)) ([]trial, error) {
	if f.driver == nil {
		return builtIn(scenario, f.locks)
	}
	s, err := findScenario(scenario)
	var others []trial
	if len(f.locks) > 0 {
		others, err = builtIn(scenario, f.locks)
	}
	return append([]trial{{s, f.driver.Contender(), f.driver}}, others...), err
}

// columns is the order of the locks in a grid.
func columns() []string { return append([]string{driver.Name}, lockNames()...) }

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

// publish writes the runs in the forms that the flags ask for, and judges them.
func (f *trialFlags) publish(cmd *cobra.Command, runs []report.Run) error {
	var err error
	if f.json {
		results := make([]failover.Result, len(runs))
		for i, r := range runs {
			results[i] = r.Result
		}
		err = printJSON(cmd.OutOrStdout(), results)
	}
	return errors.Join(err,
		writeReport(cmd, f.html, func(w io.Writer) error { return report.WriteRuns(w, runs, columns()) }),
		writeReport(cmd, f.svg, func(w io.Writer) error { return report.WriteSVG(w, runs) }),
		judge(runs))
}

func writeReport(cmd *cobra.Command, path string, render func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var b bytes.Buffer
	if err := render(&b); err != nil {
		return fmt.Errorf("draw %s: %w", path, err)
	}
	if err := os.WriteFile(path, b.Bytes(), 0o644); err != nil {
		return err
	}
	cmd.PrintErrln("Wrote", path)
	return nil
}
