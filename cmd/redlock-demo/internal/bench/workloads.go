package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// A workload is one load, and what is measured under it.
type workload struct {
	name        string
	description string // with the sizes in use
	locks       []string
	peers       bool          // whether the other lock systems join
	roundTrip   time.Duration // added between the clients and every node
	once        bool          // one long turn instead of rounds
	rounds      int
	metrics     []Metric
	targets     []target
	measure     func(context.Context, turn) (sample, error)
}

// A turn is one contender's part of a round.
type turn struct {
	lock  string
	open  func(lock.Config) (lock.Client, error)
	addrs []string // what the contender dials
	fleet *faults.Fleet
}

type sizes struct {
	turn, hot, frozen               time.Duration
	leases, mostLeases, closeLeases int
	leaseTTL, mostTTL               time.Duration
	names                           int64

	idleNames, crowd, line int
	// watch is a whole number of the idle leases' renewal periods.
	idleTTL, watch time.Duration
}

func (c Config) sizes() sizes {
	d, ms := c.Duration, int(c.Duration.Milliseconds())
	s := sizes{
		turn: d, hot: 5 * d, frozen: time.Minute, names: 1_000_000,
		leases: 50_000, leaseTTL: ttl, mostLeases: 500_000, mostTTL: 30 * time.Second, closeLeases: 200_000,
		idleNames: 1000, crowd: 10_000, line: 500, idleTTL: ttl, watch: ttl,
	}
	if !c.Full {
		s.frozen = min(s.frozen, 3*d)
		s.leases = min(s.leases, 25*ms)
		s.mostLeases = min(s.mostLeases, 50*ms)
		s.closeLeases = min(s.closeLeases, 50*ms)
		s.leaseTTL = min(s.leaseTTL, max(time.Second, 5*d))
		s.mostTTL = min(s.mostTTL, max(time.Second, 5*d))
		s.names = min(s.names, 250*d.Milliseconds())
		s.idleNames = min(s.idleNames, ms/2)
		s.crowd = min(s.crowd, 5*ms)
		s.line = min(s.line, max(20, ms/4))
		s.idleTTL = min(s.idleTTL, max(3*time.Second, 25*d))
		s.watch = s.idleTTL / 3
	}
	return s
}

// WorkloadNames lists the workloads in the order in which they run.
func WorkloadNames() []string {
	var names []string
	for _, w := range workloads(sizes{}) {
		names = append(names, w.name)
	}
	return names
}

func workloads(s sizes) []workload {
	return []workload{
		distinctNames(s), oneGoroutine(s), hotName(s), oneNode(s), clusterRate(s),
		farNodes(s), frozenNodes(s), manyLeases(s), manyNames(s),
		mostLeases(s), closing(s), idleWaiters(s), crowdedLocker(s), longLine(s), allocations(s),
		sharedPermits(s), allPermits(s), doAll(s),
	}
}

func distinctNames(s sizes) workload {
	const goroutines = 256
	return workload{
		name:        "distinct-names",
		description: fmt.Sprintf("%d goroutines acquire and release new names for %s. The ceiling is no lock: it pipelines bare SET NX and DEL to all five nodes.", goroutines, s.turn),
		locks:       []string{lockRedlock, lockRedsync, lockFailFast, lockCeiling},
		peers:       true,
		metrics:     []Metric{Rate, Acquire, AcquireP99},
		targets: []target{
			ratio(Rate, lockRedlock, lockFailFast).atLeast(5),
			ratio(Rate, lockRedlock, lockRedsync),
			ratio(Rate, lockCeiling, lockFailFast),
		},
		measure: func(ctx context.Context, t turn) (sample, error) {
			if t.lock == lockCeiling {
				return ceiling(ctx, t.addrs, goroutines, s.turn)
			}
			return cycling(goroutines, s.turn)(ctx, t)
		},
	}
}

func oneGoroutine(s sizes) workload {
	return workload{
		name:        "one-goroutine",
		description: fmt.Sprintf("One goroutine acquires and releases new names for %s.", s.turn),
		locks:       []string{lockRedlock, lockRedsync, lockFailFast},
		peers:       true,
		metrics:     []Metric{Rate, Acquire, AcquireP99},
		targets: []target{
			ratio(Rate, lockRedlock, lockRedsync).atLeast(1),
			ratio(Rate, lockRedlock, lockFailFast),
		},
		measure: cycling(1, s.turn),
	}
}

