package chaos

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A run is the servers, the clients and what they have seen.
type run struct {
	Config
	fleet    *servers.Fleet
	register *servers.Server
	links    [clientCount][]*link.Link // from each client to the register, and then to each node
	log      *logbook
	workers  []*worker
	opened   proc.Cleanups
	pulse    pulse

	values            atomic.Int64 // the last that any worker has written
	healed, usedNodes atomic.Bool
}

// startRun starts child processes, because containers restart too slowly to lose a key that is still held.
func startRun(ctx context.Context, c Config, schedule []Fault) (*run, error) {
	fleet, err := servers.Start(ctx, nil, c.deck().topology)
	return &run{Config: c, fleet: fleet, log: newLogbook(Result{
		Lock: c.Contender.Name, title: cmp.Or(c.Contender.Title, c.Contender.Name),
		Cluster: c.Cluster, OneServer: c.OneServer, Seed: c.Seed, Duration: c.Duration, Schedule: schedule,
	})}, err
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
		cfg.Addrs = servers.Addrs(r.fleet.Servers()) // its members would tell a client the way around any link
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
		if locks == nil || r.Contender.Driver {
			cfg.Owner, cfg.NewServers = lane, len(r.workers) == 0
			if locks, err = r.Contender.Open(cfg); err != nil {
				return err
			}
			_ = r.opened.Add(locks.Close)
		}
		r.workers = append(r.workers, &worker{j, lane, locks, reg, r})
	}
	return nil
}

func (r *run) play(ctx context.Context, abort context.CancelCauseFunc) (err error) {
	if r.register, err = r.fleet.Add(ctx, servers.Config{}); err != nil {
		return err
	}
	for client := range clientCount {
		if err := r.connect(ctx, abort, client); err != nil {
			return err
		}
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	r.log.clock.Now()
	patience := cmp.Or(r.patience, defaultPatience)
	obstacles := make([]error, len(r.workers))
	var workers, watching sync.WaitGroup
	for i, w := range r.workers {
		workers.Go(func() {
			// Leases that began together would run out together, and one fault could miss them all.
			proc.Sleep(working, ttl*time.Duration(i*clientCount%len(r.workers))/time.Duration(len(r.workers)))
			obstacles[i] = w.loop(working)
		})
	}
	watching.Go(func() {
		defer stop()
		if err := r.watch(working, patience); err != nil {
			abort(err)
		}
	})
	if err := r.playSchedule(ctx, r.log.result.Schedule); err != nil {
		abort(err)
	}
	proc.Sleep(working, r.Duration-r.log.clock.Now())
	r.healed.Store(true)
	workers.Wait()
	stop()
	watching.Wait()

	r.log.result.Stalled, r.log.result.Checks[Progress] = r.pulse.stalled, 0
	for i, w := range r.workers {
		if obstacles[i] != nil {
			r.log.result.Checks[Progress]++
			r.log.report(Progress, w.name, fmt.Sprintf("%s made no update within %s of healing: %v", w.lane, patience, obstacles[i]))
		}
	}
	// A last read shows whether an unanswered last write took effect.
	for name := range r.log.judges {
		last, err := register.Register{Client: r.register.Client()}.Read(ctx, name, 0)
		if err != nil {
			return fmt.Errorf("reading the register: %w", err)
		}
		r.log.access(name, "", history.Read, last)
	}
	return nil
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
