package bench

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/testfleet"
)

// bounds are what holds however slow the machine is.
var bounds = map[string]map[Metric][2]float64{
	"most-leases":    {Lost: {0, 1000}},
	"close":          {CloseTime: {1e-4, 60}},
	"idle-waiters":   {WaitingCommands: {5, 1e4}, WaitingCPU: {0, 1024}},
	"crowded-locker": {CrowdCost: {1e-3, 1e4}, ShortTries: {1, 1e6}},
	// A turn is at least two scripts, each of which looks at the line and writes.
	"long-line":   {ShortLineCommands: {6, 1e4}, LongLineCommands: {6, 1e4}, WorstWait: {0.015, 60}},
	"allocations": {Allocations: {10, 1000}, AllocatedBytes: {500, 1e5}},
	"permits":     {Busy: {0.01, 1}, WorstWait: {0.1, 60}}, // The last of 24 waits for several holds.
	"all-permits": {AllTurns: {1, 1000}, AllWait: {1e-5, 60}, AllCompany: {0, 0}},
	"do-all":      {DoTime: {0.0199, 60}, DoAllTime: {0.0199, 60}, DoAllCost: {1e-3, 1e3}},
}

func TestEveryWorkloadRunsEveryContender(t *testing.T) {
	cfg := Config{Rounds: 1, Duration: 20 * time.Millisecond}
	for _, w := range cfg.plan() {
		t.Run(w.name, func(t *testing.T) {
			if w.name != "allocations" { // It counts those of the whole process.
				t.Parallel()
			}
			got, err := Run(t.Context(), Config{Rounds: cfg.Rounds, Duration: cfg.Duration, Workloads: []string{w.name}})
			testfleet.Require(t, err)

			assert.Zero(t, got.Violations)
			assert.NotEmpty(t, got.Machine.Redis)
			require.Len(t, got.Workloads, 1)
			var locks []string
			for _, r := range got.Workloads[0].Results {
				locks = append(locks, r.Lock)
				assert.NotEmpty(t, r.Metrics, r.Lock)
				for m, bound := range bounds[w.name] {
					require.Contains(t, r.Metrics, m, r.Lock)
					assert.GreaterOrEqual(t, r.Metrics[m].Median, bound[0], "%s: %s", r.Lock, m)
					assert.LessOrEqual(t, r.Metrics[m].Median, bound[1], "%s: %s", r.Lock, m)
				}
			}
			assert.Equal(t, w.locks, locks)
			_, err = json.Marshal(got)
			require.NoError(t, err, "no figure is NaN or infinite")
			for line := range strings.Lines(got.Text(report.Palette{})) {
				assert.LessOrEqual(t, utf8.RuneCountInString(line), report.Width+len("\n"), line)
			}
		})
	}
}

func startTurn(t *testing.T) turn {
	f, err := faults.Start(t.Context(), testfleet.Backend(t), 3, servers.Config{})
	require.NoError(t, err)
	return turn{lock: lockRedlock, open: redisLocks[lockRedlock], addrs: f.Addrs(), fleet: f}
}

func TestTheClusterContenderHoldsItsLockOnEachMaster(t *testing.T) {
	t.Parallel()
	var r runner
	r.report = new(Report)
	testfleet.Require(t, r.workload(t.Context(), workload{
		locks: []string{lockCluster}, rounds: 1,
		measure: func(ctx context.Context, on turn) (sample, error) {
			l, err := on.warmRedlock(ctx)
			require.NoError(t, err)
			defer clients{l}.close()
			_, err = l.TryAcquire(ctx, "held")
			require.Len(t, on.fleet.Servers, 3)
			for _, s := range on.fleet.Servers {
				assert.Eventually(t, func() bool { return len(s.Client().Keys(ctx, "lock:{*}held").Val()) == 1 }, time.Minute, 10*time.Millisecond)
			}
			return sample{}, err
		},
	}))
}

func TestCommandsInsideScriptsAreCounted(t *testing.T) {
	t.Parallel()
	f := startTurn(t).fleet
	before, err := readUsage(t.Context(), f)
	require.NoError(t, err)
	require.NoError(t, f.Servers[0].Client().Eval(t.Context(), "for i = 1, 300 do redis.call('PING') end return 1", nil).Err())
	after, err := readUsage(t.Context(), f)
	require.NoError(t, err)
	assert.InDelta(t, 100, after.commands-before.commands, 5, "the mean of three nodes")
}

func TestACrowdIsSeenOnTheNodes(t *testing.T) {
	t.Parallel()
	ctx, on := t.Context(), startTurn(t)
	c, err := on.openCrowd(ctx, 7, time.Minute)
	require.NoError(t, err)
	defer c.close()
	left, err := leasesLeft(ctx, on.fleet)
	require.NoError(t, err)
	assert.InDelta(t, 7, left, 2, "a lease needs only two of the three nodes")

	require.NoError(t, c.lineUp(ctx, on.fleet))
	soon, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	assert.ErrorContains(t, awaitWaiters(soon, on.fleet, 8), "of 8 waiters got in line")

	assert.Zero(t, c.sample().failures)
	require.NoError(t, c.leases[3].Release(ctx))
	require.Eventually(t, func() bool { return c.sample().firstFailure != "" }, time.Minute, 10*time.Millisecond)
	assert.Contains(t, c.sample().firstFailure, "a waiter got lease-3")
}

func TestShortTTLErrorsAreCounted(t *testing.T) {
	t.Parallel()
	l, err := startTurn(t).warmRedlock(t.Context())
	require.NoError(t, err)
	require.NoError(t, l.Close())
	got := tryShortTTL(t.Context(), l.locker, time.Millisecond).values
	assert.Positive(t, got[ShortErrors])
	assert.Equal(t, got[ShortTries], got[ShortErrors])
}

// noLock admits everybody at once.
type noLock struct{}

func (noLock) TryAcquire(context.Context, string) (lock.Lease, error) {
	return Release(func(context.Context) error { return nil }), nil
}

func (noLock) Close() error { return nil }

func TestTooMuchCompanyIsCaught(t *testing.T) {
	for name, c := range map[string]struct {
		goroutines             int
		loner                  lock.Client
		violated, lonerWronged bool
	}{
		"as many as the permits": {goroutines: permits},
		"one more":               {goroutines: permits + 1, violated: true},
		"one beside a loner":     {goroutines: 1, loner: noLock{}, violated: true, lonerWronged: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const d = 10*permitHold + time.Millisecond
				got, err := load{lockers: clients{noLock{}}, goroutines: c.goroutines, loner: c.loner, hold: permitHold, sharers: permits - 1, duration: d}.run(t.Context())
				require.NoError(t, err)
				assert.Equal(t, c.violated, got.violations.Load() > 0)
				assert.Equal(t, c.lonerWronged, got.lonerMet.Load() > 0)
				if c.loner == nil {
					assert.EqualValues(t, time.Duration(c.goroutines)*10*permitHold, got.held.Load())
				}
			})
		})
	}
}

func TestTheClockStartsWhenALoadIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gated := new(memoryLock)
		gate, err := gated.TryAcquire(t.Context(), "name")
		require.NoError(t, err)
		got, err := load{lockers: clients{gated}, goroutines: 1, name: "name", hold: time.Millisecond, duration: time.Second, ready: func() error {
			time.Sleep(5 * time.Second)
			return gate.Release(t.Context())
		}}.run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, time.Second, got.elapsed)
		assert.Less(t, got.wait.quantile(1), 3*time.Millisecond)
	})
}
