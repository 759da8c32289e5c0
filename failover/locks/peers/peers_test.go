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

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestMain(m *testing.M) {
	logging.Disable()
	failover.HolderMain(Contenders()...)
	os.Exit(m.Run())
}

// TestMatrix runs every declared case, and then tests the clients. FAILOVER_RUNS repeats each case.
func TestMatrix(t *testing.T) {
	t.Parallel()
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("FAILOVER_RUNS"), "1"))
	require.NoError(t, err, "FAILOVER_RUNS")

	// The runs mostly wait, so the systems go side by side whatever -parallel says.
	var running sync.WaitGroup
	for _, c := range Contenders() {
		running.Go(func() {
			t.Run(c.Name, func(t *testing.T) {
				r := startRig(t, c)
				for scenario, want := range c.Expect {
					t.Run(scenario, func(t *testing.T) {
						for range runs {
							checkRun(t, scenario, r.contenderFor(scenario), want)
						}
					})
				}
				r.testClients(t)
			})
		})
	}
	running.Wait()
}

// lent is a deployment that outlives a run.
type lent struct{ lock.Deployment }

func (lent) Close() error { return nil }

// contenderFor lends the rig's servers to a scenario that spares them: starting them is most of a run's cost.
func (r rig) contenderFor(scenario string) lock.Contender {
	c := r.Contender
	if scenario != "master-failover" {
		c.Deploy = func(context.Context) (lock.Deployment, error) { return lent{r.servers}, nil }
	}
	return c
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

func TestMissingSystemsAreSkippedByName(t *testing.T) {
	testfleet.NeedRedis(t)
	t.Setenv("PATH", onlyRedis(t))
	packages := map[string]string{"etcd": "etcd-server", "zookeeper": "zookeeper", "mysql": "mariadb-server"}

	for _, c := range Contenders() {
		r, err := failover.Run(t.Context(), "holder-crash", c, failover.Options{})
		require.NoError(t, err)
		assert.Equal(t, history.Skipped, r.Verdict)
		assert.Contains(t, r.Reason, "apt-get install "+packages[c.Name])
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
	for _, s := range Contenders() {
		t.Run(s.Name, func(t *testing.T) {
			_, err := s.Deploy(ctx)
			skipIfMissing(t, err)
			require.ErrorIs(t, err, context.Canceled)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}
