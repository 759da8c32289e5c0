//go:build unix

package main

import (
	"bytes"
	"context"
	"flag"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// patience only ever ends a wait that has gone wrong.
const patience = time.Minute

var binary string

func TestMain(m *testing.M) {
	var err error
	if binary, err = testfleet.Build(".", "redlock"); err != nil {
		panic(err)
	}
	stopIgnoring(syscall.SIGHUP, syscall.SIGINT)
	// The parallel tests mostly wait for a lease to end, so more of them fit at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// stopIgnoring gives the programs under test the default for signals that nohup or a shell's "&" has
// left ignored. A child inherits an ignored signal, but not a caught one.
func stopIgnoring(signals ...os.Signal) {
	for _, sig := range signals {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// A user runs the real binary in a folder and an environment of their own.
type user struct {
	t     *testing.T
	fleet *testfleet.Fleet
	dir   string
	env   []string
}

// newUser starts servers, and makes them vote at once.
func newUser(t *testing.T, nodes int, opts ...testfleet.Option) *user {
	return newUserOfBlankNodes(t, nodes, opts...).init()
}

// init runs redlock init with the user's variables.
func (u *user) init(flags ...string) *user {
	u.t.Helper()
	u.run(append([]string{"init"}, flags...)...).requireExit(u.t, 0)
	return u
}

func newUserOfBlankNodes(t *testing.T, nodes int, opts ...testfleet.Option) *user {
	u := &user{t: t, fleet: testfleet.Start(t, nodes, opts...), dir: t.TempDir()}
	u.env = []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"),
		"REDLOCK_NODES=" + strings.Join(u.fleet.Addrs, ","),
		"REDLOCK_NODE_TIMEOUT=10s", // a busy machine is not a dead node
	}
	return u
}

// with returns the same user with more variables, reporting to t.
func (u *user) with(t *testing.T, env ...string) *user {
	return &user{t: t, fleet: u.fleet, dir: u.dir, env: slices.Concat(u.env, env)}
}

func (u *user) locker(opts ...redlock.Option) *redlock.Locker {
	locker, err := redlock.Open(u.fleet.Addrs, append(opts, redlock.WithNodeTimeout(10*time.Second))...)
	require.NoError(u.t, err)
	u.t.Cleanup(func() { locker.Close() })
	return locker
}

// acquire takes a lock through the library, as another host would.
func (u *user) acquire(name string, opts ...redlock.LockOption) *redlock.Lease {
	opts = append(opts, redlock.WithMaxWait(patience))
	lease, err := u.locker().Acquire(u.t.Context(), name, opts...)
	require.NoError(u.t, err)
	return lease
}

func (u *user) requireFree(name string) {
	u.t.Helper()
	status, err := u.locker().Inspect(u.t.Context(), name)
	require.NoError(u.t, err)
	require.Equal(u.t, redlock.StateFree, status.State)
}

func (u *user) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.dir, u.env, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	return cmd
}

// A process is a running command and what it has printed.
type process struct {
	*exec.Cmd
	stdout, stderr transcript
	code           int
}

func (u *user) startCommand(cmd *exec.Cmd) *process {
	p := &process{Cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	require.NoError(u.t, cmd.Start())
	return p
}

func (u *user) start(args ...string) *process { return u.startCommand(u.command(binary, args...)) }
func (u *user) run(args ...string) *process   { return u.start(args...).finish() }

// script starts a shell script under the lock "job".
func (u *user) script(script string, flags ...string) *process {
	return u.start(slices.Concat([]string{"run"}, flags, []string{"job", "--", "sh", "-c", script})...)
}

// watched starts the binary with a terminal for its stderr.
func (u *user) watched(cmd *exec.Cmd) *process {
	screen, tty, err := pty.Open()
	require.NoError(u.t, err)
	defer tty.Close()
	p := &process{Cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, tty
	require.NoError(u.t, cmd.Start())
	go func() { _, _ = io.Copy(&p.stderr, screen) }()
	u.t.Cleanup(func() { screen.Close() })
	return p
}

// waiter starts "echo ran" under the lock "job", and returns once it has been refused.
func (u *user) waiter() *process {
	p := u.watched(u.command(binary, "run", "job", "--", "echo", "ran"))
	p.stderr.await(u.t, "waiting")
	return p
}

func (p *process) finish() *process {
	_ = p.Wait()
	p.code = p.ProcessState.ExitCode()
	return p
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) requireExit(t *testing.T, code int) *process {
	t.Helper()
	require.Equal(t, code, p.code, p.output())
	return p
}

// file waits until a script has written a line to the named file, and returns the contents.
func (u *user) file(name string) (contents string) {
	u.t.Helper()
	eventually(u.t, "the file "+name, func() bool {
		data, _ := os.ReadFile(u.path(name))
		contents = string(data)
		return strings.HasSuffix(contents, "\n")
	})
	return strings.TrimSpace(contents)
}

func (u *user) write(name, contents string) {
	require.NoError(u.t, os.WriteFile(u.path(name), []byte(contents), 0o700))
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

// group returns the process group of a script that ran "echo $$ >pid".
func (u *user) group() int {
	u.t.Helper()
	return u.groupIn("pid")
}

// groupIn returns the process group that a file names, and ends it if the test fails.
func (u *user) groupIn(file string) int {
	u.t.Helper()
	id, err := strconv.Atoi(u.file(file))
	require.NoError(u.t, err)
	u.t.Cleanup(func() {
		if u.t.Failed() {
			_ = syscall.Kill(-id, syscall.SIGKILL)
		}
	})
	return id
}

// takeOverAfterACut cuts the links, and takes "job" as a host that still reaches the nodes.
func (u *user) takeOverAfterACut() {
	u.fleet.Inject(faults.Fault{Kind: faults.Partition, Links: u.fleet.Links})
	other, err := redlock.Open(servers.Addrs(u.fleet.Servers))
	require.NoError(u.t, err)
	defer other.Close()
	_, err = other.Acquire(u.t.Context(), "job", redlock.WithMaxWait(patience))
	require.NoError(u.t, err)
}

func requireGone(t *testing.T, group int) {
	t.Helper()
	require.ErrorIs(t, syscall.Kill(-group, 0), syscall.ESRCH, "the process group is still there")
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, 5*time.Millisecond, "waiting for %s", what)
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buf.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buf.String()
}

func (s *transcript) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(s.String(), text) },
		patience, 5*time.Millisecond, "waiting for %q in:\n%s", text, s)
}
