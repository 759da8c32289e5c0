package recipes

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

var buildCommand = sync.OnceValues(func() (string, error) { return testfleet.Build("../../cmd/redlock", "redlock") })

// need skips the test unless the probe, a command line, succeeds.
func need(t *testing.T, packages string, probe ...string) {
	if exec.Command(probe[0], probe[1:]...).Run() != nil {
		t.Skipf("needs %s: sudo apt-get install %s", probe[0], packages)
	}
}

// A program runs on a host where the redlock command is installed.
type program struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Scanner
}

func startProgram(t *testing.T, fleet *testfleet.Fleet, argv ...string) program {
	binary, err := buildCommand()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+string(filepath.ListSeparator)+os.Getenv("PATH"),
		"REDLOCK_NODES="+strings.Join(fleet.Addrs, ","), "REDLOCK_NODE_TIMEOUT=10s")
	cmd.Stderr, cmd.WaitDelay = t.Output(), time.Second
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return program{cmd, stdin, bufio.NewScanner(stdout)}
}

// line returns the next line of output, or "" at its end.
func (p program) line() string {
	p.stdout.Scan()
	return p.stdout.Text()
}

// Each user takes "job" with the flags that it is given, and prints the token. For each line
// of input it prints whether the lock is lost. The line "fail" makes its work throw.
const (
	pythonUser = `import sys
from hold import *
try:
    with hold("job", *sys.argv[1:]) as (token, lost):
        print(token)
        for line in sys.stdin:
            if line == "fail\n": raise KeyError()
            print("stop" if lost.is_set() else "go on")
    print("done")
except NotAcquired as e: print("refused", *e.args)
except Lost as e: print("lost", *e.args)
except KeyError: print("failed"); sys.stdin.read()`

	phpUser = `require 'hold.php';
try {
    echo hold('job', function (int $token, callable $lost) {
        echo "$token\n";
        while ($line = fgets(STDIN)) {
            if ($line == "fail\n") throw new LogicException();
            echo $lost() ? "stop\n" : "go on\n";
        }
        return "done\n";
    }, ...array_slice($argv, 1));
} catch (LockError $e) { echo $e->wasHeld ? "lost $e->name\n" : "refused $e->name {$e->getCode()}\n";
} catch (LogicException) { echo "failed\n"; fgets(STDIN); }`
)

func (p program) ask(line string) string {
	_, _ = io.WriteString(p.stdin, line+"\n") // if it has gone, the answer is empty
	return p.line()
}

func TestOtherLanguagesThroughHold(t *testing.T) {
	t.Parallel()
	for pkg, argv := range map[string][]string{
		"python3": {"python3", "-Bu", "-c", pythonUser},
		"php-cli": {"php", "-r", phpUser, "--"},
	} {
		t.Run(argv[0], func(t *testing.T) {
			t.Parallel()
			need(t, pkg, argv[0], "--version")
			ctx := t.Context()
			fleet, lockers := hosts(t)
			start := func(flags ...string) program { return startProgram(t, fleet, append(argv, flags...)...) }
			take := func() *redlock.Lease {
				lease, err := lockers[0].Acquire(ctx, "job", redlock.WithMaxWait(20*time.Second))
				require.NoError(t, err)
				return lease
			}

			before := take()
			assert.Equal(t, "refused job 75", start("--wait", "0").line())
			p := start("--ttl", "1h")
			require.NoError(t, before.Release(ctx))
			token, err := strconv.ParseInt(p.line(), 10, 64)
			require.NoError(t, err)
			assert.Greater(t, token, before.Token())
			assert.Equal(t, "go on", p.ask(""))
			_, err = lockers[0].TryAcquire(ctx, "job")
			require.ErrorIs(t, err, redlock.ErrHeld)
			require.NoError(t, p.stdin.Close())
			assert.Equal(t, "done", p.line())
			after := take()
			assert.Less(t, token, after.Token())
			require.NoError(t, after.Release(ctx))

			// Work that throws, and a program that is killed, both free the lock.
			p = start("--ttl", "1h")
			require.NotEmpty(t, p.line())
			assert.Equal(t, "failed", p.ask("fail"))
			require.NoError(t, take().Release(ctx))
			p = start("--ttl", "1h")
			require.NotEmpty(t, p.line())
			require.NoError(t, p.Process.Kill())
			require.NoError(t, take().Release(ctx))

			p = start("--ttl", "3s")
			require.NotEmpty(t, p.line())
			require.NoError(t, lockers[0].ForceRelease(ctx, "job"))
			require.Eventually(t, func() bool { return p.ask("") == "stop" }, time.Minute, 20*time.Millisecond)
			require.NoError(t, p.stdin.Close())
			assert.Equal(t, "lost job", p.line())
		})
	}
}
