// Package chaos runs clients of a lock under a seeded schedule of faults, and
// has package check judge what they saw.
//
// The schedule, the workers and the judge know nothing of each other or of the
// lock, so every contender meets the same faults and the same rules.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/lock"
)

const (
	clientCount = 4
	// The TTL is short so that leases run out and nodes rejoin many times a minute.
	ttl = time.Second
	// The judge remembers every token and write, which bounds a run's length.
	minDuration = time.Second
	maxDuration = time.Hour
	// defaultPatience is far above the TTL and the rejoin delay, so that only a
	// stuck lock exceeds it. It runs only while the machine is not stalled.
	defaultPatience = 30 * time.Second
	// maxStall ends the wait for progress on a machine that stays stalled.
	maxStall = 5 * time.Minute
	// minEvidence is the length of run in which some work must get done.
	minEvidence = 5 * ttl
	maxFindings = 100
)

// ErrNoVerdict reports a run that found no violation, but did not put the lock to the test.
var ErrNoVerdict = errors.New("no verdict")

// Config describes a run. It is on five independent masters, unless Cluster or OneServer is set.
type Config struct {
	Contender lock.Contender
	Seed      int64
	Duration  time.Duration
	Cluster   bool // three shards with a replica each
	OneServer bool
	// Progress, if set, is called as each fault begins. Its At is the time that has really passed.
	Progress func(f Fault, acquisitions int)

	patience time.Duration // how long progress may take once all is healed
}

// Validate refuses a duration out of range, and a lock that does not suit the servers.
func (c Config) Validate() error {
	switch {
	case c.Duration < minDuration || c.Duration > maxDuration:
		return fmt.Errorf("duration must be from %s to %s, not %s", minDuration, maxDuration, c.Duration)
	case c.Contender.Open == nil || c.Contender.Deploy != nil || c.Contender.NeedsReplica:
		return fmt.Errorf("the contender %q must have an Open, and run on Redis masters without replicas", c.Contender.Name)
	case c.Cluster && c.OneServer:
		return errors.New("a run is on a Cluster or on one server, not on both")
	case c.Cluster && !c.Contender.Cluster:
		return fmt.Errorf("the contender %q does not say that it runs on a Redis Cluster (Contender.Cluster)", c.Contender.Name)
	}
	return nil
}

// Progress is broken by a worker that completes no update once all faults are healed.
const Progress check.Rule = "progress"

// A Finding is one violation.
type Finding struct {
	Check  check.Rule    `json:"check"`
	Name   string        `json:"name"` // of the lock
	At     time.Duration `json:"at_ns"`
	Detail string        `json:"detail"`
	// Faults are those that were in force during the TTL before At.
	Faults []Fault `json:"faults,omitempty"`
}

// Result is the outcome of a run.
type Result struct {
	Lock         string        `json:"lock"`
	Cluster      bool          `json:"cluster,omitempty"`
	OneServer    bool          `json:"one_server,omitempty"`
	Seed         int64         `json:"seed"`
	Duration     time.Duration `json:"duration_ns"`
	Acquisitions int           `json:"acquisitions"`
	Faults       int           `json:"faults"`
	Violations   int           `json:"violations"`
	// Checks counts the violations of each check. One that had nothing to judge, for
	// want of tokens, of valid leases or of writes, is absent.
	Checks     map[check.Rule]int `json:"checks"`
	Writes     int                `json:"writes"`            // acknowledged by the register
	Unanswered int                `json:"unanswered_writes"` // which may have taken effect
	Stalled    time.Duration      `json:"stalled_ns"`        // for how long the machine was too slow for any lock
	Findings   []Finding          `json:"findings"`          // the earliest 100
	Schedule   []Fault            `json:"schedule"`
	// PermitGrants counts the leases of one permit or of all, beside Acquisitions.
	PermitGrants int `json:"permit_grants,omitempty"`

	title string
}

// Run starts servers, plays the seed's schedule against the clients, heals
// everything, waits for progress and judges the history. A violation is part of
// the Result, not an error.
func Run(ctx context.Context, cfg Config) (*Result, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return runSchedule(ctx, cfg, cfg.deck().schedule(cfg.Seed, cfg.Duration))
}

func (c Config) deck() deck {
	switch {
	case c.Cluster:
		return clusterDeck
	case c.OneServer:
		return oneServerDeck
	}
	return fiveNodesDeck
}

func runSchedule(ctx context.Context, cfg Config, schedule []Fault) (_ *Result, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r, err := startRun(ctx, cfg, schedule)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.fleet.Close()) }()
	defer r.opened.Close() // by then the history is complete, and an error changes nothing
	if err := r.play(ctx, abort); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	result := &r.log.result
	switch {
	case result.Violations > 0:
	case !r.usedNodes.Load():
		return nil, fmt.Errorf("%w: %w", ErrNoVerdict, lock.ErrUnused)
	case cfg.Duration >= minEvidence && !r.log.workedInFaults:
		return nil, fmt.Errorf("%w: nobody made an update until the faults were over; this machine was starved of processor time for at least %s",
			ErrNoVerdict, result.Stalled.Round(100*time.Millisecond))
	}
	return result, nil
}
