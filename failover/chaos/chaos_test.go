package chaos

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestMain(m *testing.M) {
	// The runs mostly wait, so more of them fit at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

func play(t *testing.T, cfg Config, schedule []Fault) *Result {
	t.Helper()
	result, err := runSchedule(t.Context(), cfg, schedule)
	testfleet.Require(t, err)
	for line := range strings.Lines(result.Text(false)) {
		assert.LessOrEqual(t, len(line), report.Width+len("\n"), line)
	}
	return result
}

// inTurn plays rounds one after the other, and returns for how long.
func inTurn(k deck, rounds ...round) (schedule []Fault, length time.Duration) {
	d := &dealer{Rand: rand.New(rand.NewPCG(1, 0)), nodes: k.topology.Masters}
	for _, r := range rounds {
		start := length + time.Duration(k.gap[0])*time.Millisecond
		for _, f := range r(d) {
			f.At += start
			schedule, length = append(schedule, f), max(length, f.end())
		}
	}
	return schedule, length + ttl
}

func TestRedlockSurvives(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		Config
		rounds []round
	}{
		"five nodes": {Config{}, slices.Concat(forAnyServers, forLinkedNodes[:2], []round{bareMajority(faults.Kill, faults.Restart)})},
		"one server": {Config{OneServer: true}, slices.Concat(forAnyServers, forLinkedNodes[:4])},
		"a Cluster":  {Config{Cluster: true}, []round{forAnyServers[0], takeOver(2), strike(faults.OldMaster, 1, 1, 2000, 2000), moveAndReturn}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			schedule, length := inTurn(c.deck(), c.rounds...)
			c.Contender, c.Duration = locks.Redlock(), length
			got := play(t, c.Config, schedule)
			want := map[check.Rule]int{check.Exclusion: 0, check.TokenOrder: 0, check.Register: 0, check.Permits: 0, check.Alone: 0, Progress: 0}
			assert.Equal(t, want, got.Checks, got.Text(false))
			assert.Len(t, got.Schedule, got.Faults)
		})
	}
}

// If such faults left these locks whole, quorumlock's survival would prove nothing. Each strikes
// between two attempts, under a lease that outlasts any stall, so the second holder is certain.
func TestWeakerLocksBreak(t *testing.T) {
	t.Parallel()
	unguarded := locks.Redlock(redlock.WithoutQuarantine(), redlock.WithNodeTimeout(10*time.Second))
	for name, c := range map[string]struct {
		Config
		fault faults.Kind
	}{
		"single":                     {Config{Contender: locks.Single(), OneServer: true}, faults.DeleteKeys},
		"redsync":                    {Config{Contender: locks.Redsync()}, faults.Evict},
		"redsync on a Cluster":       {Config{Contender: locks.Redsync(), Cluster: true}, faults.DeleteKeys},
		"redlock without quarantine": {Config{Contender: unguarded}, faults.Flush},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, err := startRun(t.Context(), c.Config, nil)
			testfleet.Require(t, err)
			defer r.fleet.Close()
			cfg := lock.Config{Addrs: servers.Addrs(r.fleet.Masters), Cluster: c.Cluster, TTL: 10 * time.Minute, Context: t.Context()}
			enter := func(lane string) {
				cfg.NewServers = lane == "A"
				client, err := c.Contender.Open(cfg)
				require.NoError(t, err)
				t.Cleanup(func() { client.Close() })
				lease, err := client.TryAcquire(t.Context(), "long-1")
				require.NoError(t, err, lane)
				r.log.enter(&holding{lease, job{name: "long-1"}, lane, time.Now().Add(cfg.TTL)})
			}

			enter("A")
			everywhere := Fault{Kind: c.fault, Nodes: []int{1, 2, 3, 4, 5}[:len(r.fleet.Masters)]}
			require.NoError(t, r.playSchedule(t.Context(), []Fault{everywhere}))
			enter("B")

			assert.Equal(t, 1, r.log.result.Checks[check.Exclusion])
			assert.Regexp(t, "First violation of exclusion(.*\n)+.*B got it beside the valid lease of A", r.log.result.Text(false))
		})
	}
}

func TestCancellingEndsARun(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, Config{Contender: locks.Redlock(), Duration: maxDuration, Progress: func(Fault, int) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAClusterRunRefusesALockThatDoesNotKnowOne(t *testing.T) {
	_, err := Run(t.Context(), Config{Contender: fake(nil).contender(), Cluster: true, Duration: minDuration})
	assert.ErrorContains(t, err, "Contender.Cluster")
}
