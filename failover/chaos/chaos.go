// Package chaos runs clients of a lock under a seeded schedule of faults, and
// checks what they recorded.
//
// The schedule, the workers and the checks know nothing of each other or of the
// lock, so every contender meets the same faults and the same judge.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

const (
	// The history is kept in memory, which bounds a run's length.
	minDuration = time.Second
	maxDuration = time.Hour

	// defaultPatience is far above the TTL and the rejoin delay, so that only a
	// stuck lock exceeds it. It runs only while the machine is not stalled.
	defaultPatience = 30 * time.Second
	// maxStall ends the wait for progress on a machine that stays stalled.
	maxStall = 5 * time.Minute
	// minEvidence is the length of run in which any lock must get some work done.
	minEvidence = 5 * ttl
	// registerBudget is porcupine's time for one name.
	registerBudget = time.Minute
	maxFindings    = 100
)

// Config describes a run.
type Config struct {
	Contender lock.Contender
	Seed      int64
	Duration  time.Duration
	// Cluster runs on a Redis Cluster of three shards with a replica each, under kills,
	// failovers and resharding, instead of on independent masters.
	Cluster bool
	// Progress, if set, is called as each fault begins.
	Progress func(Status)

	patience time.Duration // how long progress may take once all is healed
}

// Status is how far a run has come.
type Status struct {
	Elapsed      time.Duration
	Acquisitions int
	Fault        Fault
}

// Validate refuses a duration out of range.
func (c Config) Validate() error {
	if c.Duration < minDuration || c.Duration > maxDuration {
		return fmt.Errorf("duration must be from %s to %s, not %s", minDuration, maxDuration, c.Duration)
	}
	return nil
}

// Result is the outcome of a run.
type Result struct {
	Lock         string        `json:"lock"`
	Cluster      bool          `json:"cluster,omitempty"`
	Seed         int64         `json:"seed"`
	Duration     time.Duration `json:"duration_ns"`
	Acquisitions int           `json:"acquisitions"`
	Faults       int           `json:"faults"`
	Violations   int           `json:"violations"`

	// Checks counts the violations of each check. One that had nothing to judge, for
	// want of tokens, of valid leases or of writes, is absent.
	Checks     map[Check]int `json:"checks"`
	Writes     int           `json:"writes"`            // acknowledged by the register
	Unanswered int           `json:"unanswered_writes"` // which may have taken effect
	Stalled    time.Duration `json:"stalled_ns"`        // for how long the machine was too slow for any lock
	Findings   []Finding     `json:"findings"`          // the earliest 100
	Schedule   []Fault       `json:"schedule"`

	// PermitGrants counts the leases of one permit or of all, beside Acquisitions.
	PermitGrants int `json:"permit_grants,omitempty"`
}

