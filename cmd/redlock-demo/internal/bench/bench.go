// Package bench measures the quorum lock beside other locks on real servers.
//
// Only ratios within one run mean anything, so the contenders of a workload
// take turns, round after round, each on servers of its own.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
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
	// Peers are locks that deploy servers of their own, such as etcd.
	Peers  []lock.Contender
	Rounds int
	// Duration is one contender's turn in the simplest workloads. The other
	// sizes grow with it, up to the full ones.
	Duration time.Duration
	// Full uses the largest sizes, whatever the Duration.
	Full bool
	// Progress is called before each turn, which counts from 1.
	Progress func(turn, total int, workload, lock string)
}

// A workload is one load, and what is measured under it.
type workload struct {
	name        string
	description string       // with the sizes in use
	locks       []string     // the first is compared with each of the others
	peers       bool         // whether Config.Peers join
	distance    faults.Fault // between the clients and every node, if it has a Kind
	rounds      int          // 1 for one long turn; 0 leaves it to the Config
	measure     func(*turn)
}

func (c Config) workloads() []workload {
	return slices.Concat(c.speedWorkloads(), c.sizeWorkloads(), c.waitingWorkloads())
}

// size is full for a full run. Otherwise it is usual at the default Duration, and grows with that.
func size[N int | time.Duration](c Config, usual, full N) N {
	if c.Full {
		return full
	}
	return min(full, max(1, N(float64(usual)*c.Duration.Seconds()/DefaultDuration.Seconds())))
}

// WorkloadNames lists the workloads in the order in which they run.
func WorkloadNames() (names []string) {
	for _, w := range (Config{}).workloads() {
		names = append(names, w.name)
	}
	return names
}

// LockNames lists every contender.
func (c Config) LockNames() []string {
	return append(slices.Sorted(maps.Keys(redisLocks)), c.peerNames()...)
}

func (c Config) peerNames() (names []string) {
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
func (c Config) plan() (plan []workload) {
	chosen := func(filter []string, name string) bool { return len(filter) == 0 || slices.Contains(filter, name) }
	for _, w := range c.workloads() {
		w.rounds = cmp.Or(w.rounds, c.Rounds)
		if w.peers {
			w.locks = slices.Concat(w.locks, c.peerNames())
		}
		w.locks = slices.DeleteFunc(slices.Clone(w.locks), func(lock string) bool { return !chosen(c.Locks, lock) })
		if chosen(c.Workloads, w.name) && len(w.locks) > 0 {
			plan = append(plan, w)
		}
	}
	return plan
}

// Run starts servers, measures the workloads and stops the servers. c must be valid.
func Run(ctx context.Context, c Config) (*Report, error) {
	r := &runner{Config: c, report: &Report{Machine: describeMachine(), Full: c.Full, Skipped: []Skip{}}}
	for _, w := range c.plan() {
		r.total += w.rounds * len(w.locks)
	}
	for _, w := range c.plan() {
		if err := r.workload(ctx, w); err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, cmp.Or(ctx.Err(), err))
		}
	}
	return r.report, nil
}

type runner struct {
	Config
	report      *Report
	done, total int
}

// workload uses new servers, so that no keys of an earlier one expire during it.
func (r *runner) workload(ctx context.Context, w workload) (err error) {
	var running proc.Cleanups
	defer func() { err = errors.Join(err, running.Close()) }()
	var entrants []*entrant
	for _, name := range w.locks {
		e, err := r.enter(ctx, w, name, &running)
		if errors.Is(err, lock.ErrNotInstalled) || e.Deploy != nil && servers.IsUnavailable(err) {
			r.done += w.rounds
			if skip := (Skip{name, err.Error()}); !slices.Contains(r.report.Skipped, skip) {
				r.report.Skipped = append(r.report.Skipped, skip)
			}
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		entrants = append(entrants, e)
	}
	for round := range w.rounds {
		for i := range entrants {
			// Each round starts one further on, so that nobody always follows the same contender.
			e := entrants[(round+i)%len(entrants)]
			r.done++
			r.Progress(r.done, r.total, w.name, report.Title(e.Name))
			if err := e.takeTurn(ctx, w.measure); err != nil {
				return fmt.Errorf("%s: %w (first error: %s)", e.Name, err, cmp.Or(e.result.FirstError, "none"))
			}
		}
	}
	r.report.add(w, entrants)
	return nil
}

// enter starts the servers of one contender. They are child processes, because Docker's port
// forwarding would be measured along with the lock.
func (r *runner) enter(ctx context.Context, w workload, name string, running *proc.Cleanups) (e *entrant, err error) {
	e = &entrant{result: LockResult{Lock: name}, values: map[string][]float64{}}
	if name == lockPHPServe || name == lockPHPRecipe {
		if _, err := findClone(ctx); err != nil {
			return e, err
		}
	}
	if i := slices.Index(r.peerNames(), name); i >= 0 {
		e.Contender = r.Peers[i]
		deployment, err := e.Deploy(ctx)
		if err != nil {
			return e, err
		}
		e.addrs = deployment.Addrs()
		return e, running.Add(deployment.Close)
	}
	e.Name, e.Open = name, redisLocks[name].open
	if e.fleet, err = servers.Start(ctx, nil, redisLocks[name].topology); err != nil {
		return e, err
	}
	_ = running.Add(e.fleet.Close) // the workload has yet to begin
	r.report.Machine.Redis = e.fleet.Masters[0].Client().InfoMap(ctx, "server").Item("Server", "redis_version")
	e.addrs = servers.Addrs(e.fleet.Masters)
	if w.distance.Kind == "" {
		return e, nil
	}
	if w.distance.Links, e.addrs, err = e.fleet.Route(e.addrs); err == nil {
		_, err = faults.Inject(ctx, w.distance)
	}
	return e, err
}
