package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A run is the clients and what they have seen.
type run struct {
	Config
	nemesis
	clock   history.Recorder
	rooms   map[string]*room // by lock name
	workers []*worker
	opened  proc.Cleanups
	pulse   pulse

	values                                         atomic.Int64 // the last that any worker has written
	acquisitions, permitGrants, writes, unanswered atomic.Int64
	healed, workedInFaults, usedNodes              atomic.Bool
	played                                         []Fault // with the times at which they really began

	mu       sync.Mutex
	checks   map[Check]int
	findings []Finding
}

// connect gives a client a locker, connections and workers of its own.
func (r *run) connect(ctx context.Context, abort context.CancelCauseFunc, client int) error {
	links, addrs, err := r.fleet.Route(append([]string{r.register.Addr()}, servers.Addrs(r.fleet.Masters)...))
	if err != nil {
		return err
	}
	r.links[client] = links
	// The wait is brief, so that waiters both get their turn and give up.
	cfg := lock.Config{Addrs: addrs[1:], Cluster: r.Cluster, TTL: ttl, MaxWait: 2 * ttl, Context: ctx, Abort: abort}
	if r.Cluster {
		cfg.Addrs = r.fleet.Cluster.Options().Addrs // its members would tell a client the way around any link
	} else if !r.Contender.Quorum {
		cfg.Addrs = cfg.Addrs[:1]
	}
	// Without resends, a write that is refused has certainly not happened. The timeout is
	// below the length of a fault, so that a holder gives up on a write that is still on its way.
	reg := register.Register{Client: redis.NewClient(&redis.Options{Addr: addrs[0], MaxRetries: -1, ReadTimeout: ttl / 2})}
	_ = r.opened.Add(reg.Client.Close) // the run is not over
	var locks lock.Client
	for i, j := range jobs {
		if _, hasPermits := locks.(semaphore); j.permits > 0 && !hasPermits {
			continue
		}
		lane := fmt.Sprintf("client %d's worker %d", client+1, i+1)
		if locks == nil || r.Contender.OneAtATime {
			cfg.Owner, cfg.NewServers = lane, len(r.workers) == 0
			if locks, err = r.Contender.Open(cfg); err != nil {
				return err
			}
			_ = r.opened.Add(locks.Close)
		}
		if r.rooms[j.name] == nil {
			r.rooms[j.name] = &room{name: j.name, clock: &r.clock, report: r.report}
		}
		r.workers = append(r.workers, &worker{j, lane, locks, reg, r.rooms[j.name], r})
	}
	return nil
}

func (r *run) report(f Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks[f.Check]++
	if len(r.findings) < maxFindings {
		r.findings = append(r.findings, f)
	}
}

func (r *run) play(ctx context.Context) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	r.clock.Now()
	patience := cmp.Or(r.patience, defaultPatience)
	var workers sync.WaitGroup
	for i, w := range r.workers {
		workers.Go(func() {
			// Leases that began together would run out together, and one fault could miss them all.
			proc.Sleep(working, ttl*time.Duration(i*clientCount%len(r.workers))/time.Duration(len(r.workers)))
			if err := w.loop(working); err != nil {
				detail := fmt.Sprintf("%s made no update within %s of healing: %v", w.lane, patience, err)
				r.report(Finding{Check: Progress, Name: w.name, At: r.clock.Now(), Detail: detail})
			}
		})
	}
	var watching errgroup.Group
	watching.Go(func() error {
		defer stop()
		return r.watch(working, patience)
	})
	err := r.nemesis.play(ctx, r.faultBegan)
	if err != nil {
		stop()
	}
	proc.Sleep(working, r.Duration-r.clock.Now())
	r.healed.Store(true)
	workers.Wait()
	stop()
	return cmp.Or(watching.Wait(), err)
}

// watch keeps the pulse until ctx ends, or until patience has run out after the healing.
func (r *run) watch(ctx context.Context, patience time.Duration) error {
	for ctx.Err() == nil && !r.healed.Load() {
		r.pulse.beat(ctx, r.register)
	}
	for deadline := time.Now().Add(patience + maxStall); ctx.Err() == nil && patience > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: this machine was stalled for %s after the faults", ErrNoVerdict, maxStall)
		}
		patience -= r.pulse.beat(ctx, append(r.fleet.Servers(), r.register)...)
	}
	return nil
}

func (r *run) faultBegan(f Fault) {
	f.At = r.clock.Now()
	r.played = append(r.played, f)
	if r.Progress != nil {
		r.Progress(Status{Elapsed: f.At, Acquisitions: int(r.acquisitions.Load()), Fault: f})
	}
}

// judge ends each history with a read, which shows whether an unanswered last write took effect.
func (r *run) judge(ctx context.Context) (*Result, error) {
	for name, room := range r.rooms {
		last, err := register.Register{Client: r.register.Client()}.Read(ctx, name, 0)
		if err != nil {
			return nil, fmt.Errorf("reading the register: %w", err)
		}
		room.access(history.Read, "", last)
	}
	result := &Result{
		Lock: r.Contender.Name, Cluster: r.Cluster, OneServer: r.OneServer, Seed: r.Seed, Duration: r.Duration,
		Acquisitions: int(r.acquisitions.Load()), PermitGrants: int(r.permitGrants.Load()),
		Writes: int(r.writes.Load()), Unanswered: int(r.unanswered.Load()), Stalled: time.Duration(r.pulse.stalled.Load()),
		Faults: len(r.played), Schedule: r.schedule, Checks: r.checks, Findings: r.findings,
		title: cmp.Or(r.Contender.Title, r.Contender.Name),
	}
	for _, promise := range promises {
		n := r.checks[promise.check]
		result.Violations += n
		for _, room := range r.rooms {
			if promise.check == Progress || room.judge.Tested(promise.check) {
				result.Checks[promise.check] = n // a check that had something to judge has an entry
			}
		}
	}
	for i, f := range result.Findings {
		result.Findings[i].Faults = slices.DeleteFunc(slices.Clone(r.played), func(fault Fault) bool {
			return fault.At > f.At || fault.end() < f.At-ttl
		})
	}
	return result, nil
}
