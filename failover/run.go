package failover

import (
	"cmp"
	"context"
	"fmt"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// Parallelism is how many runs to have under way at once. They mostly wait for leases to end,
// but many more would starve each other's servers on a small machine.
const Parallelism = 3

// Run puts one lock through the named scenario. It is safe to call concurrently, and
// leaves no server, process or file behind, also when ctx ends.
//
// An unexpected verdict is no error, and neither is a run that is skipped. If the
// set-up is disturbed, as by a stall that lets a lease expire before the fault, Run
// starts again on new servers, and fails after five tries. A verdict is never played again.
// With an error, the Result is aborted, so that a report can show it.
func Run(ctx context.Context, name string, c lock.Contender, opts Options) (Result, error) {
	r := Skipped(name, c, "")
	r.Verdict, r.Backend = "", opts.Backend
	err := run(ctx, &r, c, opts)
	switch {
	case err == nil:
		return r, nil
	case servers.IsUnavailable(err):
		r.Verdict, r.Reason = history.Skipped, err.Error()
		return r, nil
	}
	r.Status, r.Findings, r.Reason = history.Aborted, history.Findings{}, err.Error()
	return r, fmt.Errorf("failover: %s with %s: %w", name, cmp.Or(c.Title, c.Name), err)
}

// Skipped returns the result of a run that is left out, for a report.
func Skipped(name string, c lock.Contender, reason string) Result {
	sc, _ := findScenario(name) // an unknown one has no words
	about := history.About{Title: c.Title, LockSummary: c.Summary, ScenarioSummary: sc.Summary, FixedLease: c.NeverRenews}
	if c.Deploy == nil { // the morals are about Redis
		about.Danger, about.Defence = sc.Danger, sc.Defence
	}
	return Result{
		Scenario: name, Lock: c.Name, Status: history.NotRun, Findings: history.Findings{Verdict: history.Skipped}, Reason: reason,
		Expected: c.Expect[name].Verdict, ExpectedData: c.Expect[name].Data, Events: []history.Event{}, About: about,
	}
}

const errNoCluster = servers.UnavailableError("not applicable: the lock does not say that it runs on a Redis Cluster (Contender.Cluster)")

func run(ctx context.Context, r *Result, c lock.Contender, opts Options) error {
	sc, err := findScenario(r.Scenario)
	if err != nil {
		return err
	}
	for name := range c.Expect {
		if _, err := findScenario(name); err != nil {
			return fmt.Errorf("in Expect: %w", err)
		}
	}
	p := stage.Production{Setup: sc.Setup, Story: sc.Story, Contender: c, Snapshots: opts.Snapshots}
	if c.Deploy != nil {
		p.Story = sc.DeployedStory
	}
	if opts.BeforeFault != nil {
		p.BeforeFault = func(fault string, since []history.Event) error { return opts.BeforeFault(ctx, Step{fault, since}) }
	}
	switch {
	case c.Name == "" || c.Open == nil:
		return fmt.Errorf("the contender %q needs both a Name and an Open", c.Name)
	case p.Story == nil:
		return fmt.Errorf("the scenario harms Redis servers, and %s brings servers of its own", c.Name)
	case sc.Setup.Cluster && !c.Cluster:
		return errNoCluster
	}
	return p.Play(ctx, r)
}
