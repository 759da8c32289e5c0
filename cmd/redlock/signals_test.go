//go:build unix

package main

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

var forwarded = map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP}

// stubborn notes TERM and carries on, beside a grandchild that ignores it.
const stubborn = `trap '' TERM; sleep 300 & trap 'echo >termed' TERM; echo $$ >pid; while :; do wait; done`

func TestASignalEndsTheWait(t *testing.T) {
	u := newUser(t, 3)
	holder := u.acquire("job")
	for _, sig := range forwarded {
		p := u.waiter()
		require.NoError(t, p.Process.Signal(sig))
		assert.Empty(t, p.finish().requireExit(t, 128+int(sig)).stdout.String())
	}
	require.NoError(t, holder.Release(t.Context()))
	u.script("true").finish().requireExit(t, 0)
}

func TestAfterASignalTheGroupIsGoneBeforeTheLock(t *testing.T) {
	t.Parallel()
	for name, sig := range forwarded {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 3)
			// The child dies at once. The grandchild takes its time.
			p := u.script(`sh -c 'trap "trap \"\" TERM; sleep 0.2; echo >tidied; exit" INT TERM HUP
				echo $PPID >pid; while :; do sleep 0.05; done'; true`)
			group := u.group()
			require.NoError(t, p.Process.Signal(sig))
			u.acquire("job")
			requireGone(t, group)
			assert.FileExists(t, u.path("tidied"))
			p.finish().requireExit(t, 128+int(sig))
		})
	}
}

func TestLeftoversAreKilledBeforeTheRelease(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	p := u.script(`trap '' TERM; sleep 300 & echo $$ >pid; exit 7`)
	group := u.group()
	u.acquire("job")
	requireGone(t, group)
	assert.Contains(t, p.finish().requireExit(t, 7).stderr.String(), "left running")
}

func TestNohupCoversTheCommand(t *testing.T) {
	u := newUser(t, 1)
	p := u.startCommand(u.command("nohup", binary, "run", "job", "--", "sh", "-c", "kill -HUP $PPID $$; echo survived"))
	assert.Equal(t, "survived\n", p.finish().requireExit(t, 0).stdout.String())
}

func TestACommandMayOutlastTheTTL(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	p := u.script("echo $$ >pid; sleep 4; echo >finished", "--ttl", "3s")
	u.group()
	u.acquire("job")
	assert.FileExists(t, u.path("finished"))
	p.finish().requireExit(t, 0)
}

func TestWhenRenewalFailsTheGroupIsGoneBeforeTheLease(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3, testfleet.WithLinks())
	p := u.script(stubborn, "--ttl", "4s", "--node-timeout", "2s")
	group := u.group()
	u.takeOverAfterACut()
	requireGone(t, group)
	assert.FileExists(t, u.path("termed"), "TERM comes before KILL")
	assert.Contains(t, p.finish().requireExit(t, exitLost).stderr.String(), `"job"`)
}

func TestAForcedReleaseEndsTheCommandAtTheNextRenewal(t *testing.T) {
	t.Parallel()
	const ttl = 9 * time.Second
	u := newUser(t, 3)
	p := u.script(stubborn, "--ttl", ttl.String())
	group := u.group()
	start := time.Now()
	assert.Empty(t, u.run("release", "--force", "job").requireExit(t, 0).output())
	p.finish().requireExit(t, exitLost)
	requireGone(t, group)
	assert.FileExists(t, u.path("termed"))
	assert.Less(t, time.Since(start), ttl*8/10, "KILL did not wait for the last tenth")
}

func TestACommandThatWasCutShortIsNotDone(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	p := u.script(`trap 'exit 0' TERM; echo $$ >pid; while :; do sleep 0.05; done`, "--once", "1h", "--ttl", "3s")
	group := u.group()
	u.fleet.Pause(0)
	eventually(t, "TERM", func() bool { return syscall.Kill(-group, 0) != nil })
	u.fleet.Resume(0)
	p.finish().requireExit(t, exitLost)
	assert.Equal(t, "again\n", u.script("echo again", "--once", "1h").finish().requireExit(t, 0).stdout.String())
}

func TestAnInterruptedCommandIsNotDone(t *testing.T) {
	t.Parallel()
	for name, sig := range forwarded {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 1)
			p := u.script(`trap 'exit 0' INT TERM HUP; echo $$ >pid; while :; do sleep 0.05; done`, "--once", "1h")
			u.group()
			require.NoError(t, p.Process.Signal(sig))
			assert.Contains(t, p.finish().requireExit(t, 0).stderr.String(), "not recorded")
			assert.Equal(t, "again\n", u.script("echo again", "--once", "1h").finish().requireExit(t, 0).stdout.String())
		})
	}
}

func TestMaxHoldEndsAHungCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	start := time.Now()
	p := u.script(stubborn, "--ttl", "3s", "--max-hold", "2500ms")
	group := u.group()
	u.acquire("job")
	assert.Greater(t, time.Since(start), 3500*time.Millisecond, "it renews until then")
	requireGone(t, group)
	assert.Regexp(t, "max.hold of 2.5s", p.finish().requireExit(t, exitLost).stderr.String())
	u.run("run", "--max-hold", "1h", "another", "--", "true").requireExit(t, 0)
}

// The command can fail by itself in the moment between a loss and the TERM.
func TestALossOutranksTheCommandsOwnFailure(t *testing.T) {
	r := runner{result: &supervise.Result{Code: 3}}
	assert.Equal(t, exitLost, r.conclude(errors.Join(errUnfinished, redlock.ErrLost)))
}
