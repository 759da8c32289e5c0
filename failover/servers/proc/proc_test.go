package proc_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// startPiped starts cmd and waits for its first line. The returned function
// blocks until every process that inherited cmd's output has ended.
func startPiped(t *testing.T, cmd *exec.Cmd) (*proc.Process, func()) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { r.Close() })
	cmd.Stdout = w
	p, err := proc.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	w.Close()
	require.NoError(t, r.SetReadDeadline(time.Now().Add(30*time.Second)))
	line, err := bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started\n", line)
	return p, func() {
		_, err := io.ReadAll(r)
		require.NoError(t, err, "a process is still alive")
	}
}

func TestKillEndsGrandchildrenOfAPausedChild(t *testing.T) {
	p, awaitAllEnded := startPiped(t, exec.Command("sh", "-c", "sleep 60 & echo started; wait"))
	require.NoError(t, p.Pause())
	p.Kill()
	awaitAllEnded()
	assert.ErrorIs(t, p.Resume(), os.ErrProcessDone)
}

func TestChildDiesWithAKilledParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	if os.Getenv("PROC_TEST_PARENT") != "" {
		child := exec.Command("sh", "-c", "echo started; exec sleep 60")
		child.Stdout = os.Stdout
		p, err := proc.Start(child)
		require.NoError(t, err)
		require.NoError(t, p.Wait())
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "PROC_TEST_PARENT=1")
	p, awaitAllEnded := startPiped(t, parent)
	p.Kill() // the child has a group of its own, which this does not reach
	awaitAllEnded()
}

func TestChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	started := make(chan *proc.Process)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		p, err := proc.Start(exec.Command("sleep", "0.3"))
		assert.NoError(t, err)
		started <- p
	}()
	assert.NoError(t, (<-started).Wait())
}

func TestAwaitEndsWithTheChild(t *testing.T) {
	p, err := proc.NewDaemon("test", 0)
	require.NoError(t, err)
	defer p.Close()
	err = p.Start(exec.Command("sh", "-c", "echo last words; exit 3"))
	require.NoError(t, err)
	notYet := errors.New("not yet")
	err = p.Await(t.Context(), func(context.Context) error { return notYet })
	assert.ErrorContains(t, err, "last words")
	assert.ErrorIs(t, err, notYet)
	assert.ErrorContains(t, err, "exit status 3")
}

func TestReservedPortsDiffer(t *testing.T) {
	// Without the reservation, 400 draws from 10,000 repeat all but surely.
	seen := map[int]bool{}
	for range 400 {
		port, err := proc.ReservePort()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		require.False(t, seen[port.Number], "port %d was given twice", port.Number)
		seen[port.Number] = true
	}
}
