package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/redlock"
)

const scaleGoroutines = 256

func manyLeases(s sizes) workload {
	return holding("many-leases", s.leases, s.leaseTTL, s.leaseTTL*3/2)
}

func mostLeases(s sizes) workload {
	return holding("most-leases", s.mostLeases, s.mostTTL, 2*s.mostTTL)
}

func holding(name string, n int, ttl, hold time.Duration) workload {
	return workload{
		name:        name,
		description: fmt.Sprintf("One locker holds %s leases with a TTL of %s for %s. Each one's context is in use.", grouped(int64(n)), ttl, hold),
		locks:       []string{lockRedlock},
		once:        true,
		metrics:     []Metric{Lost, BytesPerLease, GoroutinesPerLease},
		targets: []target{
			figure(Lost, lockRedlock).atMost(0),
			figure(BytesPerLease, lockRedlock).atMost(2000),
			figure(GoroutinesPerLease, lockRedlock).atMost(0.01),
		},
		measure: func(ctx context.Context, t turn) (sample, error) {
			l, err := t.warmRedlock(ctx)
			if err != nil {
				return sample{}, err
			}
			defer clients{l}.close()

			leases := make([]*redlock.Lease, n)
			before := settledFootprint()
			if err := l.acquireAll(ctx, leases, ttl); err != nil {
				return sample{}, err
			}
			goroutines := peak(ctx, hold).goroutines
			result := sample{values: map[Metric]float64{
				BytesPerLease:      (settledFootprint().bytes - before.bytes) / float64(n),
				GoroutinesPerLease: max(0, goroutines-before.goroutines) / float64(n),
				Lost:               0,
			}}
			if err := challenge(ctx, t.addrs, leases, &result); err != nil {
				return sample{}, err
			}
			for _, lease := range leases {
				if lease.Context().Err() != nil {
					result.values[Lost]++
				}
			}
			return result, ctx.Err()
		},
	}
}

func closing(s sizes) workload {
	const ttl = time.Minute // so that no key expires in place of being deleted
	return workload{
		name:        "close",
		description: fmt.Sprintf("A locker is closed with %s leases. Their keys are counted at once, on the node that has most.", grouped(int64(s.closeLeases))),
		locks:       []string{lockRedlock},
		once:        true,
		metrics:     []Metric{CloseTime, CloseErrors, LocksLeft},
		measure: func(ctx context.Context, t turn) (sample, error) {
			l, err := t.warmRedlock(ctx)
			if err != nil {
				return sample{}, err
			}
			defer clients{l}.close()
			if err := l.acquireAll(ctx, make([]*redlock.Lease, s.closeLeases), ttl); err != nil {
				return sample{}, err
			}
			var result sample
			start := time.Now()
			if err := l.locker.Close(); err != nil {
				result = sample{failures: 1, firstFailure: err.Error()}
			}
			result.values = map[Metric]float64{CloseTime: time.Since(start).Seconds(), CloseErrors: float64(result.failures)}
			result.values[LocksLeft], err = leasesLeft(ctx, t.fleet)
			return result, err
		},
	}
}

const leasePrefix = "lease-"

func leaseName(i int) string { return leasePrefix + strconv.Itoa(i) }

func (l *redlockLocker) acquireAll(ctx context.Context, leases []*redlock.Lease, ttl time.Duration) error {
	options := append([]redlock.LockOption{redlock.WithTTL(ttl)}, l.options...)
	var g errgroup.Group
	for first := range scaleGoroutines {
		g.Go(func() (err error) {
			for i := first; i < len(leases); i += scaleGoroutines {
				if leases[i], err = l.locker.Acquire(ctx, leaseName(i), options...); err != nil {
					return err
				}
				leases[i].Context().Done() // A holder waits on this, and the first call allocates it.
			}
			return nil
		})
	}
	return g.Wait()
}

// challenge has a second locker try for a hundred of the leases. They are past
// their first TTL, so only renewals that reached the nodes keep it out.
func challenge(ctx context.Context, addrs []string, leases []*redlock.Lease, s *sample) error {
	rival, err := openRedlock(dial(addrs...))
	if err != nil {
		return err
	}
	defer clients{rival}.close()
	for i := 0; i < len(leases); i += max(1, len(leases)/100) {
		_, err := rival.locker.TryAcquire(ctx, leases[i].Name())
		switch {
		case errors.Is(err, redlock.ErrHeld):
			s.checks++
		case err != nil:
			s.count(sample{failures: 1, firstFailure: err.Error()})
		case leases[i].Context().Err() == nil && time.Now().Before(leases[i].ValidUntil()):
			s.count(sample{checks: 1, violations: 1})
		}
	}
	return nil
}

func manyNames(s sizes) workload {
	// The nodes' token marks are a fixed table that the first names fill.
	first := s.names / 5
	return workload{
		name:        "many-names",
		description: fmt.Sprintf("%d goroutines take and release %s names. Growth is measured over the last four fifths; keys are counted on the fullest node.", scaleGoroutines, grouped(s.names)),
		locks:       []string{lockRedlock},
		once:        true,
		metrics:     []Metric{Rate, KeysLeft, RedisGrowth, ClientGrowth},
		targets: []target{
			figure(RedisGrowth, lockRedlock).atMost(1e6),
			figure(ClientGrowth, lockRedlock).atMost(1e6),
		},
		measure: func(ctx context.Context, t turn) (sample, error) {
			l, done, err := t.freshNames(ctx, scaleGoroutines, 0)
			if err != nil {
				return sample{}, err
			}
			defer done()
			before, err := cycleAndWeigh(ctx, t.fleet, l, first)
			if err != nil {
				return sample{}, err
			}
			after, err := cycleAndWeigh(ctx, t.fleet, l, s.names-first)
			if err != nil {
				return sample{}, err
			}
			after.count(before)
			after.values[RedisGrowth] -= before.values[RedisGrowth]
			after.values[ClientGrowth] -= before.values[ClientGrowth]
			return after, nil
		},
	}
}

// cycleAndWeigh goes through n names, and reports all memory in use as growth.
func cycleAndWeigh(ctx context.Context, f *faults.Fleet, l load, n int64) (sample, error) {
	l.cycles = n
	got, err := l.run(ctx)
	if err != nil {
		return sample{}, err
	}
	s := got.sample()
	s.values[ClientGrowth] = settledFootprint().bytes
	s.values[RedisGrowth], s.values[KeysLeft], err = fullest(ctx, f)
	return s, err
}
