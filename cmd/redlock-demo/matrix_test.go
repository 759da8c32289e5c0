package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/lock"
)

func TestMatrixOfOneLock(t *testing.T) {
	t.Parallel()
	needRedis(t)
	page := filepath.Join(t.TempDir(), "matrix.html")
	d := newDemo(t, "matrix", "--lock", "single-wait", "--scenario", "master-failover,stale-replica", "--html", page)
	grid := d.output()
	assertFits(t, grid)
	assert.Regexp(t, `^ +single-wait\nmaster-failover +exclusive\n`, grid)
	assert.Regexp(t, `\nstale-replica +two-holders\n +corrupted\n`, grid)
	assert.Regexp(t, `\[\d/\d\] stale-replica, single-wait: two-holders\n`, d.stderr.String())
	assert.Contains(t, readFile(t, page), `<article id="stale-replica.single-wait">`)
}

func TestMatrixSkipsByNameWhatIsNotInstalled(t *testing.T) {
	redis, err := exec.LookPath("redis-server")
	if err != nil {
		t.Skip("install redis-server to run the matrix")
	}
	onlyRedis := t.TempDir()
	require.NoError(t, os.Symlink(redis, filepath.Join(onlyRedis, "redis-server")))

	d := newDemo(t, "matrix", "--lock", "etcd")
	d.Env = append(d.Env, "PATH="+onlyRedis)
	grid := d.output()
	assertFits(t, grid)
	assert.Regexp(t, `\nprocess-pause +skipped\n`, grid)
	assert.Contains(t, grid, "etcd-server")
}

func TestMatrixPlansEveryDeclaredCase(t *testing.T) {
	var declared, planned []string
	for _, s := range failover.Scenarios() {
		for _, c := range allLocks() {
			if _, ok := c.Expect[s.Name]; ok {
				declared = append(declared, s.Name+" "+c.Name)
			}
		}
	}
	for _, trial := range (&trialFlags{scenarios: scenarioNames()}).plan() {
		planned = append(planned, trial.scenario+" "+trial.lock.Name)
	}
	assert.Contains(t, planned, "process-pause redlock")
	assert.Equal(t, declared, planned)
}

func TestMatrixKeepsItsResultsWhenARunFails(t *testing.T) {
	needRedis(t)
	flags := &trialFlags{scenarios: []string{"master-failover"}, locks: []string{"naive", "single"}}
	trials := flags.plan()
	errBroken := errors.New("this lock cannot be opened")
	trials[0].lock.Open = func(lock.Config) (lock.Client, error) { return nil, errBroken }

	cmd := newMatrixCommand()
	cmd.SetContext(t.Context())
	cmd.SetErr(io.Discard)
	runs, err := flags.runMatrix(cmd, trials)
	require.ErrorIs(t, err, errBroken)
	require.Len(t, runs, 2)
	assert.EqualValues(t, "aborted", runs[0].Status)
	assert.Empty(t, runs[0].Verdict)
	assert.Equal(t, errBroken.Error(), runs[0].Reason)
	assert.EqualValues(t, "finished", runs[1].Status)
}

func TestExpectDecidesTheExitCode(t *testing.T) {
	t.Parallel()
	needRedis(t)
	for line, want := range map[string]int{
		"run master-failover --lock single --expect exclusive":                                       exitUnexpected,
		"run master-failover --lock single --expect two-holders":                                     exitOK,
		"matrix --lock single --scenario master-failover,two-of-five --expect exclusive":             exitUnexpected,
		"matrix --lock single --scenario master-failover,two-of-five --expect exclusive,two-holders": exitOK,
	} {
		d := newDemo(t, strings.Fields(line)...)
		assert.Equal(t, want, d.exitCode(), line)
		assert.Equal(t, want != exitOK, strings.Contains(d.stdout.String(), "UNEXPECTED: this run should show exclusive."), line)
	}
}
