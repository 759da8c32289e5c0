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

// Production is one attempt to play a scenario.
type Production struct {
	Setup     Setup
	Story     func(*Stage)
	Contender lock.Contender
	Backend   servers.Backend // the caller closes it
	// BeforeFault is given each fault and the events since the previous one. An
	// error ends the play.
	BeforeFault func(fault string, since []history.Event) error
	Snapshots   bool // record what the servers store
}

// DisturbedError says that the situation which the scenario is about did not come
// to pass, usually because the machine stalled. The history proves nothing.
type DisturbedError struct{ Reason string }

func (e *DisturbedError) Error() string { return "the set-up was disturbed: " + e.Reason }

// Stage is a running play.
type Stage struct {
	Production
	TTL      time.Duration
	Nodes    []*Node // the masters; a promoted replica takes its master's place
	Replicas []*Node

	ctx                   context.Context
	abort                 context.CancelCauseFunc
	cleanups              proc.Cleanups
	fleet                 *servers.Fleet // empty for a contender that brings its own servers
	deployment            lock.Deployment
	counter               register.Register
	everyNode             []*Node // every Redis server with a lane, also a dead one
	workers               []*Worker
	driven, hasQuarantine bool // what the contender's clients are like

	log       history.Recorder
	nodeLanes []history.Lane
	album     album
	stepped   int // how many events BeforeFault has seen
	// doubt, if set, is why the fault did not put the lock to the test. What went wrong
	// in the history still counts, but its going well proves nothing.
	doubt string
}

// Play starts the servers, plays the story and closes the clients. If the history has a
// verdict, it fills in r.
func Play(ctx context.Context, p Production, r *history.Result) error {
	s := &Stage{Production: p, TTL: max(p.Setup.TTL, p.Contender.MinTTL), fleet: new(servers.Fleet)}
	s.ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	if p.Contender.WholeSeconds {
		s.TTL = (s.TTL + time.Second - 1).Truncate(time.Second)
	}
	events := s.perform()
	// After an abort every attempt fails, which must not pass for a verdict.
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	findings, err := check.History(events)
	if err != nil {
		return err
	}
	if findings.Verdict == history.Exclusive && s.doubt != "" {
		return &DisturbedError{s.doubt}
	}
	r.Status, r.Findings, r.Events, r.Snapshots = history.Finished, findings, events, s.album.snapshots
	r.TTL, r.Duration, r.Emulated = s.TTL, events[len(events)-1].At, s.fleet.RealClocks
	for _, w := range s.workers {
		r.Lanes = append(r.Lanes, history.Lane{Name: w.Name, Client: true})
	}
	slices.SortFunc(r.Lanes, func(a, b history.Lane) int { return strings.Compare(a.Name, b.Name) })
	r.Lanes = append(r.Lanes, s.nodeLanes...)
	return nil
}

// unwind is the panic that ends a story once the stage's context has the reason.
type unwind struct{}

func (s *Stage) perform() []history.Event {
	defer func() {
		s.Snapshots = false // the clients' leaving is no part of the story
		_ = s.cleanups.Close()
		if r := recover(); r != nil && r != (unwind{}) {
			panic(r)
		}
	}()
	s.startServers()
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
	if !ok {
		s.must(&DisturbedError{fmt.Sprintf(format, args...)})
	}
}

// eventually reports whether cond came true within limit.
func (s *Stage) eventually(limit time.Duration, cond func() bool) bool {
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	errNotYet := errors.New("not yet")
	err := proc.Poll(ctx, func(context.Context) error {
		if !cond() {
			return errNotYet
		}
		return nil
	})
	s.must(nil)
	return err == nil
}

// Work lets d pass. It stands for the holders' work; nothing is ordered by it.
func (s *Stage) Work(d time.Duration) {
	proc.Sleep(s.ctx, d)
	s.must(nil)
}

// Patience is how long a client tries before it gives up: any lease or quarantine
// is over by then.
func (s *Stage) Patience() time.Duration { return 2*s.TTL + 500*time.Millisecond }
