package bench

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/redlock"
)

func idleWaiters(s sizes) workload {
	return workload{
		name: "idle-waiters",
		description: fmt.Sprintf("One locker holds %s names, or all %d permits of each, with a TTL of %s; then another has one waiter in line for each. Each state is watched for %s. Commands are for each node and second, with those inside scripts. CPU is both lockers' share of one core.",
			count(float64(s.idleNames)), permits, s.idleTTL, s.watch.Round(time.Millisecond)),
		locks:   []string{lockRedlock, lockCluster, lockPermits},
		once:    true,
		metrics: []Metric{HoldingCommands, WaitingCommands, WaitingCost, HoldingCPU, WaitingCPU},
		measure: func(ctx context.Context, t turn) (sample, error) {
			c, err := t.openCrowd(ctx, s.idleNames, s.idleTTL)
			if err != nil {
				return sample{}, err
			}
			defer c.close()
			// The pause lets a new waiter's quick polls pass, and keeps the leases'
			// burst of renewals off the edge of the watch.
			sleep(ctx, s.idleTTL/10)
			holding, err := watchUsage(ctx, t.fleet, s.watch)
			if err != nil {
				return sample{}, err
			}
			if err := c.lineUp(ctx, t.fleet); err != nil {
				return sample{}, err
			}
			sleep(ctx, s.idleTTL/10)
			waiting, err := watchUsage(ctx, t.fleet, s.watch)
			result := c.sample()
			result.values = map[Metric]float64{
				HoldingCommands: holding.commands, WaitingCommands: waiting.commands,
				HoldingCPU: holding.cpu, WaitingCPU: waiting.cpu,
			}
			result.setRatio(WaitingCost, WaitingCommands, HoldingCommands)
			return result, err
		},
	}
}

const shortTTL = 100 * time.Millisecond

func crowdedLocker(s sizes) workload {
	return workload{
		name: "crowded-locker",
		description: fmt.Sprintf("One goroutine acquires and releases new names for %s in an idle locker, and again once that locker has %s waiters, each for a name that another holds. Cycles are means. Then it tries free names with a TTL of %s for as long.",
			s.watch.Round(time.Millisecond), count(float64(s.crowd)), shortTTL),
		locks:   []string{lockRedlock},
		once:    true,
		metrics: []Metric{IdleCycle, CrowdedCycle, CrowdCost, AcquireP99, ShortTries, ShortErrors},
		measure: func(ctx context.Context, t turn) (sample, error) {
			c, err := t.openCrowd(ctx, s.crowd, ttl)
			if err != nil {
				return sample{}, err
			}
			defer c.close()
			l := load{lockers: clients{c.waiter}, goroutines: 1, duration: s.watch, least: 1}
			idle, err := l.run(ctx)
			if err != nil {
				return sample{}, err
			}
			if err := c.lineUp(ctx, t.fleet); err != nil {
				return sample{}, err
			}
			crowded, err := l.run(ctx)
			if err != nil {
				return sample{}, err
			}
			result := tryShortTTL(ctx, c.waiter.locker, s.watch)
			result.count(idle.sample())
			result.count(crowded.sample())
			result.count(c.sample())
			result.values[IdleCycle] = 1 / idle.sample().values[Rate]
			result.values[CrowdedCycle] = 1 / crowded.sample().values[Rate]
			result.setRatio(CrowdCost, CrowdedCycle, IdleCycle)
			result.setQuantile(AcquireP99, &crowded.wait, 0.99)
			return result, ctx.Err()
		},
	}
}

// tryShortTTL counts the tries for a free name that fail, as they do when they queue for a whole TTL.
func tryShortTTL(ctx context.Context, locker *redlock.Locker, d time.Duration) sample {
	var s sample
	tries := 0
	for start := time.Now(); tries == 0 || time.Since(start) < d && ctx.Err() == nil; tries++ {
		lease, err := locker.TryAcquire(ctx, "short-"+strconv.Itoa(tries), redlock.WithTTL(shortTTL))
		if err != nil {
			s.count(sample{failures: 1, firstFailure: err.Error()})
			continue
		}
		_ = lease.Release(ctx) // Only the acquire is on trial.
	}
	s.values = map[Metric]float64{ShortTries: float64(tries), ShortErrors: float64(s.failures)}
	return s
}

// A crowd is one locker that holds many names, and another that can wait for each.
// Its tally has an error for every wait that has ended.
type crowd struct {
	tally
	holder, waiter *redlockLocker
	leases         []*redlock.Lease
	waits          sync.WaitGroup
}

func (t turn) openCrowd(ctx context.Context, names int, ttl time.Duration) (_ *crowd, err error) {
	c := &crowd{leases: make([]*redlock.Lease, names)}
	if c.holder, err = t.warmRedlock(ctx); err != nil {
		return nil, err
	}
	if c.waiter, err = t.warmRedlock(ctx); err != nil {
		return nil, errors.Join(err, c.holder.Close())
	}
	holds := 1
	if t.lock == lockPermits {
		holds = permits
	}
	for range holds {
		if err := c.holder.acquireAll(ctx, c.leases, ttl); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

// lineUp starts a waiter for each name, and returns once all are in line.
func (c *crowd) lineUp(ctx context.Context, f *faults.Fleet) error {
	for _, held := range c.leases {
		c.waits.Go(func() {
			_, err := c.waiter.TryAcquire(ctx, held.Name())
			if err == nil {
				err = fmt.Errorf("a waiter got %s, so it was not idle", held.Name())
			}
			c.fail(err)
		})
	}
	return awaitWaiters(ctx, f, len(c.leases))
}

func (c *crowd) close() {
	clients{c.waiter, c.holder}.close()
	c.waits.Wait()
}

// ticketKey finds the locker and the name in the key of a place in line.
var ticketKey = regexp.MustCompile(`:ticket:\d{16}(\w+):.*(` + leasePrefix + `\d+)`)

// awaitWaiters returns once every node has been seen to give n waiters a place in line.
// It asks the nodes, because an observer would slow the lockers that are measured.
func awaitWaiters(ctx context.Context, f *faults.Fleet, n int) error {
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	for _, s := range f.Servers {
		for seen := map[string]bool{}; len(seen) < n; {
			sleep(ctx, 50*time.Millisecond)
			keys, err := s.Client().Keys(ctx, "*:ticket:*").Result()
			if err != nil {
				return fmt.Errorf("%d of %d waiters got in line on %s: %w", len(seen), n, s.Addr(), err)
			}
			for _, key := range keys {
				if match := ticketKey.FindStringSubmatch(key); match != nil {
					seen[match[1]+match[2]] = true
				}
			}
		}
	}
	return nil
}
