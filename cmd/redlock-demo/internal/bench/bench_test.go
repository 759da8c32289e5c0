package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/locks/peers"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// memoryLock is a lock in this process, and its own deployment. A broken one excludes only the
// goroutines of one client.
type memoryLock struct {
	lock.Deployment
	broken bool
	names  sync.Map
}

func (m *memoryLock) peer(name string) lock.Contender {
	return lock.Contender{Name: name, Open: m.open, Deploy: func(context.Context) (lock.Deployment, error) { return m, nil }}
}

func (*memoryLock) Addrs() []string { return nil }
func (*memoryLock) Close() error    { return nil }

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
			return locks.Release(func(context.Context) error { m.names.Delete(name); return nil }), nil
		}
	}
	return nil, ctx.Err()
}

func quiet(int, int, string, string) {}

// The clock is synctest's, so that no stall can end a turn before two holders have met.
func TestABrokenLockIsCaught(t *testing.T) {
	for _, workload := range []string{"distinct-names", "one-goroutine", "hot-name"} {
		synctest.Test(t, func(t *testing.T) {
			got, err := Run(t.Context(), Config{
				Progress: quiet, Rounds: 1, Duration: 30 * time.Millisecond, Workloads: []string{workload}, Locks: []string{"sound", "broken"},
				Peers: []lock.Contender{new(memoryLock).peer("sound"), (&memoryLock{broken: true}).peer("broken")},
			})
			require.NoError(t, err)
			assert.Zero(t, got.Workloads[0].Results[0].Violations, workload)
			assert.Positive(t, got.Violations, workload)
			assert.Contains(t, got.Text(report.Palette{}), "broken let in too many holders")
		})
	}
}

func TestTooMuchCompanyIsCaught(t *testing.T) {
	for goroutines, violated := range map[int]bool{permits: false, permits + 1: true} {
		synctest.Test(t, func(t *testing.T) {
			c := &crew{goroutines: 1, name: "name", hold: permitHold, entry: history.Event{Permits: permits}}
			for range goroutines {
				c.lockers = append(c.lockers, new(memoryLock))
			}
			on := new(entrant)
			require.NoError(t, on.takeTurn(t.Context(), func(on *turn) { on.run(10*(permitHold+time.Millisecond)+1, c) }))
			assert.Equal(t, violated, on.result.Violations > 0)
			assert.EqualValues(t, time.Duration(goroutines)*10*permitHold, c.held.Load())
		})
	}
}

func TestWhatCameBeforeTheClockStartedIsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gated := new(memoryLock)
		gate, err := gated.TryAcquire(t.Context(), "name")
		require.NoError(t, err)
		c := &crew{lockers: []lock.Client{gated}, goroutines: 1, name: "name", hold: time.Millisecond}
		require.NoError(t, new(entrant).takeTurn(t.Context(), func(on *turn) {
			s := on.begin(c)
			time.Sleep(5 * time.Second)
			on.must(gate.Release(t.Context()))
			s.startClock()
			time.Sleep(time.Second)
			s.end(func() {})
		}))
		assert.Equal(t, time.Second, c.elapsed)
		assert.Less(t, c.wait.quantile(1), 0.003)
	})
}

func TestAnErrorEndsTheTurnAndItsCrews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := new(entrant).takeTurn(t.Context(), func(on *turn) {
			on.begin(&crew{lockers: []lock.Client{new(memoryLock)}, goroutines: 2})
			on.must(assert.AnError)
			t.Error("the workload went on")
		})
		assert.ErrorIs(t, err, assert.AnError)
	})
}

func TestContendersAlternateAndAMissingPeerIsSkippedOnce(t *testing.T) {
	var order []string
	absent := lock.Contender{Name: "absent", Deploy: func(context.Context) (lock.Deployment, error) {
		return nil, fmt.Errorf("%w: install absentd", lock.ErrNotInstalled)
	}}
	got, err := Run(t.Context(), Config{
		Rounds: 2, Duration: minDuration, Workloads: []string{"one-goroutine", "hot-name"}, Locks: []string{"a", "b", "absent"},
		Peers:    []lock.Contender{new(memoryLock).peer("a"), new(memoryLock).peer("b"), absent},
		Progress: func(_, _ int, _, lock string) { order = append(order, lock) },
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "b", "a"}, order[:4])
	assert.Equal(t, []Skip{{Lock: "absent", Reason: "not installed: install absentd"}}, got.Skipped)
	assert.Len(t, got.Workloads[0].Results, 2)
}

