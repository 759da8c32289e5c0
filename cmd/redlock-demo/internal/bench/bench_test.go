package bench

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/testfleet"
)

// memoryLock is a lock in this process. A broken one excludes only the
// goroutines of one client.
type memoryLock struct {
	lock.Deployment
	broken bool
	names  sync.Map
}

func (m *memoryLock) peer(name string) Peer {
	return Peer{Contender: lock.Contender{
		Name: name, Open: m.open, Deploy: func(context.Context) (lock.Deployment, error) { return m, nil },
	}}
}

func (*memoryLock) Addrs() []string { return nil }

func (m *memoryLock) open(lock.Config) (lock.Client, error) {
	if m.broken {
		return new(memoryLock), nil
	}
	return m, nil
}

func (m *memoryLock) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	for ctx.Err() == nil {
		_, held := m.names.LoadOrStore(name, true)
		time.Sleep(time.Millisecond)
		if !held {
			return Release(func(context.Context) error { m.names.Delete(name); return nil }), nil
		}
	}
	return nil, ctx.Err()
}

func (m *memoryLock) Close() error { return nil }

func TestABrokenLockIsCaught(t *testing.T) {
	for _, workload := range []string{"distinct-names", "one-goroutine", "hot-name"} {
		t.Run(workload, func(t *testing.T) {
			cfg := Config{
				Rounds: 1, Duration: 50 * time.Millisecond, Workloads: []string{workload}, Locks: []string{"sound", "broken"},
				Peers: []Peer{new(memoryLock).peer("sound"), (&memoryLock{broken: true}).peer("broken")},
			}
			// A stalled machine can let a short turn end before two holders have met.
			for ; ; cfg.Duration *= 4 {
				got, err := Run(t.Context(), cfg)
				testfleet.Require(t, err)
				results := got.Workloads[0].Results
				assert.Zero(t, results[0].Violations)
				if got.Violations > 0 || cfg.Duration > time.Second {
					assert.Positive(t, results[1].Violations)
					assert.Contains(t, got.Text(report.Palette{}), "broken let in too many holders")
					return
				}
			}
		})
	}
}

func TestContendersAlternateAndAMissingPeerIsSkippedOnce(t *testing.T) {
	var order []string
	absent := Peer{Contender: lock.Contender{Name: "absent", Deploy: func(context.Context) (lock.Deployment, error) {
		return nil, fmt.Errorf("%w: install absentd", lock.ErrNotInstalled)
	}}}
	got, err := Run(t.Context(), Config{
		Rounds: 2, Duration: minDuration, Workloads: []string{"one-goroutine"}, Locks: []string{"a", "b", "absent"},
		Peers:    []Peer{new(memoryLock).peer("a"), new(memoryLock).peer("b"), absent},
		Progress: func(_, _ int, _, lock string) { order = append(order, lock) },
	})
	testfleet.Require(t, err)

	assert.Equal(t, []string{"a", "b", "absent", "b", "absent", "a"}, order)
	assert.Equal(t, []Skip{{Lock: "absent", Reason: "not installed: install absentd"}}, got.Skipped)
	assert.Len(t, got.Workloads[0].Results, 2)
}

func TestCancellingEndsARun(t *testing.T) {
	testfleet.Backend(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, Config{Rounds: 1, Duration: maxDuration, Progress: func(int, int, string, string) {
		time.AfterFunc(100*time.Millisecond, cancel)
	}})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestValidateNamesTheValue(t *testing.T) {
	for want, cfg := range map[string]Config{
		"not 0":     {Rounds: 0, Duration: time.Second},
		"not 101":   {Rounds: 101, Duration: time.Second},
		"not -1s":   {Rounds: 1, Duration: -time.Second},
		`"ceiling"`: {Rounds: 1, Duration: time.Second, Workloads: []string{"hot-name"}, Locks: []string{"ceiling"}},
	} {
		assert.ErrorContains(t, cfg.Validate(), want)
	}
}

func TestFullUsesTheLargestSizes(t *testing.T) {
	want := sizes{
		turn: time.Second, hot: 5 * time.Second, frozen: time.Minute, names: 1_000_000,
		leases: 50_000, leaseTTL: 10 * time.Second, mostLeases: 500_000, mostTTL: 30 * time.Second, closeLeases: 200_000,
		idleNames: 1000, crowd: 10_000, line: 500, idleTTL: 10 * time.Second, watch: 10 * time.Second,
	}
	assert.Equal(t, want, Config{Full: true, Duration: time.Second}.sizes())
}

func TestSummariesAndTargets(t *testing.T) {
	rates := func(values ...float64) (samples []sample) {
		for _, v := range values {
			samples = append(samples, sample{values: map[Metric]float64{Rate: v}, checks: 1})
		}
		return samples
	}
	got := summarise(workload{
		locks: []string{"a", "b"}, metrics: []Metric{Rate},
		targets: []target{
			ratio(Rate, "a", "b").atLeast(4), ratio(Rate, "a", "b").atLeast(5), figure(Rate, "b").atMost(9),
			ratio(Rate, "a", "filtered out").atLeast(1),
		},
	}, map[string][]sample{"a": rates(900, 10, 40), "b": rates(12, 8)})

	assert.Equal(t, Summary{Median: 40, Min: 10, Max: 900}, got.Results[0].Metrics[Rate])
	assert.EqualValues(t, 3, got.Results[0].Checks)
	assert.Equal(t, []Comparison{
		{Rate, "a", "b", 4, &Target{AtLeast, 4, true}},
		{Rate, "a", "b", 4, &Target{AtLeast, 5, false}},
		{Rate, "b", "", 10, &Target{AtMost, 9, false}},
	}, got.Comparisons)
	text := (&Report{Workloads: []WorkloadResult{got}}).Text(report.Palette{})
	assert.Regexp(t, `cycles/s: a / b +4.00x\n`, text)
	assert.NotContains(t, text, "target")
}

func TestHistogramIsWithinHalfAPercent(t *testing.T) {
	h := new(histogram)
	for i := range 1000 {
		h.add(time.Duration(i+1) * time.Millisecond)
	}
	assert.InEpsilon(t, 0.5, h.quantile(0.5).Seconds(), 0.005)
	assert.InEpsilon(t, 0.99, h.quantile(0.99).Seconds(), 0.005)
	assert.InEpsilon(t, 1, h.quantile(1).Seconds(), 0.005)
}
