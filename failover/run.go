package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
)

// maxSetUps is how often a disturbed set-up is tried before Run fails.
const maxSetUps = 5

// Run puts one lock through the named scenario. It is safe to call concurrently, and
// leaves no server, process or file behind, also when ctx ends.
//
// An unexpected verdict is no error, and neither is a run that is skipped. If the
// set-up is disturbed, as by a stall that lets a lease expire before the fault, Run
// starts again on new servers, and fails after five tries. With an error, the Result
// is aborted, so that a report can show it.
func Run(ctx context.Context, name string, c lock.Contender, opts Options) (Result, error) {
	r := Skipped(name, c, "")
	r.Verdict, r.Backend = "", opts.Backend
	err := run(ctx, &r, c, opts)
	switch {
	case err == nil:
		return r, nil
	case servers.IsUnavailable(err) || errors.Is(err, lock.ErrNotInstalled) || errors.Is(err, errNoCluster):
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

var errNoCluster = errors.New("not applicable: the lock does not say that it runs on a Redis Cluster (Contender.Cluster)")

func run(ctx context.Context, r *Result, c lock.Contender, opts Options) error {
	sc, err := findScenario(r.Scenario)
	if err != nil {
		return err
	}
	story, err := storyFor(sc, c)
	if err != nil {
		return err
	}
	if sc.Setup.Cluster && !c.Cluster {
		return errNoCluster
	}
	steps := stepper{hook: opts.BeforeFault}
	for {
		err := play(ctx, r, stage.Production{Setup: sc.Setup, Story: story, Contender: c, BeforeFault: steps.forPlay(ctx), Snapshots: opts.Snapshots})
		disturbed, isDisturbed := errors.AsType[*stage.DisturbedError](err)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errReplay):
		case isDisturbed && len(r.Retries)+1 < maxSetUps:
			r.Retries = append(r.Retries, disturbed.Reason)
		default:
			return err
		}
	}
}

// play plays p once on new servers and, if it comes to its end, fills r in.
func play(ctx context.Context, r *Result, p stage.Production) (err error) {
	if p.Backend, err = backends.Open(ctx, r.Backend); err != nil {
		return err
	}
	r.Backend = p.Backend.Name()
	return errors.Join(stage.Play(ctx, p, r), p.Backend.Close())
}

var errReplay = errors.New("leases ran on during BeforeFault")

// promptHook is how long BeforeFault may take without showing on a timeline.
const promptHook = 20 * time.Millisecond

// stepper shows each fault to the hook once, however often the story is played.
type stepper struct {
	hook  func(context.Context, Step) error
	shown int
}

func (s *stepper) forPlay(ctx context.Context) func(string, []history.Event) error {
	reached := 0
	return func(fault string, since []history.Event) error {
		if reached++; s.hook == nil || reached <= s.shown {
			return nil
		}
		s.shown++
		start := time.Now()
		if err := s.hook(ctx, Step{fault, since}); err != nil {
			return err
		}
		if time.Since(start) > promptHook {
			return errReplay
		}
		return nil
	}
}
