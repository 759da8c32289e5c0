//go:build unix

package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestRunAndHoldSharePermits(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	try := func(flags ...string) *process {
		return u.script("echo $REDLOCK_NAME $REDLOCK_PERMIT", append(flags, "--wait", "0")...).finish()
	}
	first := u.acquire("job", redlock.WithPermits(2))
	assert.Equal(t, "job "+strconv.Itoa(1-first.Permit())+"\n", try("--permits", "2").requireExit(t, 0).output())
	try("--permits", "2", "--all").requireExit(t, exitHeld)

	holder, stdin, _ := u.hold("--permits", "2")
	assert.Contains(t, try("--permits", "2").requireExit(t, exitHeld).stderr.String(), "no permit of 2 is free")
	alone := u.watched(u.command(binary, "run", "--permits", "2", "--all", "--once", "1h", "job", "--", "echo", "alone"))
	alone.stderr.await(t, "waiting")
	require.NoError(t, stdin.Close())
	holder.finish().requireExit(t, 0)
	try("--permits", "2").requireExit(t, exitHeld)
	assert.Empty(t, alone.stdout.String())
	require.NoError(t, first.Release(t.Context()))
	assert.Equal(t, "alone\n", alone.finish().requireExit(t, 0).stdout.String())

	assert.Equal(t, "job 0\n", u.with(t, "REDLOCK_PERMIT=7").script("echo $REDLOCK_NAME $REDLOCK_PERMIT").finish().output())
}

func TestStatusShowsPermitsAndAnotherNumberIsRefused(t *testing.T) {
	u := newUser(t, 3)
	u.acquire("job", redlock.WithPermits(3))
	u.acquire("job", redlock.WithPermits(3))
	assert.Regexp(t, `^job: held.*, 2 of 3 permits taken\n`, u.run("status", "job").requireExit(t, 0).stdout.String())
	assert.Subset(t, u.run("status", "--json", "job").object(t), map[string]any{"permits": 3.0, "permits_held": 2.0})

	refusal := u.script("echo ran", "--permits", "5").finish().requireExit(t, exitNoQuorum)
	assert.Empty(t, refusal.stdout.String())
	assert.Regexp(t, `\b3\b.*\b5\b|\b5\b.*\b3\b`, refusal.stderr.String())
	assert.NotRegexp(t, `With[A-Z]`, refusal.stderr.String())
}

func TestFlagsThatDoNotGoWithPermitsAreNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	for line, want := range map[string]string{
		"run --all job -- true":                  "--all needs --permits",
		"hold --all job":                         "--all needs --permits",
		"run --permits 2 --once 1h job -- true":  "--once does not go with --permits",
		"run --permits 2 --every 1h job -- true": "--every does not go with --permits",
		"run --permits 0 job -- true":            "0 permits; give 1 to 1024",
		"run --permits 1025 --all job -- true":   "1025 permits; give 1 to 1024",
	} {
		assert.Contains(t, u.run(strings.Fields(line)...).requireExit(t, exitUsage).stderr.String(), want)
	}
}
