package failover_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

func TestMain(m *testing.M) {
	servers.SilenceClientLog()
	failover.HolderMain(hashLock, deployedLock)
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	os.Exit(m.Run())
}

// slots is shared by all tests. The runs mostly wait, so more of them fit at once than t.Parallel would allow.
var slots = make(chan struct{}, 8)

// cases runs subtests side by side, each FAILOVER_RUNS times.
type cases struct {
	t       *testing.T
	runs    int
	running sync.WaitGroup
}

func newCases(t *testing.T) *cases {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("FAILOVER_RUNS"), "1"))
	require.NoError(t, err, "FAILOVER_RUNS")
	return &cases{t: t, runs: runs}
}

func (c *cases) add(name string, test func(*testing.T)) {
	for range c.runs {
		c.running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			c.t.Run(name, test)
		})
	}
}

// TestMatrix puts every built-in lock through every scenario. FAILOVER_BACKEND=docker moves them into containers.
func TestMatrix(t *testing.T) {
	t.Parallel()
	cases := newCases(t)
	defer cases.running.Wait()
	opts := failover.Options{Backend: cmp.Or(os.Getenv("FAILOVER_BACKEND"), "process")}
	for _, sc := range failover.Scenarios() {
		for _, c := range failover.Contenders() {
			cases.add(sc.Name+"/"+c.Name, func(t *testing.T) {
				r := run(t, sc.Name, c, opts)
				assert.Equal(t, c.Expect[sc.Name], lock.Outcome{Verdict: r.Verdict, Data: r.Data}, story(r))
				assertCoherent(t, r)
				if r.Emulated && r.Backend == "process" {
					t.Skip("the clock fault was only emulated: install faketime")
				}
			})
		}
	}
}

// A lock also stays exclusive by giving up. With leases that outlast any stall, the
// defence that a scenario is about has to show.
func TestOurLockHoldsByItsDefenceAndNotByGivingUp(t *testing.T) {
	t.Parallel()
	cases := newCases(t)
	defer cases.running.Wait()
	for scenario, c := range map[string]struct {
		ttl  time.Duration
		want string
	}{
		"slow-work":        {4 * time.Second, "A writes counter = 1"},
		"cluster-failover": {20 * time.Second, "B takes a lock of another name"},
	} {
		cases.add(scenario, func(t *testing.T) {
			patient := builtIn(t, "redlock")
			patient.MinTTL = c.ttl
			assert.Contains(t, story(run(t, scenario, patient, failover.Options{Backend: "process"})), c.want)
		})
	}
}

// assertCoherent checks what a report relies on, and that the run was not empty.
func assertCoherent(t *testing.T, r failover.Result) {
	t.Helper()
	assert.True(t, slices.IsSortedFunc(r.Events, func(a, b history.Event) int { return cmp.Compare(a.At, b.At) }))
	var lanes []string
	for _, lane := range r.Lanes {
		lanes = append(lanes, lane.Name)
	}
	for _, e := range r.Events {
		assert.Contains(t, lanes, e.Lane)
		for _, vote := range e.Votes {
			assert.Contains(t, lanes, vote.Node)
		}
	}
	for _, fault := range ofKind(r, history.Fault) {
		assert.NotEmpty(t, fault.Cause, fault.Text)
	}
	if r.Verdict == history.Exclusive {
		assert.NotEmpty(t, ofKind(r, history.Write), story(r))
	}
	if r.Verdict == history.TwoHolders && r.Data == history.Intact {
		assert.NotEmpty(t, ofKind(r, history.Fenced), "only the fence may save the data"+story(r))
	}
}

func run(t *testing.T, scenario string, c lock.Contender, opts failover.Options) failover.Result {
	t.Helper()
	r, err := failover.Run(t.Context(), scenario, c, opts)
	require.NoError(t, err)
	if r.Verdict == history.Skipped {
		t.Skip(r.Reason)
	}
	for _, reason := range r.Retries {
		t.Log("set up again:", reason)
	}
	if os.Getenv("FAILOVER_STORIES") != "" {
		t.Log(story(r))
	}
	return r
}

func builtIn(t *testing.T, name string) lock.Contender {
	t.Helper()
	all := failover.Contenders()
	i := slices.IndexFunc(all, func(c lock.Contender) bool { return c.Name == name })
	require.GreaterOrEqual(t, i, 0, "no lock is called %q", name)
	return all[i]
}

func ofKind(r failover.Result, kind history.Kind) []history.Event {
	return slices.DeleteFunc(slices.Clone(r.Events), func(e history.Event) bool { return e.Kind != kind })
}

func story(r failover.Result) string {
	var b strings.Builder
	for _, e := range r.Events {
		fmt.Fprintf(&b, "\n%5d ms  %s %s", e.At.Milliseconds(), e.Lane, e.Text)
		for _, vote := range e.Votes {
			fmt.Fprintf(&b, " [%s]", vote.Outcome)
		}
	}
	return b.String()
}
