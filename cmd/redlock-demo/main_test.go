package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// asDemo makes the test binary run main, so that the tests get real signals, pipes
// and exit codes under the race detector, without a second build.
const asDemo = "REDLOCK_DEMO_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	os.Exit(m.Run())
}

// demo is one start of the program. It has a temporary folder of its own, and
// the test fails if anything is left there.
type demo struct {
	*exec.Cmd
	t              *testing.T
	tmp            string
	stdout, stderr bytes.Buffer
}

func newDemo(t *testing.T, args ...string) *demo {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)

	d := &demo{Cmd: exec.CommandContext(ctx, self, args...), t: t, tmp: t.TempDir()}
	d.Env = append(os.Environ(), asDemo+"=1", "TMPDIR="+d.tmp, "TERM=xterm", "NO_COLOR=", "GORACE=atexit_sleep_ms=0")
	d.Stdout, d.Stderr = &d.stdout, &d.stderr
	return d
}

// exitCode starts the program if need be, and waits for its end.
func (d *demo) exitCode() int {
	d.t.Helper()
	if d.Process == nil {
		require.NoError(d.t, d.Start())
	}
	var exit *exec.ExitError
	if err := d.Wait(); !errors.As(err, &exit) {
		require.NoError(d.t, err)
	}
	left, err := os.ReadDir(d.tmp)
	require.NoError(d.t, err)
	assert.Empty(d.t, left, "temporary files outlived the program")
	assert.Empty(d.t, d.servers(), "servers outlived the program")
	return d.ProcessState.ExitCode()
}

// output runs the program, which must succeed.
func (d *demo) output() string {
	d.t.Helper()
	code := d.exitCode()
	require.Equal(d.t, exitOK, code, "%s\n%s", &d.stdout, &d.stderr)
	return d.stdout.String()
}

// servers lists the processes that work in the program's temporary folder. It finds none without /proc.
func (d *demo) servers() []string {
	var found []string
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if dir, err := os.Readlink(link); err == nil && strings.HasPrefix(dir, d.tmp) {
			found = append(found, filepath.Dir(link))
		}
	}
	return found
}

// needRedis skips the test on a machine without redis-server.
func needRedis(t *testing.T) {
	t.Helper()
	testfleet.NeedRedis(t)
}

func assertFits(t *testing.T, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), report.Width, line)
	}
}