// Run starts servers, plays the seed's schedule against the clients, heals
// everything, waits for progress and judges the history. A violation is part of
// the Result, not an error.
func Run(ctx context.Context, cfg Config) (_ *Result, err error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if c := cfg.Contender; c.Open == nil || c.Deploy != nil || c.NeedsReplica {
		return nil, fmt.Errorf("the contender %q must have an Open, and run on Redis masters without replicas", c.Name)
	}
	if cfg.Cluster && !cfg.Contender.Cluster {
		return nil, fmt.Errorf("the contender %q does not say that it runs on a Redis Cluster (Contender.Cluster)", cfg.Contender.Name)
	}
	start, schedule := startMasters, newSchedule
	if cfg.Cluster {
		start, schedule = startCluster, newClusterSchedule
	}
	f, err := start(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()

	r := &run{Config: cfg, nemesis: nemesis{fleet: f, schedule: schedule(cfg.Seed, cfg.Duration)}}
	defer r.disconnect()
	for range jobs {
		r.histories = append(r.histories, new(history))
	}
	for client := 1; client <= clientCount; client++ {
		if err := r.connect(client); err != nil {
			return nil, err
		}
	}
	r.start = time.Now()
	for _, h := range r.histories {
		h.start = r.start
	}
	if err := r.play(ctx); err != nil {
		return nil, err
	}
	if err := r.readLastValues(ctx); err != nil {
		return nil, err
	}
	result := r.judge()
	if result.Violations == 0 && !r.usedNodes.Load() {
		return nil, faults.ErrUnused
	}
	return result, nil
}

// startMasters starts the nodes and, last, the register's server. They are child processes,
// because containers restart too slowly to lose a key that is still held.
func startMasters(ctx context.Context) (*faults.Fleet, error) {
	return faults.Start(ctx, nil, nodeCount+1, servers.Config{})
}

type run struct {
	Config
	nemesis
	start     time.Time
	workers   []*worker
	opened    []io.Closer
	histories []*history   // one for each job
	values    atomic.Int64 // the last value that any worker has used
	pulse     pulse
	pool      pool

	healed, workedInFaults, usedNodes atomic.Bool

	played []Fault // with the times at which they really began
	stuck  []Finding
}

// connect gives a client a locker, connections and workers of its own.
func (r *run) connect(client int) error {
	links, addrs, err := r.fleet.Route(r.fleet.Addrs())
	if err != nil {
		return err
	}
	r.links[client-1] = links
	nodes := slices.Clip(addrs[:r.registerAt()])
	if r.Cluster {
		nodes = r.fleet.Cluster.Options().Addrs // its members would tell a client the way around any link
	} else if !r.Contender.Quorum {
		nodes = nodes[:1]
	}
	// Without resends, a write that is refused has certainly not happened. The timeout is
	// below the length of a fault, so that a holder gives up on a write that is still on its way.
	reg := register.Register{Client: redis.NewClient(&redis.Options{Addr: addrs[r.registerAt()], MaxRetries: -1, ReadTimeout: ttl / 2})}
	r.opened = append(r.opened, reg.Client)

	// The wait is brief, so that waiters both get their turn and give up.
	cfg := lock.Config{Addrs: nodes, Cluster: r.Cluster, Owner: fmt.Sprint("client ", client), TTL: ttl, MaxWait: 2 * ttl}
	var locks lock.Client
	for i, j := range jobs {
		for range j.workers {
			if r.Contender.OneAtATime {
				cfg.Owner, locks = fmt.Sprintf("client %d, worker %d", client, len(r.workers)+1), nil
			}
			if locks == nil {
				if locks, err = r.Contender.Open(cfg); err != nil {
					return err
				}
				r.opened = append(r.opened, locks)
			}
			r.workers = append(r.workers, &worker{j, client, locks, reg, r.histories[i], r})
		}
	}
	r.pool.join(locks)
	return nil
}

func (r *run) disconnect() {
	var closing sync.WaitGroup
	for _, c := range r.opened {
		closing.Go(func() { _ = c.Close() }) // the history is complete
	}
	closing.Wait()
}

func (r *run) play(ctx context.Context) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	obstacles := make([]error, len(r.workers))
	for i, w := range r.workers {
		workers.Go(func() {
			// Leases that began together would run out together, and one fault could miss them all.
			sleep(working, ttl*time.Duration(slices.Index(jobs, w.job))/time.Duration(len(jobs)))
			obstacles[i] = w.loop(working)
		})
	}
	for i := range r.pool.clients {
		workers.Go(func() { r.pool.work(working, r, i+1) })
	}

	patience := cmp.Or(r.patience, defaultPatience)
	watched := make(chan error, 1)
	go func() {
		defer stop()
		watched <- r.watch(working, patience)
	}()

	err := r.nemesis.play(ctx, r.faultBegan)
	if err != nil {
		stop()
	}
	sleep(working, r.Duration-time.Since(r.start))
	r.healed.Store(true)
	workers.Wait()
	stop()
	err = cmp.Or(err, <-watched)

	if r.Duration >= minEvidence && !r.workedInFaults.Load() {
		r.stuck = append(r.stuck, Finding{Check: Progress, Name: jobs[0].name, At: r.Duration, Detail: "nobody made an update, on any name, until the faults were over"})
	}
	for i, w := range r.workers {
		if obstacles[i] != nil {
			detail := fmt.Sprintf("client %d made no update within %s of healing: %v", w.client, patience, obstacles[i])
			r.stuck = append(r.stuck, Finding{Check: Progress, Name: w.name, At: time.Since(r.start), Detail: detail})
		}
	}
	return cmp.Or(err, ctx.Err())
}

