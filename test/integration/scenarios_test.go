package integration

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/report"
)

// TestScenarios states its verdicts itself, so that a change to what a scenario
// expects cannot make it pass. REDLOCK_TEST_RUNS repeats each case.
func (s *backendSuite) TestScenarios() {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("REDLOCK_TEST_RUNS"), "1"))
	s.Require().NoError(err, "REDLOCK_TEST_RUNS")
	s.Require().Positive(runs, "REDLOCK_TEST_RUNS")

	var running errgroup.Group
	running.SetLimit(3) // the runs mostly wait
	for _, c := range []struct {
		scenario, lock string
		want           history.Verdict
	}{
		{"master-failover", "single", "two-holders"},
		{"master-failover", "single-wait", "exclusive"},
		{"master-failover", "redsync", "exclusive"},
		{"master-failover", "redlock", "exclusive"},
		{"sentinel-failover", "redlock", "exclusive"},
		{"cluster-failover", "redlock", "exclusive"},
		{"minority-down", "single", "unavailable"},
		{"minority-down", "redlock", "exclusive"},
		{"majority-down", "redlock", "unavailable"},
	} {
		for run := range runs {
			running.Go(func() error {
				s.T().Run(c.scenario+"/"+c.lock+"/"+strconv.Itoa(run+1), func(t *testing.T) {
					result, err := failover.Run(s.ctx, c.scenario, s.contender(c.lock), failover.Options{Backend: s.name})
					require.NoError(t, err)
					assert.Equal(t, c.want, result.Verdict, report.Palette{}.Story(result))
					assert.Equal(t, s.name, result.Backend)
				})
				return nil
			})
		}
	}
	s.NoError(running.Wait())
}

func (s *backendSuite) contender(name string) lock.Contender {
	all := failover.Contenders()
	i := slices.IndexFunc(all, func(c lock.Contender) bool { return c.Name == name })
	s.Require().NotEqual(-1, i, "no contender is named %s", name)
	return all[i]
}
