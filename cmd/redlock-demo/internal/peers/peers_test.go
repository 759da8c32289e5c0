package peers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/bench"
	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/servers"
)

func TestMain(m *testing.M) {
	servers.SilenceClientLog()
	failover.HolderMain(Contenders()...)
	os.Exit(m.Run())
}

// TestMatrix runs every declared case. FAILOVER_RUNS repeats each one.
func TestMatrix(t *testing.T) {
	t.Parallel()
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("FAILOVER_RUNS"), "1"))
	require.NoError(t, err, "FAILOVER_RUNS")

	// The runs mostly wait, so the systems go side by side whatever -parallel says.
	var running sync.WaitGroup
	for _, c := range Contenders() {
		running.Go(func() {
			for scenario, want := range c.Expect {
				t.Run(scenario+"/"+c.Name, func(t *testing.T) {
					for range runs {
						checkRun(t, scenario, c, want)
					}
				})
			}
		})
	}
	running.Wait()
}

func checkRun(t *testing.T, scenario string, c lock.Contender, want lock.Outcome) {
	r, err := failover.Run(t.Context(), scenario, c, failover.Options{})
	require.NoError(t, err)
	if r.Verdict == history.Skipped {
		t.Skip(r.Reason)
	}
	var story strings.Builder
	for _, e := range r.Events {
		fmt.Fprintf(&story, "\n%5d ms  %s %s", e.At.Milliseconds(), e.Lane, e.Text)
	}
	t.Log("set up again after:", r.Retries, story.String())

	has := func(kind history.Kind) bool {
		return slices.ContainsFunc(r.Events, func(e history.Event) bool { return e.Kind == kind })
	}
	assert.Equal(t, want, lock.Outcome{Verdict: r.Verdict, Data: r.Data})
	assert.True(t, has(history.Write), "somebody must have used the lock")
	assert.Equal(t, want.Verdict == history.TwoHolders, has(history.Fenced), "the token is needed just when exclusion fails")
}

func benchConfig() bench.Config {
	cfg := bench.Config{Workloads: []string{"hot-name"}, Peers: Benchmarks(), Rounds: 1, Duration: 40 * time.Millisecond}
	for _, peer := range cfg.Peers {
		cfg.Locks = append(cfg.Locks, peer.Name)
	}
	return cfg
}

func TestBenchmark(t *testing.T) {
	t.Parallel()
	r, err := bench.Run(t.Context(), benchConfig())
	require.NoError(t, err)
	if len(r.Skipped) > 0 {
		t.Skip(r.Skipped)
	}
	require.Len(t, r.Workloads[0].Results, len(systems))
	for _, result := range r.Workloads[0].Results {
		assert.Positive(t, result.Checks, result.Lock)
		assert.Zero(t, result.Violations, result.Lock)
	}
	assert.Equal(t, len(systems), strings.Count(r.Text(report.Palette{}), "syncs"), "each says that it waits for the disk")
}

func TestMissingSystemsAreSkippedByName(t *testing.T) {
	backend, err := servers.NewProcessBackend()
	if err != nil {
		t.Skip(err)
	}
	require.NoError(t, backend.Close())
	t.Setenv("PATH", onlyRedis(t))
	packages := map[string]string{"etcd": "etcd-server", "zookeeper": "zookeeper", "mysql": "mariadb-server"}

	for _, c := range Contenders() {
		r, err := failover.Run(t.Context(), "holder-crash", c, failover.Options{})
		require.NoError(t, err)
		assert.Equal(t, history.Skipped, r.Verdict)
		assert.Contains(t, r.Reason, "apt-get install "+packages[c.Name])
	}

	r, err := bench.Run(t.Context(), benchConfig())
	require.NoError(t, err)
	require.Len(t, r.Skipped, len(packages))
	assert.Empty(t, r.Notes)
	for _, skip := range r.Skipped {
		assert.Contains(t, skip.Reason, "apt-get install "+packages[skip.Lock])
	}
}

// onlyRedis returns a folder with the Redis servers of PATH in it, and no other program.
func onlyRedis(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			require.NoError(t, os.Symlink(path, filepath.Join(dir, name)))
		}
	}
	return dir
}

func TestInterruptedStartLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, s := range systems {
		t.Run(s.name, func(t *testing.T) {
			_, err := s.deploy(ctx)
			skipIfMissing(t, err)
			require.ErrorIs(t, err, context.Canceled)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}
