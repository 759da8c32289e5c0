package failover

import (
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
// is Aborted, so that a report can show it.
func Run(ctx context.Context, name string, c lock.Contender, opts Options) (Result, error) {
	result, err := run(ctx, name, c, opts)
	if err != nil {
		aborted := Result{Scenario: name, Lock: c.Name, Status: Aborted, Reason: err.Error(), Events: []history.Event{}}
		return aborted, fmt.Errorf("failover: %s with %s: %w", name, c.Name, err)
	}
	return result, nil
}

func run(ctx context.Context, name string, c lock.Contender, opts Options) (Result, error) {
	sc, err := findScenario(name)
	if err != nil {
		return Result{}, err
	}
	story, err := storyFor(sc, c)
	if err != nil {
		return Result{}, err
	}
	want := c.Expect[name]
	r := Result{
		Scenario: name, Lock: c.Name, Backend: opts.Backend,
		Expected: want.Verdict, ExpectedData: want.Data, Events: []history.Event{},
	}
	if sc.Setup.Cluster && !c.Cluster {
		r.Status, r.Verdict = NotRun, history.Skipped
		r.Reason = "not applicable: " + c.Name + " does not say that it runs on a Redis Cluster (Contender.Cluster)"
		return r, nil
	}
	steps := stepper{hook: opts.BeforeFault}
	for {
		err := r.play(ctx, stage.Production{Setup: sc.Setup, Story: story, Contender: c, BeforeFault: steps.forPlay(ctx), Snapshots: opts.Snapshots})
		disturbed, isDisturbed := errors.AsType[*stage.DisturbedError](err)
		_, isMissing := errors.AsType[*servers.UnavailableError](err)
		switch {
		case ctx.Err() != nil:
			return r, context.Cause(ctx)
		case errors.Is(err, errReplay):
		case isDisturbed && len(r.Retries)+1 < maxSetUps:
			r.Retries = append(r.Retries, disturbed.Reason)
		case isMissing || errors.Is(err, lock.ErrNotInstalled):
			r.Status, r.Verdict, r.Reason = NotRun, history.Skipped, err.Error()
			return r, nil
		default:
			return r, err
		}
	}
}

// play plays p once on new servers and, if it comes to its end, fills r in.
func (r *Result) play(ctx context.Context, p stage.Production) (err error) {
	if p.Backend, err = backends.Open(ctx, r.Backend); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Backend.Close()) }()
	r.Backend = p.Backend.Name()

	record, err := stage.Play(ctx, p)
	if err != nil {
		return err
	}
	findings, err := history.Check(record.Events)
	if err != nil {
		return err
	}
	if findings.Verdict == history.Exclusive && record.Doubt != "" {
		return &stage.DisturbedError{Reason: record.Doubt}
	}
	r.Status, r.Findings = Finished, findings
	r.TTL, r.Emulated, r.Lanes, r.Events = record.TTL, record.Emulated, record.Lanes, record.Events
	r.Snapshots = record.Snapshots
	r.Duration = r.Events[len(r.Events)-1].At
	return nil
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
