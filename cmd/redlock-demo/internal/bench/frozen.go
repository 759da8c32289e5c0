package bench

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
)

// othersFrozen caps the freeze for the other locks. It lets redsync finish one
// cycle, and stops FailFast's abandoned goroutines from filling the memory.
const othersFrozen = 12 * time.Second

func frozenNodes(s sizes) workload {
	const goroutines = 16
	description := fmt.Sprintf("%d goroutines acquire and release new names for %s, then for %s with two of five nodes under SIGSTOP", goroutines, s.turn, s.frozen)
	if s.frozen > othersFrozen {
		description += fmt.Sprintf(" (%s for redsync)", othersFrozen)
	}
	return workload{
		name:        "frozen-nodes",
		description: description + ". Growth is the peak of the freeze's second half over that of its first.",
		locks:       []string{lockRedlock, lockRedsync, lockFailFast},
		once:        s.frozen > othersFrozen,
		metrics:     []Metric{HealthyCycle, FrozenCycle, Slowdown, Goroutines, GoroutineGrowth, Memory, MemoryGrowth},
		targets: []target{
			figure(Slowdown, lockRedlock).atMost(1.2),
			// Steady growth from nothing would give 2.
			figure(GoroutineGrowth, lockRedlock).atMost(1.25),
			figure(MemoryGrowth, lockRedlock).atMost(1.25),
		},
		measure: func(ctx context.Context, t turn) (sample, error) {
			l, done, err := t.freshNames(ctx, goroutines, s.turn)
			if err != nil {
				return sample{}, err
			}
			defer done()
			if t.lock == lockRedlock {
				return measureFrozen(ctx, t.fleet, l, s.frozen)
			}
			return measureFrozen(ctx, t.fleet, l, min(s.frozen, othersFrozen))
		},
	}
}

func measureFrozen(ctx context.Context, f *faults.Fleet, l load, d time.Duration) (sample, error) {
	healthy, err := l.run(ctx)
	if err != nil {
		return sample{}, err
	}
	thaw, err := f.Inject(ctx, faults.Fault{Kind: faults.Freeze, Servers: f.Servers[:2]})
	if err != nil {
		return sample{}, err
	}
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	halves := make(chan [2]footprint, 1)
	go func() { halves <- [2]footprint{peak(watching, d/2), peak(watching, d/2)} }()

	l.duration, l.ended = d, func() error {
		stopWatching()
		return thaw(ctx)
	}
	frozen, err := l.run(ctx)
	if err != nil {
		return sample{}, err
	}

	s := frozen.sample()
	s.count(healthy.sample())
	s.setQuantile(HealthyCycle, &healthy.cycle, 0.5)
	s.setQuantile(FrozenCycle, &frozen.cycle, 0.5)
	s.setRatio(Slowdown, FrozenCycle, HealthyCycle)
	half := <-halves
	s.values[Goroutines] = max(half[0].goroutines, half[1].goroutines)
	s.values[GoroutineGrowth] = half[1].goroutines / half[0].goroutines
	s.values[Memory] = max(half[0].bytes, half[1].bytes)
	s.values[MemoryGrowth] = half[1].bytes / half[0].bytes
	return s, nil
}

// A footprint is what this whole process uses.
type footprint struct {
	goroutines float64
	bytes      float64 // stacks, and the heap that the last collection found live
}

func currentFootprint() footprint {
	read := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(read)
	return footprint{float64(runtime.NumGoroutine()), float64(read[0].Value.Uint64() + read[1].Value.Uint64())}
}

// settle collects twice, because a sync.Pool lets go only at the second.
func settle() {
	runtime.GC()
	runtime.GC()
}

func settledFootprint() footprint {
	settle()
	return currentFootprint()
}

// peak watches the footprint for d, and looks at least once.
func peak(ctx context.Context, d time.Duration) footprint {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	top := currentFootprint()
	for ctx.Err() == nil {
		sleep(ctx, 20*time.Millisecond)
		now := currentFootprint()
		top = footprint{max(top.goroutines, now.goroutines), max(top.bytes, now.bytes)}
	}
	return top
}
