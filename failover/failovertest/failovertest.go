// Package failovertest puts a lock through every scenario of package failover, as a Go test.
package failovertest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/scenario"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
)

// Run has a subtest for each scenario, and returns the results of those that ran, for
// report.WriteHTML. A subtest fails if its run ends in an error or contradicts c.Expect,
// and is skipped if it cannot run on this machine. Where c expects nothing, any verdict
// passes, and is logged.
//
// It needs no TestMain. The scenarios that signal a holder start the test binary again
// for t alone, so what t does before Run is done again there.
func Run(t *testing.T, c lock.Contender) []failover.Result {
	t.Helper()
	if stage.ServeHolder([]lock.Contender{c}, "-test.run="+pattern(t.Name())) != nil {
		return nil // a later Run of this test has the lock
	}

	scenarios := scenario.All()
	results := make([]failover.Result, len(scenarios))
	var running errgroup.Group
	running.SetLimit(failover.Parallelism)
	for i, sc := range scenarios {
		running.Go(func() error {
			t.Run(sc.Name, func(t *testing.T) {
				if c.Deploy != nil && sc.DeployedStory == nil {
					t.Skipf("it harms Redis servers, and %s brings servers of its own", c.Name)
				}
				var err error
				if results[i], err = failover.Run(t.Context(), sc.Name, c, failover.Options{}); err != nil {
					t.Fatal(err)
				}
				judge(t, results[i])
			})
			return nil
		})
	}
	_ = running.Wait() // failures are the subtests'
	return slices.DeleteFunc(results, func(r failover.Result) bool { return r.Scenario == "" })
}

func judge(t *testing.T, r failover.Result) {
	switch {
	case r.Status == history.NotRun:
		t.Skip(r.Reason)
	case !r.AsExpected():
		t.Error("\n" + report.Palette{}.Story(r))
	case r.Expected == "" && r.ExpectedData == "":
		t.Logf("%s, data %s; Expect says nothing of this scenario", r.Verdict, r.Data)
	default:
		t.Logf("%s, data %s, as expected", r.Verdict, r.Data)
	}
}

// pattern matches the test of that name and no other.
func pattern(name string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
}
