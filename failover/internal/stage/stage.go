// Package stage is what a scenario is played on: servers, clients, faults and the
// record of what they did.
//
// Its methods return no errors, so that a scenario reads like its story. One that
// cannot go on unwinds to Play, much as testing.T.Fatal does. Call them from the
// scenario's goroutine only.
package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Setup is what a scenario needs before its story starts.
type Setup struct {
	servers.Topology // without Masters, there are as many as the lock uses
	TTL              time.Duration
	NoRenewal        bool
	DriftFactor      float64
	// OpensLate says that the story opens a client during a lease. The TTL then grows with
	// the time that a driver takes to start.
	OpensLate bool
}

// maxSetUps is how often a disturbed set-up is tried before Play fails.
const maxSetUps = 5

// A Production is a scenario with a lock.
type Production struct {
	Setup     Setup
	Story     func(*Stage)
	Contender lock.Contender
	Snapshots bool // record what the servers store
	// BeforeFault, if set, is given each fault and the events since the previous one: once,
	// however often the story is played. An error ends the play.
	BeforeFault func(fault string, since []history.Event) error

	shown int // how many faults BeforeFault has seen
}

// A disturbance says that the situation which the scenario is about did not come
// to pass, usually because the machine stalled. The history proves nothing.
type disturbance string

func (d disturbance) Error() string { return "no verdict: the set-up was disturbed: " + string(d) }

// Stage is a running play.
type Stage struct {
	*Production
	TTL      time.Duration
	Nodes    []*Node // the masters; a promoted replica takes its master's place
	Replicas []*Node

	ctx           context.Context
	abort         context.CancelCauseFunc
	cleanups      proc.Cleanups
	fleet         *servers.Fleet // only the counter, for a contender that brings its own servers
	deployment    lock.Deployment
	counter       register.Register
	everyNode     []*Node // every server with a lane, also a dead one
	workers       []*Worker
	hasQuarantine bool // the contender's clients are quarantiners

	log             history.Recorder
	snapshots       []history.Snapshot
	faults, stepped int  // how many faults were announced, and how many events came before the last
	emulated        bool // a clock's fault was
	over            bool // the story is; the clients' leaving is no part of it
	// doubt, if set, is why the fault did not put the lock to the test. What went wrong
	// in the history still counts, but its going well proves nothing.
	doubt string
	// broken is set once a client has entered beside a lease that was still in force. No
	// stall excuses that, so from then on the play is never abandoned for another.
	broken bool
}

// Play plays the story on the back end that r names, and on new servers again if the set-up is
// disturbed. The first history that has a verdict fills in r.
func (p Production) Play(ctx context.Context, r *history.Result) error {
	for {
		err := p.playOnce(ctx, r)
		reason, disturbed := errors.AsType[disturbance](err)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errReplay):
		case disturbed && len(r.Retries)+1 < maxSetUps:
			r.Retries = append(r.Retries, string(reason))
		default:
			return err
		}
	}
}

func (p *Production) playOnce(ctx context.Context, r *history.Result) error {
	backend, err := backends.Open(ctx, r.Backend)
	if err != nil {
		return err
	}
	r.Backend = backend.Name()
	s := &Stage{Production: p, TTL: max(p.Setup.TTL, p.Contender.MinTTL)}
	s.ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	if p.Contender.Driver {
		s.TTL = (s.TTL + time.Second - 1).Truncate(time.Second)
	}
	events := s.perform(backend)
	// After an abort every attempt fails, which must not pass for a verdict.
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	findings, err := check.History(events)
	if err != nil {
		return err
	}
	if findings.Verdict == history.Exclusive && s.doubt != "" {
		return disturbance(s.doubt)
	}
	r.Status, r.Findings, r.Events, r.Snapshots = history.Finished, findings, events, s.snapshots
	r.TTL, r.Duration, r.Emulated = s.TTL, events[len(events)-1].At, s.emulated
	for _, w := range s.workers {
		r.Lanes = append(r.Lanes, history.Lane{Name: w.Name, Client: true})
	}
	slices.SortFunc(r.Lanes, func(a, b history.Lane) int { return strings.Compare(a.Name, b.Name) })
	for _, n := range s.everyNode {
		r.Lanes = append(r.Lanes, history.Lane{Name: n.Name})
	}
	return nil
}

// unwind is the panic that ends a story once the stage's context has the reason.
type unwind struct{}

func (s *Stage) perform(backend servers.Backend) []history.Event {
	defer func() {
		s.over = true
		if err := s.cleanups.Close(); err != nil {
			s.abort(err)
		}
		if r := recover(); r != nil && r != (unwind{}) {
			panic(r)
		}
	}()
	s.startServers(backend)
	s.warmUp()
	s.Story(s)
	s.look()
	return s.log.Events()
}

func (s *Stage) onClose(cleanup func()) {
	_ = s.cleanups.Add(func() error { cleanup(); return nil }) // the story is still running
}

func (s *Stage) must(err error) {
	if err != nil {
		s.abort(err)
	}
	if s.ctx.Err() != nil {
		panic(unwind{})
	}
}

// Require abandons the play as disturbed unless ok. A condition must be about the
// set-up, never about the outcome: otherwise retries would pick the verdict.
func (s *Stage) Require(ok bool, format string, args ...any) {
	if !ok && !s.broken {
		s.must(disturbance(fmt.Sprintf(format, args...)))
	}
}

// eventually reports whether cond came true within limit.
func (s *Stage) eventually(limit time.Duration, cond func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !cond(); pause = min(pause+pause/2, retryPause) {
		if time.Now().After(deadline) {
			return false
		}
		s.Work(pause)
	}
	return true
}

// Work lets d pass. It stands for the holders' work; nothing is ordered by it.
func (s *Stage) Work(d time.Duration) {
	proc.Sleep(s.ctx, d)
	s.must(nil)
}

// Patience is how long a client tries before it gives up: any lease or quarantine
// is over by then.
func (s *Stage) Patience() time.Duration { return 2*s.TTL + 500*time.Millisecond }
