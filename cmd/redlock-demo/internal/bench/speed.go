package bench

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// speedWorkloads compare our lock with others.
func (c Config) speedWorkloads() []workload {
	versus := []string{lockRedlock, lockFailFast, lockRedsync}
	newNames := func(w workload, lockers, goroutines int, where string) workload {
		w.description = fmt.Sprintf("Lockers: %d. Goroutines in each: %d. They acquire and release new names for %s%s.", lockers, goroutines, c.Duration, where)
		w.measure = func(t *turn) { t.cycle(lockers, goroutines, c.Duration) }
		return w
	}
	far := faults.Fault{Kind: faults.SlowReplies, Delay: 5 * time.Millisecond}
	proxied := faults.Fault{Kind: faults.Delay, Delay: 5 * time.Millisecond}
	return []workload{
		newNames(workload{name: "distinct-names", locks: versus, peers: true}, 1, 256, ""),
		newNames(workload{name: "one-goroutine", locks: versus, peers: true}, 1, 1, ""),
		newNames(workload{name: "many-lockers", locks: versus}, 32, 2, ""),
		newNames(workload{name: "one-node", locks: []string{lockOneNode, lockRedlock, lockRueidis, lockRedislock}}, 1, 256, ", on one node and, for comparison, on five"),
		newNames(workload{name: "cluster", locks: []string{lockCluster, lockThreeNodes}}, 1, 256, ", on a Cluster of three masters and on three plain nodes"),
		newNames(workload{name: "far-nodes", locks: versus, distance: far}, 1, 16, ", with 5ms added to each reply"),
		newNames(workload{name: "far-proxy", locks: versus, distance: proxied}, 1, 16, ", behind a proxy that adds 5ms each way"),
		hotName(5 * c.Duration),
		frozenNodes(c.Duration, size(c, 3*DefaultDuration, time.Minute)),
		fromPHP(c.Duration),
	}
}

// freshCrews returns a crew that never meets on a name. That says nothing about exclusion, so
// a second crew has one of its lockers and a rival contend for a name meanwhile. They hold it
// for long enough to meet if they can, and to add few requests to the measured ones.
func freshCrews(lockers []lock.Client, goroutines int) (fresh, probe *crew) {
	fresh = &crew{lockers: lockers[1:], goroutines: goroutines, least: 1}
	return fresh, &crew{lockers: lockers[:2], goroutines: 1, name: newName(), hold: 25 * time.Millisecond}
}

func (t *turn) cycle(lockers, goroutines int, d time.Duration) {
	all := t.lockers(lockers+1, goroutines)
	const allocations = "/gc/heap/allocs:objects"
	fresh, probe := freshCrews(all, goroutines)
	before := runtimeCount(allocations)
	t.run(d, fresh, probe)
	t.record(rate, fresh.rate())
	t.record(medianAcquire, fresh.wait.quantile(0.5))
	t.record(metric{"allocations_per_cycle", "allocations", count}, (runtimeCount(allocations)-before)/float64(fresh.wait.count()))
}

func hotName(d time.Duration) workload {
	const lockers, goroutines, hold = 4, 16, time.Millisecond
	return workload{
		name: "hot-name", locks: []string{lockRedlock, lockRedsync, lockFailFast}, peers: true,
		description: fmt.Sprintf("%d lockers of %d goroutines contend for one name for %s and hold it for %s. A goroutine that is starved throughout waits only that long.", lockers, goroutines, d, hold),
		measure: func(t *turn) {
			rivals := &crew{lockers: t.lockers(lockers, goroutines), goroutines: goroutines, name: newName(), hold: hold}
			t.run(d, rivals)
			t.record(rate, rivals.rate())
			t.record(medianAcquire, rivals.wait.quantile(0.5))
			t.record(worstWait, rivals.wait.quantile(1))
		},
	}
}

// othersFrozen caps the freeze for the other locks. It lets redsync finish one
// cycle, and stops FailFast's abandoned goroutines from filling the memory.
const othersFrozen = 12 * time.Second

func frozenNodes(d, freeze time.Duration) workload {
	const goroutines = 16
	return workload{
		name: "frozen-nodes", locks: []string{lockRedlock, lockFailFast, lockRedsync}, rounds: 1,
		description: fmt.Sprintf("%d goroutines acquire and release new names for %s, then for %s (redsync: %s at most) with two of five nodes under SIGSTOP. The first call is the slowest of each goroutine's first.", goroutines, d, freeze, othersFrozen),
		measure: func(t *turn) {
			all := t.lockers(2, goroutines)
			healthy, probe := freshCrews(all, goroutines)
			t.run(d, healthy, probe)
			thaw := t.freeze(2)
			length := freeze
			if t.Name != lockRedlock {
				length = min(freeze, othersFrozen)
			}
			frozen, probe := freshCrews(all, goroutines)
			frozen.least = 0 // redsync may finish none before the thaw
			s := t.begin(frozen, probe)
			mostGoroutines, mostBytes := peak(t.ctx, length)
			s.end(thaw)
			t.record(frozenCycle, frozen.cycle.quantile(0.5))
			t.record(metric{"slowdown", "frozen/healthy", times}, frozen.cycle.quantile(0.5)/healthy.cycle.quantile(0.5))
			t.record(metric{"first_frozen_acquire_seconds", "first call", seconds}, frozen.first.quantile(1))
			t.record(metric{"peak_goroutines", "peak goroutines", count}, mostGoroutines)
			t.record(metric{"peak_bytes", "peak memory", bytes}, mostBytes)
		},
	}
}
