package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/test/testfleet"
)

// step notes TERM and carries on. It writes its process group to "pid".
const step = `trap 'echo >termed' TERM; cut -d' ' -f5 /proc/$$/stat >pid; while :; do sleep 0.05; done`

func TestEveryDescendantIsGoneBeforeTheLease(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"in a group of its own":   "timeout 60 sh step; true",
		"in a session of its own": "setsid -w sh step; true",
		"orphaned":                "setsid -f sh step; sleep 300",
		"with a confusing name":   `cp "$(command -v timeout)" 'a) S 1 1 1'; './a) S 1 1 1' 60 sh step; true`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, 1, testfleet.WithLinks())
			u.write("step", step)
			p := u.script(script, "--ttl", "3s")
			group := u.group()
			u.takeOverAfterACut()
			requireGone(t, group)
			assert.FileExists(t, u.path("termed"), "TERM comes before KILL")
			require.NoError(t, p.Process.Kill()) // it is waiting for the nodes to take the release
			p.finish()
		})
	}
}

func TestOtherGroupsAreGoneBeforeTheRelease(t *testing.T) {
	t.Parallel()
	const sleeper = `sh -c 'cut -d" " -f5 /proc/$$/stat >pid; exec sleep 300'`
	for name, c := range map[string]struct {
		script string
		signal syscall.Signal
	}{
		"after an exit":            {"timeout 60 " + sleeper + " & true", 0},
		"after TERM":               {"timeout 60 " + sleeper + "; true", syscall.SIGTERM},
		"after TERM, in a session": {"trap 'exit 0' TERM; setsid " + sleeper + " & wait", syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, 1)
			p := u.script(c.script)
			group := u.group()
			require.NoError(t, p.Process.Signal(c.signal))
			u.acquire("job")
			requireGone(t, group)
			p.finish()
		})
	}
}

func TestADaemonIsSpared(t *testing.T) {
	u := newUser(t, 1)
	// The command may be over before the daemon has called setsid.
	p := u.script(`(sleep 0.1; exec setsid sh -c 'echo $$ >pid; exec sleep 300') >/dev/null 2>&1 &`)
	assert.Empty(t, p.finish().requireExit(t, 0).output())
	daemon := u.group()
	u.requireFree("job")
	assert.Contains(t, []string{"S", "R", "D"}, stateOf(daemon))
	require.NoError(t, syscall.Kill(daemon, syscall.SIGKILL))
}

func TestTheCallersOwnChildrenAreNoPartOfTheJob(t *testing.T) {
	u := newUser(t, 1)
	script := `timeout 60 sh -c 'echo $PPID >pid; exec sleep 300' >/dev/null 2>&1 &
		until [ -s pid ]; do sleep 0.01; done; exec redlock run job -- true`
	assert.Empty(t, u.startCommand(u.command("sh", "-c", script)).finish().requireExit(t, 0).output())
	child := u.group()
	assert.Contains(t, []string{"S", "R", "D"}, stateOf(child))
	require.NoError(t, syscall.Kill(-child, syscall.SIGKILL))
}
