// Package bench measures the quorum lock beside other locks on real servers.
//
// Only ratios within one run mean anything, so the contenders of a workload
// take turns, round after round, on the same servers.
package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// The limits and defaults of a Config.
const (
	DefaultRounds   = 3
	DefaultDuration = 400 * time.Millisecond
	FullRounds      = 5
	FullDuration    = 2 * time.Second

	maxRounds   = 100
	minDuration = 10 * time.Millisecond
	maxDuration = 10 * time.Minute
)

// Config says what to measure, and for how long.
type Config struct {
	Workloads []string // empty for all
	Locks     []string // empty for all
	Peers     []Peer

	Rounds int
	// Duration is one contender's turn in the simplest workloads. The other
	// sizes grow with it, up to the full ones.
	Duration time.Duration
	// Full uses the largest sizes, whatever the Duration.
	Full bool

	// Progress, if set, is called before each turn.
	Progress func(done, total int, workload, lock string)
}

// LockNames lists every contender.
func (c Config) LockNames() []string {
	names := []string{lockRedlock, lockRedsync, lockFailFast, lockOneNode, lockThreeNodes, lockCluster, lockPermits, lockRueidis, lockRedislock, lockCeiling}
	for _, peer := range c.Peers {
		names = append(names, peer.Name)
	}
	return names
}

// Validate refuses sizes out of range, and filters that leave nothing to run.
func (c Config) Validate() error {
	switch {
	case c.Rounds < 1 || c.Rounds > maxRounds:
		return fmt.Errorf("rounds must be from 1 to %d, not %d", maxRounds, c.Rounds)
	case c.Duration < minDuration || c.Duration > maxDuration:
		return fmt.Errorf("duration must be from %s to %s, not %s", minDuration, maxDuration, c.Duration)
	case len(c.plan()) == 0:
		return fmt.Errorf("none of the locks %q runs in the workloads %q", c.Locks, c.Workloads)
	}
	return nil
}

// plan returns the chosen workloads, each with only the chosen contenders.
func (c Config) plan() []workload {
	chosen := func(filter []string, name string) bool { return len(filter) == 0 || slices.Contains(filter, name) }
	var plan []workload
	for _, w := range workloads(c.sizes()) {
		if w.peers {
			for _, peer := range c.Peers {
				w.locks = append(w.locks, peer.Name)
			}
		}
		w.locks = slices.DeleteFunc(w.locks, func(lock string) bool { return !chosen(c.Locks, lock) })
		w.rounds = c.Rounds
		if w.once {
			w.rounds = 1
		}
		if chosen(c.Workloads, w.name) && len(w.locks) > 0 {
			plan = append(plan, w)
		}
	}
	return plan
}

// Run starts servers, measures the workloads and stops the servers.
func Run(ctx context.Context, c Config) (_ *Report, err error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	r := &runner{Config: c, deployed: map[string]lock.Deployment{}}
	r.report = &Report{Machine: describeMachine(), Full: c.Full, Skipped: []Skip{}}
	defer func() {
		for _, d := range r.deployed {
			err = errors.Join(err, d.Close())
		}
	}()

	plan := c.plan()
	for _, w := range plan {
		r.total += w.rounds * len(w.locks)
	}
	for _, w := range plan {
		if err := r.workload(ctx, w); err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return r.report, nil
}

type runner struct {
	Config
	report      *Report
	deployed    map[string]lock.Deployment // by peer
	done, total int
}

// workload uses new servers, so that no keys of an earlier one expire during it.
func (r *runner) workload(ctx context.Context, w workload) (err error) {
	// Child processes, because Docker's port forwarding would be measured along with the locks.
	f, err := faults.Start(ctx, nil, fleetSize, servers.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if r.report.Machine.Redis, err = redisVersion(ctx, f); err != nil {
		return err
	}
	addrs, err := distant(ctx, f, w.roundTrip)
	if err != nil {
		return err
	}

	var cluster *faults.Fleet // It ends with f, whose back end it uses.
	if slices.Contains(w.locks, lockCluster) {
		if cluster, err = startCluster(ctx, f.Backend); err != nil {
			return err
		}
	}

	samples := map[string][]sample{}
	for round := range w.rounds {
		for i := range w.locks {
			// Each round starts one further on, so that nobody always follows the same contender.
			name := w.locks[(round+i)%len(w.locks)]
			if r.Progress != nil {
				r.Progress(r.done, r.total, w.name, name)
			}
			r.done++
			t := turn{lock: name, open: redisLocks[name], addrs: addrs, fleet: f}
			if name == lockCluster {
				t.addrs, t.fleet = cluster.Addrs(), cluster
			}
			s, err := r.turn(ctx, w, t)
			if _, unavailable := errors.AsType[*servers.UnavailableError](err); unavailable || errors.Is(err, lock.ErrNotInstalled) {
				if skip := (Skip{Lock: name, Reason: err.Error()}); !slices.Contains(r.report.Skipped, skip) {
					r.report.Skipped = append(r.report.Skipped, skip)
				}
				continue
			} else if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			samples[name] = append(samples[name], s)
		}
	}
	result := summarise(w, samples)
	r.report.Workloads = append(r.report.Workloads, result)
	for _, lock := range result.Results {
		r.report.Violations += lock.Violations
	}
	return nil
}

func (r *runner) turn(ctx context.Context, w workload, t turn) (sample, error) {
	if i := slices.IndexFunc(r.Peers, func(p Peer) bool { return p.Name == t.lock }); i >= 0 {
		d, err := r.deploy(ctx, r.Peers[i])
		if err != nil {
			return sample{}, err
		}
		t.open, t.addrs = r.Peers[i].Open, d.Addrs()
	}
	settle() // Nobody pays for the garbage of the turn before.
	return w.measure(ctx, t)
}

// deploy starts a peer's servers on first use.
func (r *runner) deploy(ctx context.Context, peer Peer) (lock.Deployment, error) {
	if d, ok := r.deployed[peer.Name]; ok {
		return d, nil
	}
	d, err := peer.Deploy(ctx)
	if err != nil {
		return nil, err
	}
	r.deployed[peer.Name] = d
	if peer.Note != "" {
		r.report.Notes = append(r.report.Notes, peer.Note)
	}
	return d, nil
}
