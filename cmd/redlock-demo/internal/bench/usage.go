package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/quorumlock/quorumlock/failover/faults"
)

// A usage is work done, in all or in each second.
type usage struct {
	commands float64 // the mean of the nodes; Redis also counts those that a script calls
	cpu      float64 // seconds of this process
}

func readUsage(ctx context.Context, f *faults.Fleet) (usage, error) {
	self, err := (&process.Process{Pid: int32(os.Getpid())}).TimesWithContext(ctx)
	if err != nil {
		return usage{}, fmt.Errorf("reading the CPU time: %w", err)
	}
	u := usage{cpu: self.User + self.System}
	for _, s := range f.Servers {
		info := s.Client().InfoMap(ctx, "stats")
		n, err := strconv.ParseFloat(info.Item("Stats", "total_commands_processed"), 64)
		if err := errors.Join(info.Err(), err); err != nil {
			return usage{}, fmt.Errorf("counting the commands of %s: %w", s.Addr(), err)
		}
		u.commands += n / float64(len(f.Servers))
	}
	return u, nil
}

// watchUsage returns the usage in each second of the next d.
func watchUsage(ctx context.Context, f *faults.Fleet, d time.Duration) (usage, error) {
	start := time.Now()
	before, err := readUsage(ctx, f)
	if err != nil {
		return usage{}, err
	}
	sleep(ctx, d)
	elapsed := time.Since(start).Seconds()
	after, err := readUsage(ctx, f)
	return usage{(after.commands - before.commands) / elapsed, (after.cpu - before.cpu) / elapsed}, err
}

func allocations(s sizes) workload {
	return workload{
		name:        "allocations",
		description: fmt.Sprintf("One goroutine acquires and releases new names for %s, with no other locker in the process. The counts are for each cycle, and include go-redis and making the name.", s.turn),
		locks:       []string{lockRedlock, lockRedsync, lockFailFast},
		once:        true,
		metrics:     []Metric{Allocations, AllocatedBytes},
		measure: func(ctx context.Context, t turn) (sample, error) {
			one, err := t.clients(1)
			if err != nil {
				return sample{}, err
			}
			defer one.close()
			l := load{lockers: one, goroutines: 1, duration: s.turn, least: 100}
			if err := l.warmUp(ctx); err != nil {
				return sample{}, err
			}
			var before, after runtime.MemStats
			l.ready = func() error { runtime.ReadMemStats(&before); return nil }
			l.ended = func() error { runtime.ReadMemStats(&after); return nil }
			got, err := l.run(ctx)
			if err != nil {
				return sample{}, err
			}
			result, cycles := got.sample(), float64(got.cycle.count())
			result.values[Allocations] = float64(after.Mallocs-before.Mallocs) / cycles
			result.values[AllocatedBytes] = float64(after.TotalAlloc-before.TotalAlloc) / cycles
			return result, nil
		},
	}
}