func TestCancellingEndsARun(t *testing.T) {
	testfleet.NeedRedis(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, Config{Rounds: 1, Duration: maxDuration, Progress: func(int, int, string, string) {
		time.AfterFunc(100*time.Millisecond, cancel)
	}})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestValidateNamesTheValue(t *testing.T) {
	for want, cfg := range map[string]Config{
		"not 0":       {Rounds: 0, Duration: time.Second},
		"not 101":     {Rounds: 101, Duration: time.Second},
		"not -1s":     {Rounds: 1, Duration: -time.Second},
		`"redislock"`: {Rounds: 1, Duration: time.Second, Workloads: []string{"hot-name"}, Locks: []string{"redislock"}},
	} {
		assert.ErrorContains(t, cfg.Validate(), want)
	}
}

func TestSummariesAndComparisons(t *testing.T) {
	rates := func(name string, values ...float64) *entrant {
		on := &turn{entrant: &entrant{Contender: lock.Contender{Name: name}, result: LockResult{Lock: name}, values: map[string][]float64{}}}
		for _, v := range values {
			on.record(rate, v)
		}
		return on.entrant
	}
	var r Report
	r.add(workload{}, []*entrant{rates("redlock", 900, 10, 40), rates("b", 12, 8, math.NaN())})
	assert.Equal(t, Summary{Median: 40, Min: 10, Max: 900}, r.Workloads[0].Results[0].Metrics[rate.name])
	assert.Regexp(t, `\n  quorumlock +40 .*\n  b .*\n   / b +4.00x\n`, r.Text(report.Palette{}))
}

func TestHistogramIsWithinHalfAPercent(t *testing.T) {
	h := new(histogram)
	for i := range 1000 {
		h.add(time.Duration(i+1) * time.Millisecond)
	}
	for _, q := range []float64{0.5, 0.99, 1} {
		assert.InEpsilon(t, q, h.quantile(q), 0.005)
	}
}

// floors are what holds however slow the machine is.
var floors = map[string]map[string]float64{
	"php":            {"healthy_cycle_seconds": 1e-5, "frozen_cycle_seconds": 1e-5},
	"one-goroutine":  {"allocations_per_cycle": 10},
	"far-nodes":      {"median_acquire_seconds": 0.0049},
	"far-proxy":      {"median_acquire_seconds": 0.0099},
	"frozen-nodes":   {"first_frozen_acquire_seconds": 1e-5},
	"many-names":     {"meta_fields": 1},
	"dead-holders":   {"ledger_fields_at_death": 1},
	"idle-waiters":   {"holding_commands_per_second": 1},
	"long-line":      {"commands_per_turn": 4, "commands_per_turn_tenfold": 4}, // two scripts, each of which writes
	"permits":        {"worst_wait_seconds": 0.1},                              // the last of 24 waits for several holds
	"permit-waiters": {"commands_per_waiter": 1},
	"all-permits":    {"all_permits_turns": 1},
	"do-all":         {"do_seconds": 0.0199},
	"do-all-busy":    {"commands_per_name": 2, "commands_per_name_tenfold": 2},
}

func TestEveryWorkloadRunsEveryContender(t *testing.T) {
	cfg := Config{Rounds: 1, Duration: 20 * time.Millisecond}
	for _, w := range cfg.plan() {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			cfg := Config{Progress: quiet, Rounds: cfg.Rounds, Duration: cfg.Duration, Workloads: []string{w.name}}
			if w.name == "hot-name" {
				cfg.Peers = peers.Contenders()[2:] // MariaDB is the lightest to start
			}
			got, err := Run(t.Context(), cfg)
			testfleet.Require(t, err)
			assert.Zero(t, got.Violations)
			assert.NotEmpty(t, got.Machine.Redis)
			require.Len(t, got.Workloads[0].Results, len(cfg.plan()[0].locks)-len(got.Skipped))
			for _, r := range got.Workloads[0].Results {
				assert.NotEmpty(t, r.Metrics, r.Lock)
				for name, floor := range floors[w.name] {
					assert.GreaterOrEqual(t, r.Metrics[name].Median, floor, "%s: %s", r.Lock, name)
				}
			}
			_, err = json.Marshal(got)
			require.NoError(t, err, "no figure is NaN or infinite")
			for line := range strings.Lines(got.Text(report.Palette{})) {
				assert.LessOrEqual(t, utf8.RuneCountInString(line), report.Width+len("\n"), line)
			}
		})
	}
}
