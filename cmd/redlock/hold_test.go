//go:build unix

package main

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/testfleet"
	"github.com/quorumlock/quorumlock/redlock"
)

// hold returns once redlock hold has printed a token for "job".
func (u *user) hold(flags ...string) (p *process, stdin io.Closer, token int64) {
	cmd := u.command(binary, slices.Concat([]string{"hold"}, flags, []string{"job"})...)
	stdin, err := cmd.StdinPipe()
	require.NoError(u.t, err)
	p = u.startCommand(cmd)
	p.stdout.await(u.t, "\n")
	token, err = strconv.ParseInt(strings.Fields(p.stdout.String())[0], 10, 64)
	require.NoError(u.t, err)
	return p, stdin, token
}

func TestHoldRenewsUntilStdinCloses(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	before := u.acquire("job")
	require.NoError(t, before.Release(t.Context()))
	p, stdin, token := u.hold("--ttl", "3s", "--owner", "php")
	assert.Greater(t, token, before.Token())
	assert.Empty(t, u.run("hold", "--wait", "0", "job").requireExit(t, exitHeld).stdout.String())
	u.script("true", "--wait", "3500ms").finish().requireExit(t, exitHeld)
	assert.Contains(t, u.run("status", "job").stdout.String(), "held by php")

	require.NoError(t, stdin.Close())
	assert.Equal(t, strconv.FormatInt(token, 10)+"\n", p.finish().requireExit(t, 0).output())
	u.requireFree("job")
	assert.Less(t, token, u.acquire("job").Token())
}

func TestHoldSaysLostBeforeTheLeaseEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3, testfleet.WithLinks())
	p, _, _ := u.hold("--ttl", "3s")
	u.takeOverAfterACut()
	assert.Regexp(t, `^\d+\nlost\n$`, p.stdout.String())
	assert.Contains(t, p.finish().requireExit(t, exitLost).stderr.String(), `"job"`)
}

func TestHoldSaysLostAfterAForcedRelease(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	p, stdin, _ := u.hold("--ttl", "3s")
	u.run("release", "--force", "job").requireExit(t, 0)
	p.stdout.await(t, "lost\n")
	require.NoError(t, stdin.Close())
	assert.Contains(t, p.finish().requireExit(t, exitLost).stderr.String(), "lease lost")
}

func TestHoldEndsAfterMaxHold(t *testing.T) {
	t.Parallel()
	p, _, _ := newUser(t, 1).hold("--ttl", "3s", "--max-hold", "100ms")
	assert.Regexp(t, "max.hold of 100ms", p.finish().requireExit(t, exitLost).stderr.String())
	assert.Regexp(t, `^\d+\nlost\n$`, p.stdout.String())
}

func TestAfterLostOnlyACallerThatHasStoppedFreesTheLock(t *testing.T) {
	t.Parallel()
	for stops, want := range map[bool]redlock.State{true: redlock.StateFree, false: redlock.StateHeld} {
		u := newUser(t, 1)
		p, stdin, _ := u.hold("--ttl", "1h")
		require.NoError(t, p.Process.Signal(syscall.SIGTERM))
		p.stdout.await(t, "lost\n")
		if stops {
			require.NoError(t, stdin.Close())
		}
		p.finish().requireExit(t, 143)
		assert.EqualValues(t, want, u.run("status", "--json", "job").object(t)["state"])
	}
}

func TestHoldWaitsOnlyWhileItsCallerDoes(t *testing.T) {
	u := newUser(t, 3)
	holder := u.acquire("job")
	assert.Empty(t, u.run("hold", "job").requireExit(t, exitHeld).stdout.String(), "its stdin is at its end")

	cmd := u.command(binary, "hold", "job")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	p := u.watched(cmd)
	p.stderr.await(t, "waiting")
	assert.Empty(t, p.stdout.String())
	require.NoError(t, holder.Release(t.Context()))
	p.stdout.await(t, "\n")
	require.NoError(t, stdin.Close())
	p.finish().requireExit(t, 0)

	assert.Regexp(t, `^\d+\n$`, u.run("hold", "another").requireExit(t, 0).output(), "a free lock is taken all the same")
}

func TestHoldReleasesALockThatNobodyHearsOf(t *testing.T) {
	u := newUser(t, 1)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	cmd := u.command(binary, "hold", "job")
	cmd.Stdout = writer
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.Error(t, cmd.Run())
	assert.Equal(t, exitOutput, cmd.ProcessState.ExitCode())
	u.requireFree("job")
}
