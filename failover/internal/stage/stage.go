// Package stage is what a scenario is played on: servers, clients, faults and the
// record of what they did.
//
// Its methods return no errors, so that a scenario reads like its story. One that
// cannot go on unwinds to Play, much as testing.T.Fatal does. Call them from the
// scenario's goroutine only.
package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Setup is what a scenario needs before its story starts.
type Setup struct {
	TTL         time.Duration
	NoRenewal   bool
	DriftFactor float64
	Masters     int      // how many to start; 0 is as many as the lock uses
	Replicas    []string // the names of the first master's replicas
	Sentinels   bool     // clients find the first master through three Sentinels
	Cluster     bool     // three masters of a Redis Cluster, each with a replica
	FakeClocks  bool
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

// Record is what a play leaves.
type Record struct {
	TTL       time.Duration
	Lanes     []history.Lane
	Events    []history.Event
	Emulated  bool
	Snapshots []history.Snapshot
	// Doubt, if set, is why the fault did not put the lock to the test. What went wrong
	// in the history still counts, but its going well proves nothing.
	Doubt string
}

// DisturbedError says that the situation which the scenario is about did not come
// to pass, usually because the machine stalled. The history proves nothing.
type DisturbedError struct{ Reason string }

func (e *DisturbedError) Error() string { return "the set-up was disturbed: " + e.Reason }

// Stage is a running play.
type Stage struct {
	TTL      time.Duration
	Nodes    []*Node // the masters; a promoted replica takes its master's place
	Replicas []*Node

	Production
	ctx        context.Context
	log        *recorder
	fleet      *faults.Fleet
	counter    register.Register
	sentinels  *servers.Sentinels
	deployment lock.Deployment
	workers    []*Worker
	lanes      []history.Lane
	emulated   bool
	driven     bool // the contender's clients are processes
	doubt      string
	stepped    int // how many events BeforeFault has seen
	cleanups   []func()

	everyNode     []*Node // every Redis server with a lane, also a dead one
	hasQuarantine bool
	album         album
}

// Play starts the servers, plays the story and closes the clients.
func Play(ctx context.Context, p Production) (Record, error) {
	s := &Stage{Production: p, ctx: ctx, TTL: max(p.Setup.TTL, p.Contender.MinTTL), log: &recorder{}}
	if p.Contender.WholeSeconds {
		s.TTL = (s.TTL + time.Second - 1).Truncate(time.Second)
	}
	var events []history.Event
	err := s.run(func() {
		s.startServers()
		s.warmUp()
		p.Story(s)
		s.look()
		events = s.log.snapshot()
	})
	return Record{s.TTL, s.lanes, events, s.emulated, s.album.snapshots, s.doubt}, err
}

// abort is the panic that unwinds a story.
type abort struct{ err error }

func (s *Stage) run(story func()) (err error) {
	defer func() {
		s.Snapshots = false // the clients' leaving is no part of the story
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		switch r := recover().(type) {
		case nil:
		case abort:
			err = r.err
		default:
			panic(r)
		}
		// After a cancel every attempt fails, which must not pass for a verdict.
		if s.ctx.Err() != nil {
			err = context.Cause(s.ctx)
		}
	}()
	story()
	return nil
}

func (s *Stage) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *Stage) must(err error) {
	if err = errors.Join(s.ctx.Err(), err); err != nil {
		panic(abort{err})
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
	select {
	case <-s.ctx.Done():
		s.must(nil)
	case <-time.After(d):
	}
}

// Patience is how long a client tries before it gives up: any lease or quarantine
// is over by then.
func (s *Stage) Patience() time.Duration { return 2*s.TTL + 500*time.Millisecond }

// announce must come before each fault.
func (s *Stage) announce(format string, args ...any) {
	for _, w := range s.workers {
		if w.mustHold && !w.Holds() {
			s.doubt = cmp.Or(s.doubt, w.Name+"'s lease was over before the fault")
		}
	}
	s.look()
	events := s.log.snapshot()
	s.must(s.BeforeFault(fmt.Sprintf(format, args...), events[s.stepped:]))
	s.stepped = len(events)
}

// inject begins a fault, and returns what ends it.
func (s *Stage) inject(fault faults.Fault) (heal func()) {
	end, err := s.fleet.Inject(s.ctx, fault)
	s.must(err)
	return func() { s.must(end(s.ctx)) }
}

func (s *Stage) record(kind history.Kind, lane, format string, args ...any) {
	s.log.add(history.Event{Kind: kind, Lane: lane, Text: fmt.Sprintf(format, args...)})
	s.look()
}

// addLane keeps the clients ahead of the servers.
func (s *Stage) addLane(name string, client bool) {
	at := len(s.lanes)
	if i := slices.IndexFunc(s.lanes, func(l history.Lane) bool { return !l.Client }); client && i >= 0 {
		at = i
	}
	s.lanes = slices.Insert(s.lanes, at, history.Lane{Name: name, Client: client})
}