// watch keeps the pulse until ctx ends, or until patience has run out after the healing.
func (r *run) watch(ctx context.Context, patience time.Duration) error {
	for ctx.Err() == nil && !r.healed.Load() {
		r.pulse.beat(ctx, r.fleet.Servers[r.registerAt():])
	}
	for deadline := time.Now().Add(patience + maxStall); ctx.Err() == nil && patience > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("progress cannot be judged: this machine was stalled for %s", maxStall)
		}
		patience -= r.pulse.beat(ctx, r.fleet.Servers)
	}
	return nil
}

func (r *run) faultBegan(f Fault) {
	f.At = time.Since(r.start)
	r.played = append(r.played, f)
	if r.Progress != nil {
		r.Progress(Status{Elapsed: f.At, Acquisitions: r.acquisitions(), Fault: f})
	}
}

func (r *run) acquisitions() (n int) {
	for _, h := range r.histories {
		n += h.acquisitions()
	}
	return n
}

// readLastValues ends each history with a read, so that its last write is checked too.
func (r *run) readLastValues(ctx context.Context) (err error) {
	for i, h := range r.histories {
		a := access{Call: h.now()}
		if a.Read, err = (register.Register{Client: r.fleet.Servers[r.registerAt()].Client()}).Read(ctx, jobs[i].name, 0); err != nil {
			return fmt.Errorf("reading the register: %w", err)
		}
		a.ReadReturn = h.now()
		h.accessed(a)
	}
	return nil
}

func (r *run) judge() *Result {
	result := &Result{
		Lock: r.Contender.Name, Cluster: r.Cluster, Seed: r.Seed, Duration: r.Duration,
		Acquisitions: r.acquisitions(), Faults: len(r.played), Schedule: r.schedule,
		Stalled: time.Duration(r.pulse.stalled.Load()),
		Checks:  map[Check]int{Progress: 0},
	}
	findings := append([]Finding{}, r.stuck...)
	findings = append(findings, r.pool.judge(result)...)
	for i, h := range r.histories {
		for _, f := range slices.Concat(h.overlaps, checkTokens(h.tenures), checkRegister(h.accesses, registerBudget)) {
			f.Name = jobs[i].name
			findings = append(findings, f)
		}
		result.count(h)
	}
	for _, f := range findings {
		result.Checks[f.Check]++
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.At, b.At) })
	result.Violations, result.Findings = len(findings), findings[:min(len(findings), maxFindings)]
	for i, f := range result.Findings {
		result.Findings[i].Faults = slices.DeleteFunc(slices.Clone(r.played), func(fault Fault) bool {
			return fault.At > f.At || fault.end() < f.At-ttl
		})
	}
	return result
}

func (r *Result) count(h *history) {
	if slices.ContainsFunc(h.tenures, func(t tenure) bool { return t.Valid }) {
		r.Checks[Exclusion] = 0
	}
	if slices.ContainsFunc(h.tenures, func(t tenure) bool { return t.Token != 0 }) {
		r.Checks[TokenOrder] = 0
	}
	for _, a := range h.accesses {
		switch a.Outcome {
		case written:
			r.Writes++
			r.Checks[Register] = 0
		case unanswered:
			r.Unanswered++
		}
	}
}
