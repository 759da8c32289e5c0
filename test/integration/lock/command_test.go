//go:build unix

package lock

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/test/testfleet"
)

// command is the path of the redlock binary.
type command string

// on returns a call with the given nodes, which is killed when the test's patience ends.
func (c command) on(f *fleet, addrs []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.ctx, string(c), args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "REDLOCK_NODES=" + strings.Join(addrs, ","), "REDLOCK_NODE_TIMEOUT=" + nodeTimeout.String()}
	return cmd
}

func requireExit(t *testing.T, want int, cmd *exec.Cmd) (output string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.Equal(t, want, cmd.ProcessState.ExitCode(), "%v: %s", err, out)
	return string(out)
}

// What the library learns about a fleet reaches the users of the command.
func TestCommand(t *testing.T) {
	t.Parallel()
	binary, err := testfleet.Build("../../../cmd/redlock", "redlock")
	require.NoError(t, err)
	for name, test := range map[string]func(command, *testing.T){
		"jobs do not overlap after a refused renewal": command.jobsDoNotOverlap,
		"a short wait gets a free lock":               command.shortWait,
		"valkeys takes a CA":                          command.valkeyWithCA,
		"doctor fails nodes that refuse writes":       command.doctorOnRefusedWrites,
		"doctor passes a lone master with a replica":  command.doctorOnALoneMaster,
		"doctor fails a short node list":              command.doctorOnAShortList,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(command(binary), t)
		})
	}
}

// The first job notes TERM and works on, as one that is finishing a step would. The second,
// which is already waiting, fails if it finds the first alive.
func (c command) jobsDoNotOverlap(t *testing.T) {
	f := usedFleet(t, 3)
	pidFile := filepath.Join(t.TempDir(), "pid")
	start := func(script string) <-chan int {
		cmd := c.on(f, f.Addrs, "run", "--ttl", "6s", "job", "--", "sh", "-c", script, pidFile)
		require.NoError(t, cmd.Start())
		return background(func() int { _ = cmd.Wait(); return cmd.ProcessState.ExitCode() })
	}
	written := func(path string) func() bool {
		return func() bool { text, _ := os.ReadFile(path); return len(text) > 0 }
	}
	first := start(`trap 'echo >"$0.term"' TERM; echo $$ >"$0"; while :; do sleep 0.1; done`)
	await(t, "the first job runs", written(pidFile))
	freeNode2 := f.refuseNextRenewal()
	second := start(`! kill -0 "$(cat "$0")"`)

	await(t, "the first job is told to stop", written(pidFile+".term"))
	freeNode2()
	assert.Zero(t, receive(t, second), "the second job found the first still running")
	assert.Equal(t, 76, receive(t, first))
}

func (c command) shortWait(t *testing.T) {
	f := distantFleet(t)
	requireExit(t, 0, c.on(f, f.Addrs, "run", "--wait", "1ms", "job", "--", "true"))
}

func (c command) valkeyWithCA(t *testing.T) {
	f, certFile := tlsFleet(t)
	requireExit(t, 0, c.on(f, []string{"valkeys://" + f.Addrs[0]}, "init", "--ca-file", certFile))
	requireExit(t, 0, c.on(f, []string{"valkeys://" + f.Addrs[0]}, "run", "--ca-file", certFile, "job", "--", "true"))
}

func (c command) doctorOnRefusedWrites(t *testing.T) {
	for cause, stopWrites := range writeStoppers {
		f := usedFleet(t, 1)
		stopWrites(f, 0)
		assert.Contains(t, requireExit(t, 69, c.on(f, f.Addrs, "doctor")), cause)
	}
}

func (c command) doctorOnALoneMaster(t *testing.T) {
	f := usedFleet(t, 1)
	f.replicaOf(0)
	requireExit(t, 0, c.on(f, f.Addrs, "doctor"))
}

func (c command) doctorOnAShortList(t *testing.T) {
	f := usedFleet(t, 3)
	// A fleet that is younger than the rejoin delay would refuse another list anyway.
	f.run([]any{"HSET", metaKey, "since", time.Now().Add(-time.Hour).UnixMicro()})
	f.locker().hold("job")
	requireExit(t, 1, c.on(f, f.Addrs[:1], "doctor"))
}
