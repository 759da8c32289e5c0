package main

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scattered leaves a step in the command's group, one in another group, and an orphan that
// has a session of its own and no environment. Each writes its pid to the file that it is given.
const scattered = `sh step child & timeout 60 sh step grouped & env -i setsid -f sh step orphan; echo $PPID >parent; wait`

// startScattered returns a run of that script, and the pids of its steps.
func (u *user) startScattered(flags ...string) (*process, []int) {
	u.write("step", `trap '' TERM HUP; echo $$ >$1; exec sleep 60`)
	p := u.script(scattered, flags...)
	return p, []int{u.pidIn("child"), u.pidIn("grouped"), u.pidIn("orphan")}
}

func (u *user) pidIn(file string) int {
	pid, err := strconv.Atoi(u.file(file))
	require.NoError(u.t, err)
	return pid
}

func assertDead(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		assert.Contains(t, []string{"", "Z"}, stateOf(pid), "process %d of %v", pid, pids)
	}
}

func TestTheJobDoesNotOutliveAKilledRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	p, steps := u.startScattered("--ttl", "3s")
	require.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGKILL)) // its whole group, as timeout -s KILL does
	u.acquire("job")
	assertDead(t, steps)
	p.finish()
}

func TestTheJobDoesNotOutliveTheLeaseOfAFrozenRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	p, steps := u.startScattered("--ttl", "4s")
	require.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGSTOP))
	u.acquire("job")
	assertDead(t, steps)
	require.NoError(t, p.Process.Signal(syscall.SIGCONT))
	p.finish().requireExit(t, exitLost)
}

// The keeper passes the job's signals on, and a frozen run reads none of them.
func TestTheJobDoesNotOutliveAFrozenRunThatItFloodsWithSignals(t *testing.T) {
	u := newUser(t, 1)
	p := u.script(`echo $$ >job; until [ -e go ]; do sleep 0.02; done; while kill -WINCH $PPID; do sleep 0.001; done`, "--ttl", "4s")
	job := u.pidIn("job")
	require.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGSTOP))
	u.write("go", "")
	u.acquire("job")
	assertDead(t, []int{job})
	require.NoError(t, p.Process.Signal(syscall.SIGCONT))
	p.finish().requireExit(t, exitLost)
}

func TestAShortFreezeOfRunHarmsNoJob(t *testing.T) {
	u := newUser(t, 1)
	p := u.script("echo >started; until [ -e go ]; do sleep 0.02; done; echo >finished", "--ttl", "20s")
	u.file("started")
	require.NoError(t, p.Process.Signal(syscall.SIGSTOP))
	u.write("go", "")
	u.file("finished")
	require.NoError(t, p.Process.Signal(syscall.SIGCONT))
	assert.Empty(t, p.finish().requireExit(t, 0).output())
}

func TestTheJobDoesNotOutliveItsKeeper(t *testing.T) {
	u := newUser(t, 1)
	p, steps := u.startScattered("--ttl", "3s")
	require.NoError(t, syscall.Kill(u.pidIn("parent"), syscall.SIGKILL))
	u.acquire("job")
	assertDead(t, steps)
	p.finish().requireExit(t, 137)
}

func TestAStoppedKeeperIsContinued(t *testing.T) {
	u := newUser(t, 1)
	for range 20 { // the STOP may come before or after the keeper has reported the start
		u.script("kill -STOP $PPID; exit 3").finish().requireExit(t, 3)
	}
}

func TestRunOutlastsAnUpgradeOfItsOwnFile(t *testing.T) {
	u := newUser(t, 1)
	holder := u.acquire("job")
	u.startCommand(u.command("cp", binary, "old")).finish().requireExit(t, 0)
	p := u.watched(u.command(u.path("old"), "run", "job", "--", "echo", "ran"))
	p.stderr.await(t, "waiting")
	require.NoError(t, syscall.Unlink(u.path("old")))
	require.NoError(t, holder.Release(t.Context()))
	assert.Equal(t, "ran\n", p.finish().requireExit(t, 0).stdout.String())
}
