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

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

func TestMain(m *testing.M) {
	logging.Disable()
	failover.HolderMain(hashLock, deployedLock)
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	os.Exit(m.Run())
}

// slots is shared by all tests. The runs mostly wait, so more of them fit at once than t.Parallel would allow.
var slots = make(chan struct{}, 12)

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

// closerLooks are further checks on some cells of the matrix, so that no run is played twice.
var closerLooks = map[string]struct {
	minTTL    time.Duration
	snapshots bool
	check     func(*testing.T, failover.Result)
}{
	// A lock also stays exclusive by giving up. With leases that outlast any stall, the
	// defence that a scenario is about has to show.
	"slow-work/redlock":        {minTTL: 4 * time.Second, check: tells("A writes counter = 1")},
	"cluster-failover/redlock": {minTTL: 20 * time.Second, check: tells("B takes a lock of another name")},

	"clock-jump/redsync":      {snapshots: true, check: snapshotsShowTheNodeThatVotedTwice},
	"master-failover/redlock": {snapshots: true, check: snapshotsShowAPromotionAndItsQuarantine},
	"holder-crash/naive":      {snapshots: true, check: snapshotsShowAKeyWithoutExpiryAndDoNotGrowWithAttempts},
}

func tells(text string) func(*testing.T, failover.Result) {
	return func(t *testing.T, r failover.Result) { assert.Contains(t, story(r), text) }
}

// TestMatrix puts every built-in lock through every scenario. FAILOVER_BACKEND=docker moves them into containers.
func TestMatrix(t *testing.T) {
	t.Parallel()
	cases := newCases(t)
	defer cases.running.Wait()
	backend := cmp.Or(os.Getenv("FAILOVER_BACKEND"), "process")
	for _, sc := range failover.Scenarios() {
		for _, c := range failover.Contenders() {
			cell := sc.Name + "/" + c.Name
			closer := closerLooks[cell]
			c.MinTTL = closer.minTTL
			cases.add(cell, func(t *testing.T) {
				r := run(t, sc.Name, c, failover.Options{Backend: backend, Snapshots: closer.snapshots})
				assert.Equal(t, c.Expect[sc.Name], lock.Outcome{Verdict: r.Verdict, Data: r.Data}, story(r))
				assertCoherent(t, r)
				if closer.check != nil {
					closer.check(t, r)
				}
				if r.Emulated && r.Backend == "process" {
					t.Skip("the clock fault was only emulated: install faketime")
				}
			})
		}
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