func oneNode(s sizes) workload {
	const goroutines = 256
	return workload{
		name:        "one-node",
		description: fmt.Sprintf("%d goroutines acquire and release new names for %s: redlock on five nodes, and the others on one.", goroutines, s.turn),
		locks:       []string{lockRedlock, lockOneNode, lockRueidis, lockRedislock},
		metrics:     []Metric{Rate, Acquire, AcquireP99},
		targets: []target{
			ratio(Rate, lockRedlock, lockRueidis),
			ratio(Rate, lockRedlock, lockRedislock),
			ratio(Rate, lockOneNode, lockRueidis),
			ratio(Rate, lockOneNode, lockRedislock),
		},
		measure: cycling(goroutines, s.turn),
	}
}

func clusterRate(s sizes) workload {
	const goroutines = 256
	return workload{
		name:        "cluster",
		description: fmt.Sprintf("%d goroutines acquire and release new names for %s: on a Cluster of three masters without replicas, and on three plain nodes.", goroutines, s.turn),
		locks:       []string{lockCluster, lockThreeNodes},
		metrics:     []Metric{Rate, Acquire, AcquireP99},
		targets:     []target{ratio(Rate, lockCluster, lockThreeNodes)},
		measure:     cycling(goroutines, s.turn),
	}
}

func farNodes(s sizes) workload {
	const goroutines, roundTrip = 16, 5 * time.Millisecond
	return workload{
		name:        "far-nodes",
		description: fmt.Sprintf("%d goroutines acquire and release new names for %s, with %s added to each round trip.", goroutines, s.turn, roundTrip),
		locks:       []string{lockRedlock, lockRedsync, lockFailFast},
		roundTrip:   roundTrip,
		metrics:     []Metric{Rate, Acquire, AcquireP99},
		targets:     []target{ratio(Acquire, lockRedlock, lockFailFast).atMost(1.25)},
		measure:     cycling(goroutines, s.turn),
	}
}

// cycling measures goroutines of one locker that never meet on a name.
func cycling(goroutines int, d time.Duration) func(context.Context, turn) (sample, error) {
	return func(ctx context.Context, t turn) (sample, error) {
		l, done, err := t.freshNames(ctx, goroutines, d)
		if err != nil {
			return sample{}, err
		}
		defer done()
		got, err := l.run(ctx)
		if err != nil {
			return sample{}, err
		}
		s := got.sample()
		s.setQuantile(Acquire, &got.acquire, 0.5)
		s.setQuantile(AcquireP99, &got.acquire, 0.99)
		return s, nil
	}
}

// freshNames returns a warmed-up load of one locker with a rival beside it,
// and a function that closes both.
func (t turn) freshNames(ctx context.Context, goroutines int, d time.Duration) (load, func(), error) {
	pair, err := t.clients(2)
	if err != nil {
		return load{}, nil, err
	}
	l := load{lockers: pair[:1], rival: pair[1], goroutines: goroutines, duration: d}
	if err := l.warmUp(ctx); err != nil {
		pair.close()
		return load{}, nil, err
	}
	return l, pair.close, nil
}

// warmUp fills connection pools and script caches, and founds a new fleet.
func (l load) warmUp(ctx context.Context) error {
	cycles := int64(2 * l.goroutines * len(l.lockers))
	_, err := load{lockers: l.lockers, goroutines: l.goroutines, cycles: cycles}.run(ctx)
	return err
}

func hotName(s sizes) workload {
	const lockers, goroutines, hold = 4, 16, time.Millisecond
	return workload{
		name:        "hot-name",
		description: fmt.Sprintf("%d lockers of %d goroutines contend for one name for %s and hold it for %s. A goroutine that is starved throughout waits only that long.", lockers, goroutines, s.hot, hold),
		locks:       []string{lockRedlock, lockRedsync, lockFailFast},
		peers:       true,
		metrics:     []Metric{Rate, Acquire, WorstWait},
		targets: []target{
			ratio(Rate, lockRedlock, lockRedsync).atLeast(1),
			ratio(WorstWait, lockRedsync, lockRedlock).atLeast(10),
		},
		measure: func(ctx context.Context, t turn) (sample, error) {
			all, err := t.clients(lockers)
			if err != nil {
				return sample{}, err
			}
			defer all.close()
			l := load{lockers: all, goroutines: goroutines, hold: hold, duration: s.hot}
			if err := l.warmUp(ctx); err != nil {
				return sample{}, err
			}
			got, err := l.run(ctx)
			if err != nil {
				return sample{}, err
			}
			result := got.sample()
			result.setQuantile(Acquire, &got.wait, 0.5)
			result.setQuantile(WorstWait, &got.wait, 1)
			return result, nil
		},
	}
}
