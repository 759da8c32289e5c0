package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/driver"
	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/peers"
	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
)

// otherLocks are the contenders that do not run on Redis.
func otherLocks() []lock.Contender { return peers.Contenders() }

func allLocks() []lock.Contender { return append(failover.Contenders(), otherLocks()...) }

func allScenarios() []failover.Scenario { return failover.Scenarios(otherLocks()...) }

func lockNames() []string {
	var names []string
	for _, c := range allLocks() {
		names = append(names, c.Name)
	}
	return names
}

func scenarioNames() []string {
	var names []string
	for _, s := range allScenarios() {
		names = append(names, s.Name)
	}
	return names
}

// caseLocks names the locks that a scenario is meant for.
func caseLocks(s failover.Scenario) []string {
	var names []string
	for _, c := range s.Cases {
		names = append(names, c.Lock)
	}
	return names
}

// trial is one lock to be put through one scenario.
type trial struct {
	scenario failover.Scenario
	lock     lock.Contender
	driver   *driver.Command // set for the lock of --exec
}

func findScenario(name string) (failover.Scenario, error) {
	i := slices.Index(scenarioNames(), name)
	if i < 0 {
		return failover.Scenario{}, unknownName("scenario", name, scenarioNames())
	}
	return allScenarios()[i], nil
}

// planTrials pairs a scenario with each of locks once, or with its own locks if there are none.
func planTrials(scenario string, locks []string) ([]trial, error) {
	s, err := findScenario(scenario)
	if err != nil {
		return nil, err
	}
	if len(locks) == 0 {
		locks = caseLocks(s)
	}
	var trials []trial
	for n, name := range locks {
		j := slices.Index(lockNames(), name)
		if j < 0 {
			return nil, unknownName("lock", name, lockNames())
		}
		c := allLocks()[j]
		// Any Redis lock can face any fault, but most faults mean nothing to other servers.
		if c.Deploy != nil && !slices.Contains(caseLocks(s), name) {
			return nil, usageErrorf("%s does not apply to %s; it is meant for: %s", s.Name, name, strings.Join(caseLocks(s), ", "))
		}
		if !slices.Contains(locks[:n], name) {
			trials = append(trials, trial{scenario: s, lock: c})
		}
	}
	return trials, nil
}

// run returns an aborted run along with any error.
func (t trial) run(ctx context.Context, opts failover.Options) (report.Run, error) {
	var result failover.Result
	err := withLock(ctx, t.lock, t.driver, func(ctx context.Context, c lock.Contender) (err error) {
		result, err = failover.Run(ctx, t.scenario.Name, c, opts)
		return err
	})
	if err != nil && result.Status != failover.Aborted { // a driver broke at the last moment
		return t.without(failover.Aborted, "", err.Error()), err
	}
	return report.NewRun(result, t.lock), err
}

// without stands for the trial in a report if it has no history.
func (t trial) without(status failover.Status, verdict history.Verdict, reason string) report.Run {
	return report.NewRun(failover.Result{
		Scenario: t.scenario.Name, Lock: t.lock.Name, Status: status,
		Findings: history.Findings{Verdict: verdict}, Reason: reason, Events: []history.Event{},
	}, t.lock)
}

// judge turns verdicts that differ from the declared ones into exit code 1.
func judge(runs []report.Run) error {
	surprises := 0
	for _, r := range runs {
		if r.Status != failover.Aborted && !r.AsExpected() { // an aborted run has an error of its own
			surprises++
		}
	}
	if surprises > 0 {
		return fmt.Errorf("%d of %d runs did not show what was expected", surprises, len(runs))
	}
	return nil
}

var backendNames = []string{"process", "docker"}

func addBackendFlag(cmd *cobra.Command, backend *string) {
	cmd.Flags().StringVar(backend, "backend", "", "process or docker (default: docker only without Redis)")
	completeFlag(cmd, "backend", backendNames)
}

func checkBackend(backend string) error {
	if backend == "" {
		return nil
	}
	return checkName("backend", backend, backendNames)
}
