package failover_test

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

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
	os.Exit(m.Run())
}

// TestMatrix runs every declared case. FAILOVER_RUNS repeats each one, and
// FAILOVER_BACKEND=docker moves them into containers.
func TestMatrix(t *testing.T) {
	t.Parallel()
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("FAILOVER_RUNS"), "1"))
	require.NoError(t, err, "FAILOVER_RUNS")
	opts := failover.Options{Backend: cmp.Or(os.Getenv("FAILOVER_BACKEND"), "process")}

	// The runs mostly wait, so more of them fit at once than t.Parallel would allow.
	slots := make(chan struct{}, 6)
	var running sync.WaitGroup
	for _, sc := range failover.Scenarios() {
		for _, want := range sc.Cases {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t.Run(sc.Name+"/"+want.Lock, func(t *testing.T) {
					for range runs {
						r := run(t, sc.Name, builtIn(t, want.Lock), opts)
						assert.Equal(t, want, failover.Case{Lock: r.Lock, Verdict: r.Verdict, Data: r.Data}, story(r))
						assertCoherent(t, r)
						if r.Emulated && r.Backend == "process" {
							t.Skip("the clock fault was only emulated: install faketime")
						}
					}
				})
			})
		}
	}
	running.Wait()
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
	assert.NotEmpty(t, ofKind(r, history.Fault), story(r))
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
