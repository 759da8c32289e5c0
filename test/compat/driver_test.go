// Package compat runs earlier releases beside this tree, as during a rollout. One program,
// testdata/driver, is built against each, and the tests steer them on the same real servers.
package compat

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/test/testfleet"
)

const (
	firstCommit    = "914f3a2"
	previousCommit = "5488490"
	root           = "../.."
	// patience only ends a wait that has gone wrong.
	patience = 40 * time.Second
)

// version is a driver, built against one release or this tree.
type version struct {
	path string
	// needsInit is false for a release that founds a new fleet at its first acquire.
	needsInit bool
}

func run(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, out)
}

func build(t *testing.T, dir, name string) (path string) {
	path, err := testfleet.Build(dir, name+".exe")
	require.NoError(t, err)
	return path
}

// buildRelease leaves out the given files of the driver.
func buildRelease(t *testing.T, commit string, without ...string) version {
	if err := exec.Command("git", "-C", root, "cat-file", "-e", commit+"^{commit}").Run(); err != nil {
		t.Skipf("the git history with commit %s is not available (%v): use a full clone", commit, err)
	}
	kept, err := testfleet.KeptDir()
	require.NoError(t, err)
	tree := filepath.Join(kept, commit)    // the build cache knows a package by its path
	require.NoError(t, os.RemoveAll(tree)) // a run that was killed has left it
	require.NoError(t, os.MkdirAll(tree, 0o755))
	defer os.RemoveAll(tree)
	run(t, root, "git", "archive", "-o", filepath.Join(tree, "release.tar"), commit, "go.mod", "go.sum", "redlock")
	run(t, tree, "tar", "-xf", "release.tar")
	driver := filepath.Join(tree, "driver")
	require.NoError(t, os.CopyFS(driver, os.DirFS("testdata/driver")))
	for _, file := range without {
		require.NoError(t, os.Remove(filepath.Join(driver, file)))
	}
	return version{path: build(t, driver, commit)}
}

// request and reply mirror the driver's.
type request struct {
	Op, Name, Text string
	Option         string
	Token          int64
	TTL            time.Duration
}

type reply struct {
	Token int64
	Text  string
	Ran   bool
	Err   string
}

// process is a running driver. It has one locker, and at most one lease.
type process struct {
	t        *testing.T
	requests *json.Encoder
	replies  chan reply
	kill     func() error
}

func (v version) start(t *testing.T, f *testfleet.Fleet) *process {
	cmd := exec.CommandContext(t.Context(), v.path, f.Addrs...)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it

	p := &process{t: t, requests: json.NewEncoder(stdin), replies: make(chan reply, 1), kill: cmd.Process.Kill}
	go func() {
		defer close(p.replies)
		for replies := json.NewDecoder(stdout); ; {
			var r reply
			if replies.Decode(&r) != nil {
				return
			}
			p.replies <- r
		}
	}()
	return p
}

// send does not wait for the reply. By default the name is "job", and the TTL outlasts the test.
func (p *process) send(q request) {
	p.t.Helper()
	q.Name, q.TTL = cmp.Or(q.Name, "job"), cmp.Or(q.TTL, time.Hour)
	require.NoError(p.t, p.requests.Encode(q))
}

func (p *process) receive() reply {
	p.t.Helper()
	select {
	case r, ok := <-p.replies:
		require.True(p.t, ok, "the driver has exited")
		return r
	case <-time.After(patience):
		require.FailNow(p.t, "the driver did not reply")
		return reply{}
	}
}

// must runs a request that has to succeed.
func (p *process) must(q request) reply {
	p.t.Helper()
	return p.expect("", q)
}

// expect runs a request whose error has to match the sentinel of that name.
func (p *process) expect(sentinel string, q request) reply {
	p.t.Helper()
	p.send(q)
	r := p.receive()
	require.Equal(p.t, sentinel, r.Err, "the error of %q", q.Op)
	return r
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond, "waiting until %s", what)
}
