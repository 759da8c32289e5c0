package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks/peers"
	"github.com/quorumlock/quorumlock/failover/report"
)

func allLocks() []lock.Contender { return append(failover.Contenders(), peers.Contenders()...) }

func namesOf[T any](all []T, name func(T) string) (names []string) {
	for _, each := range all {
		names = append(names, name(each))
	}
	return names
}

func lockNames() []string {
	return namesOf(allLocks(), func(c lock.Contender) string { return c.Name })
}

func scenarioNames() []string {
	return namesOf(failover.Scenarios(), func(s failover.Scenario) string { return s.Name })
}

// findLock takes a name that has been checked.
func findLock(name string) lock.Contender { return allLocks()[slices.Index(lockNames(), name)] }

// trial is one lock to be put through one scenario.
type trial struct {
	scenario string
	lock     lock.Contender
}

var verdictNames = []string{
	string(history.Exclusive), string(history.TwoHolders), string(history.Unavailable),
	string(history.Stuck), string(history.NoProgress), string(history.Skipped),
}

// trialFlags are the flags of run and matrix.
type trialFlags struct {
	execFlags
	scenarios, locks, expect []string
	backend                  string
	json, step               bool
	mustRun                  bool // a skipped run is an error
	html, svg                string
}

func (f *trialFlags) addTo(cmd *cobra.Command) {
	f.execFlags.addTo(cmd)
	cmd.Flags().StringSliceVar(&f.locks, "lock", nil, "only these locks, as `NAME,...`")
	cmd.Flags().StringSliceVar(&f.expect, "expect", nil, "exit 1 on any verdict but these, as `VERDICT,...`")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the runs and their events as one JSON array")
	cmd.Flags().StringVar(&f.html, "html", "", "write the grid and timelines as one page to `FILE`")
	addBackendFlag(cmd, &f.backend)
	limitFlag(cmd, "lock", lockNames()...)
	limitFlag(cmd, "expect", verdictNames...)
	addCheck(cmd, func() error {
		return cmp.Or(checkTarget("--html", f.html), checkTarget("--svg", f.svg), f.checkPairs())
	})
}

// canFace is true of any Redis lock. Most faults mean nothing to other servers.
func canFace(c lock.Contender, scenario string) bool {
	_, declared := c.Expect[scenario]
	return declared || c.Deploy == nil
}

// checkPairs refuses a lock that was named for one scenario, and cannot face it.
func (f *trialFlags) checkPairs() error {
	for _, name := range f.locks {
		if len(f.scenarios) == 1 && !canFace(findLock(name), f.scenarios[0]) {
			return fmt.Errorf("%s harms Redis servers, and does not apply to %s", f.scenarios[0], name)
		}
	}
	return nil
}

// plan pairs each scenario with those of the chosen locks that can face it.
func (f *trialFlags) plan() (trials []trial) {
	for _, scenario := range f.scenarios {
		for _, c := range f.contenders() {
			if canFace(c, scenario) {
				trials = append(trials, trial{scenario, c})
			}
		}
	}
	return trials
}

// contenders puts the lock of --exec first. With it, the built-in locks run only if --lock names them.
func (f *trialFlags) contenders() (chosen []lock.Contender) {
	if f.Line != "" {
		chosen = append(chosen, f.Contender())
	} else if len(f.locks) == 0 {
		return allLocks()
	}
	for i, name := range f.locks {
		if !slices.Contains(f.locks[:i], name) {
			chosen = append(chosen, findLock(name))
		}
	}
	return chosen
}

// run puts --expect in the place of what the scenario expects.
func (f *trialFlags) run(ctx context.Context, t trial, opts failover.Options) (failover.Result, error) {
	opts.Backend = f.backend
	r, err := failover.Run(ctx, t.scenario, t.lock, opts)
	if len(f.expect) > 0 {
		r.Expected, r.ExpectedData = history.Verdict(f.expect[max(0, slices.Index(f.expect, string(r.Verdict)))]), ""
	}
	return r, err
}

// publish writes the runs in the forms that the flags ask for, and judges them. JSON takes the place of text.
func (f *trialFlags) publish(cmd *cobra.Command, runs []failover.Result, text string) error {
	return errors.Join(printResult(cmd, f.json, runs, text),
		writeReport(cmd, f.html, func(w io.Writer) error { return report.WriteHTML(w, runs, f.contenders()...) }),
		writeReport(cmd, f.svg, func(w io.Writer) error { return report.WriteSVG(w, runs) }),
		f.judge(runs))
}

// judge turns surprises into exit code 1. Under --expect a skipped run is one too, or a machine
// without Redis would pass any lock.
func (f *trialFlags) judge(runs []failover.Result) error {
	surprises := 0
	for _, r := range runs {
		expected := r.AsExpected() && (len(f.expect) == 0 || r.Verdict == r.Expected)
		if !expected && r.Status != history.Aborted { // an aborted run has an error of its own
			surprises++
		}
	}
	if surprises > 0 {
		return fmt.Errorf("%d of %d runs did not show what was expected", surprises, len(runs))
	}
	return nil
}
