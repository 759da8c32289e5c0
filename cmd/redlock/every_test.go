//go:build unix

package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Names that were made of each host's date would differ here, and so each host would run the tick.
func TestHostsThatDisagreeOnTheTimeRunATickOnce(t *testing.T) {
	u := newUser(t, 3)
	tick := func(zone string) *process {
		return u.with(t, "TZ="+zone).script("echo ran >>log", "--every", "24h")
	}
	for _, p := range []*process{tick("UTC-14"), tick("UTC"), tick("UTC+12")} {
		assert.Empty(t, p.finish().requireExit(t, 0).output(), "cron mails whatever a job prints")
	}
	assert.Empty(t, tick("UTC+11").finish().requireExit(t, 0).output(), "a late host")
	assert.Equal(t, "ran", u.file("log"))
}

// The record is still there then, so --once with the same duration would skip this tick.
func TestATickThatComesEarlyRuns(t *testing.T) {
	t.Parallel()
	const period = 4 * time.Second
	u := newUser(t, 3)
	tick := func() string {
		return u.script("echo ran", "--every", period.String()).finish().requireExit(t, 0).output()
	}
	assert.Equal(t, "ran\n", tick())
	time.Sleep(period * 6 / 10)
	assert.Equal(t, "ran\n", tick())
}

func TestASlowPeriodicJobNeverOverlapsItself(t *testing.T) {
	t.Parallel()
	const period = 2 * time.Second
	u := newUser(t, 3)
	slow := u.script("echo >started; until [ -e go ]; do sleep 0.02; done", "--every", period.String())
	u.file("started")
	time.Sleep(period)
	assert.Empty(t, u.script("echo ran", "--every", period.String()).finish().requireExit(t, 0).output())
	u.write("go", "")
	slow.finish().requireExit(t, 0)
}

func TestATickThatFailedOrWasInterruptedRunsAgain(t *testing.T) {
	u := newUser(t, 1)
	u.script("exit 3", "--every", "1h").finish().requireExit(t, 3)

	p := u.script(`trap 'exit 0' TERM; echo >started; while :; do sleep 0.05; done`, "--every", "1h")
	u.file("started")
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.Contains(t, p.finish().requireExit(t, 0).stderr.String(), "not recorded")

	assert.Equal(t, "ran\n", u.script("echo ran", "--every", "1h").finish().requireExit(t, 0).output())
}

func TestATickWithoutAQuorumEndsBeforeTheNext(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	u.fleet.Kill(0)
	assert.Empty(t, u.script("echo ran", "--every", "1s").finish().requireExit(t, exitNoQuorum).stdout.String())
}
