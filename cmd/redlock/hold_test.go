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

	"github.com/quorumlock/quorumlock/test/testfleet"
)

func (u *user) startHold(flags ...string) (p *process, stdin io.Closer) {
	cmd := u.command(binary, slices.Concat([]string{"hold"}, flags, []string{"job"})...)
	stdin, err := cmd.StdinPipe()
	require.NoError(u.t, err)
	return u.startCommand(cmd), stdin
}

// hold returns once redlock hold has printed a token for "job".
func (u *user) hold(flags ...string) (p *process, stdin io.Closer, token int64) {
	p, stdin = u.startHold(flags...)
	p.stdout.await(u.t, "\n")
	token, err := strconv.ParseInt(strings.Fields(p.stdout.String())[0], 10, 64)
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
	second, _ := u.startHold("--wait", "0")
	assert.Empty(t, second.finish().requireExit(t, exitHeld).stdout.String())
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
	for name, stops := range map[string]bool{"it stops": true, "it goes on": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, 1)
			node := u.fleet.Servers[0].Client()
			p, stdin, _ := u.hold("--ttl", "4s", "--max-hold", "100ms")
			require.NoError(t, node.Persist(t.Context(), "lock:job").Err()) // only a release can remove it
			p.stdout.await(t, "lost\n")
			if stops {
				require.NoError(t, stdin.Close())
			}
			p.finish().requireExit(t, exitLost)
			assert.Equal(t, stops, node.Exists(t.Context(), "lock:job").Val() == 0)
		})
	}
}

func TestHoldWaitsOnlyWhileItsCallerDoes(t *testing.T) {
	u := newUser(t, 3)
	holder := u.acquire("job")
	wait := func() (*process, io.Closer) {
		cmd := u.command(binary, "hold", "job")
		stdin, err := cmd.StdinPipe()
		require.NoError(t, err)
		p := u.watched(cmd)
		p.stderr.await(t, "waiting")
		return p, stdin
	}

	p, stdin := wait()
	require.NoError(t, stdin.Close())
	assert.Empty(t, p.finish().requireExit(t, exitHeld).stdout.String())

	p, stdin = wait()
	assert.Empty(t, p.stdout.String())
	require.NoError(t, holder.Release(t.Context()))
	p.stdout.await(t, "\n")
	require.NoError(t, stdin.Close())
	p.finish().requireExit(t, 0)
}

// pipe returns both ends of one that is closed when the test ends.
func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func TestHoldGivesNoTokenThatIsDeadAlready(t *testing.T) {
	u := newUser(t, 1)
	u.write("input", "some text\n")
	file, err := os.Open(u.path("input"))
	require.NoError(t, err)
	defer file.Close()
	closedPipe, writer := pipe(t)
	_, err = writer.WriteString("some text\n")
	require.NoError(t, err)
	require.NoError(t, writer.Close())

	for name, stdin := range map[string]io.Reader{"/dev/null": nil, "a file": file, "a closed pipe, as under cron": closedPipe} {
		cmd := u.command(binary, "hold", "job")
		cmd.Stdin = stdin
		p := u.startCommand(cmd).finish()
		assert.Equal(t, exitUsage, p.code, name)
		assert.Empty(t, p.stdout.String(), name)
		assert.Contains(t, p.stderr.String(), "redlock run", name)
	}
	u.requireFree("job")
}

// requireStillHolding lets a whole TTL of 3 s go by, and then closes stdin.
func (u *user) requireStillHolding(p *process, stdin io.Closer) {
	u.script("true", "--wait", "3500ms").finish().requireExit(u.t, exitHeld)
	require.NoError(u.t, stdin.Close())
	assert.Regexp(u.t, `^\d+\n$`, p.finish().requireExit(u.t, 0).output())
	u.requireFree("job")
}

func TestHoldOutlastsASignalToItsCallersGroup(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	p, stdin, _ := u.hold("--ttl", "3s")
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		require.NoError(t, syscall.Kill(-p.Process.Pid, sig))
	}
	u.requireStillHolding(p, stdin)
}

func TestHoldOutlastsAStdinThatTurnsNonBlocking(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	reader, writer := pipe(t)
	cmd := u.command(binary, "hold", "--ttl", "3s", "job")
	cmd.Stdin = reader
	p := u.startCommand(cmd)
	p.stdout.await(t, "\n")
	require.NoError(t, syscall.SetNonblock(int(reader.Fd()), true))
	_, err := writer.WriteString("ends the read that was under way\n")
	require.NoError(t, err)
	u.requireStillHolding(p, writer)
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
