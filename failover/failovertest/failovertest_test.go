package failovertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/test/testfleet"
)

const module = "github.com/quorumlock/quorumlock"

// outsideModule requires what this module does, so that building it needs no network.
func outsideModule(t *testing.T) string {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/outside")))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		if name == "go.mod" {
			text = fmt.Appendf(nil, "%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n",
				strings.Replace(string(text), module, "example.com/outside", 1), module, root)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	return dir
}

func TestFromAModuleOutsideTheRepository(t *testing.T) {
	testfleet.NeedRedis(t)
	cmd := exec.CommandContext(t.Context(), "go", "test", "-v", "-vet=off", "-count=1",
		"-run", "TestChaos|TestLock/(master-failover|late-release|holder-crash)")
	cmd.Dir = outsideModule(t)
	output, err := cmd.CombinedOutput()
	out := string(output)
	require.Error(t, err, out)

	assert.Contains(t, out, "--- PASS: TestLock/holder-crash ", "it needs no TestMain")
	assert.Contains(t, out, "--- PASS: TestLock/master-failover ")
	assert.Contains(t, out, "two-holders, data corrupted; Expect says nothing")
	assert.Contains(t, out, "--- FAIL: TestLock/late-release ")
	assert.Contains(t, out, "UNEXPECTED: this run should show exclusive.")
	assert.Contains(t, out, "--- FAIL: TestLock/master-failover#01 ", "an error is no pass")
	assert.Contains(t, out, "--- PASS: TestChaos ")
	assert.Regexp(t, `[1-9]\d* acquisitions`, out)

	page, err := os.ReadFile(filepath.Join(cmd.Dir, "report.html"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "&lt;b&gt;mine&lt;/b&gt;")
	assert.NotContains(t, string(page), "<b>mine")
	assert.Contains(t, string(page), "SET NX PX, and a bare DEL")
	assert.Contains(t, string(page), "3 of 3 finished")
	assert.Contains(t, string(page), "0 of 3 finished, 3 aborted")
}
