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
	"github.com/quorumlock/quorumlock/failover/servers/backends"
)

// promised states its verdicts itself, so that a change to what a scenario expects cannot make
// the matrix of package failover pass. That plays them all on processes. The ones with a topology
// of their own are played here on containers, and REDLOCK_TEST_RUNS plays all of them, so many times.
var promised = []struct {
	scenario, lock string
	want           history.Verdict
	inContainers   bool
}{
	{"sentinel-failover", "redlock", "exclusive", true},
	{"cluster-failover", "redlock", "exclusive", true},
	{"master-failover", "single", "two-holders", true},
	{"master-failover", "redlock", "exclusive", true},
	{"master-failover", "single-wait", "exclusive", false},
	{"master-failover", "redsync", "exclusive", false},
	{"minority-down", "single", "unavailable", false},
	{"minority-down", "redlock", "exclusive", false},
	{"majority-down", "redlock", "unavailable", false},
}

func (s *backendSuite) TestScenarios() {
	repeat := os.Getenv("REDLOCK_TEST_RUNS")
	runs, err := strconv.Atoi(cmp.Or(repeat, "1"))
	s.Require().NoError(err, "REDLOCK_TEST_RUNS")
	s.Require().Positive(runs, "REDLOCK_TEST_RUNS")

	var running errgroup.Group
	running.SetLimit(3) // the runs mostly wait
	for _, c := range promised {
		contender := s.contender(c.lock)
		s.Equal(c.want, contender.Expect[c.scenario].Verdict, "%s with %s", c.scenario, c.lock)
		played := repeat != "" || c.inContainers && s.name == backends.Docker
		for run := 0; played && run < runs; run++ {
			running.Go(func() error {
				s.T().Run(c.scenario+"/"+c.lock+"/"+strconv.Itoa(run+1), func(t *testing.T) {
					result, err := failover.Run(s.ctx, c.scenario, contender, failover.Options{Backend: s.name})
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
