package recipes

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// orderWorker prints its pid, and then each TERM. After the first it tidies up, and dies of it.
const orderWorker = `#!/bin/sh
trap 'echo TERM; stopping=1' TERM
echo $$
until [ "$stopping" ]; do sleep 0.02; done 2>/dev/null
sleep 0.3; trap - TERM; kill $$
`

// installUnit returns the path and the text of worker.service, with programs that exist.
func installUnit(t *testing.T) (path, unit string) {
	binary, err := buildCommand()
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(binary, filepath.Join(dir, "redlock")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "order-worker"), []byte(orderWorker), 0o700))
	text, err := os.ReadFile("worker.service")
	require.NoError(t, err)
	path, unit = filepath.Join(dir, "worker.service"), strings.ReplaceAll(string(text), "/usr/local/bin", dir)
	require.NoError(t, os.WriteFile(path, []byte(unit), 0o644))
	return path, unit
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	need(t, "systemd", "systemd-analyze", "--version")
	path, _ := installUnit(t)
	out, err := exec.Command("systemd-analyze", "verify", path).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.NotContains(t, string(out), "worker.service", "a bad setting is only a warning")
}

// The test plays systemd's part, by the unit's own settings.
func TestTheUnitRunsOneWorkerAndStopsItOnce(t *testing.T) {
	t.Parallel()
	_, unit := installUnit(t)
	setting := func(name string) string {
		match := regexp.MustCompile("(?m)^" + name + "=(.*)$").FindStringSubmatch(unit)
		if match == nil {
			return ""
		}
		return match[1]
	}
	fleet, lockers := hosts(t)
	start := func() program { return startProgram(t, fleet, strings.Fields(setting("ExecStart"))...) }

	active := start()
	worker, err := strconv.Atoi(active.line())
	require.NoError(t, err)
	standby := start()
	tookOver := make(chan string, 1)
	go func() { tookOver <- standby.line() }()

	require.NoError(t, active.Process.Signal(syscall.SIGTERM))
	require.Equal(t, "TERM", active.line())
	if setting("KillMode") != "mixed" {
		require.NoError(t, syscall.Kill(worker, syscall.SIGTERM))
	}
	require.NotEmpty(t, <-tookOver)
	require.ErrorIs(t, syscall.Kill(worker, 0), syscall.ESRCH, "two workers at once")
	assert.Empty(t, active.line(), "a second TERM")
	_ = active.Wait()
	assert.Equal(t, setting("SuccessExitStatus"), strconv.Itoa(active.ProcessState.ExitCode()))

	// A lost lease is a failure, after which the unit starts again.
	require.NoError(t, lockers[0].ForceRelease(t.Context(), "order-worker"))
	require.Equal(t, "TERM", standby.line())
	_ = standby.Wait()
	assert.Equal(t, 76, standby.ProcessState.ExitCode())
	assert.Equal(t, "always", setting("Restart"))
}
