package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

// A session is a program on a pseudo-terminal, and somebody typing at it.
type session struct {
	*user
	keys   *os.File
	screen transcript
}

func (u *user) onTerminal(cmd *exec.Cmd) *session {
	keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 500})
	require.NoError(u.t, err)
	s := &session{user: u, keys: keys}
	go func() { _, _ = io.Copy(&s.screen, keys) }()
	u.t.Cleanup(func() {
		keys.Close()
		_ = cmd.Wait()
	})
	return s
}

func (u *user) interactiveShell() *session {
	return u.onTerminal(u.command("bash", "--norc", "--noprofile", "--noediting", "+o", "history", "-i"))
}

func (s *session) send(keys string) {
	_, err := s.keys.WriteString(keys)
	require.NoError(s.t, err)
}

func (s *session) await(text string) {
	s.t.Helper()
	s.screen.await(s.t, text)
}

// stat returns a process's state and its terminal's foreground group, or "" if it is gone.
func stat(pid int) (state string, foreground int) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", 0
	}
	_, rest, _ := strings.Cut(string(data), ") ")
	fields := strings.Fields(rest)
	foreground, _ = strconv.Atoi(fields[5])
	return fields[0], foreground
}

func stateOf(pid int) string {
	state, _ := stat(pid)
	return state
}

func holdsTerminal(group int) bool {
	_, foreground := stat(group)
	return foreground == group
}

// reader is a command that needs the terminal. What it prints differs from its own echo.
const reader = `sh -c 'echo $$ >pid; read -r a </dev/tty; echo "child:$a"'`

func TestTheTerminalIsLentAndTakenBack(t *testing.T) {
	for name, c := range map[string]struct {
		line    string
		atStart bool
	}{
		"directly":          {"redlock run job -- " + reader, true},
		"on first use":      {"redlock run job -- " + reader + " </dev/null", false},
		"within a pipeline": {"redlock run job -- " + reader + " | cat", false},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 1)
			// A script has no job control, so it can read again only if the terminal is given back.
			s := u.onTerminal(u.command("sh", "-c", c.line+`; read -r b; echo "script:$b"`))
			if group := u.group(); c.atStart {
				assert.True(t, holdsTerminal(group))
			}
			s.send("one\ntwo\n")
			s.await("child:one")
			s.await("script:two")
		})
	}
}

func TestTheTerminalComesBackFromACommandThatFails(t *testing.T) {
	u := newUser(t, 1)
	require.NoError(t, os.WriteFile(u.path("garbage"), []byte{0}, 0o700))
	s := u.onTerminal(u.command("sh", "-c", `stty -g >before; redlock run job -- ./garbage
		redlock run job -- sh -c 'stty raw -echo; kill -KILL $$'; stty -g >after`))
	s.await("exec format error")
	assert.Equal(t, u.file("before"), u.file("after"), "the terminal's modes")
}

func TestCtrlC(t *testing.T) {
	s := newUser(t, 1).interactiveShell()
	s.send("redlock run job -- " + reader + "\n")
	group := s.group()
	s.send(ctrlC)
	eventually(t, "the command's end", func() bool { return stateOf(group) == "" })
	s.send("echo code:$?\n")
	s.await("code:130")
	requireGone(t, group)
	s.requireFree("job")
}

func TestCtrlZAndForeground(t *testing.T) {
	for name, line := range map[string]string{
		"directly":      "redlock run --ttl 1h job -- " + reader,
		"in a script":   "sh script",
		"in a pipeline": `redlock run --ttl 1h job -- sh -c 'echo $$ >pid; read -r a <fifo; read -r a; echo "child:$a"' | cat`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newUser(t, 1).interactiveShell()
			require.NoError(t, os.WriteFile(s.path("script"), []byte("redlock run --ttl 1h job -- "+reader+"; true"), 0o600))
			require.NoError(t, syscall.Mkfifo(s.path("fifo"), 0o600))
			fifo, err := os.OpenFile(s.path("fifo"), os.O_RDWR, 0)
			require.NoError(t, err)
			defer fifo.Close()

			s.send(line + "\n")
			group := s.group()
			s.send(ctrlZ)
			s.await("Stopped")
			assert.Equal(t, "T", stateOf(group))

			s.send("fg; echo code:$?\n")
			eventually(t, "the command to go on", func() bool { return stateOf(group) != "T" })
			_, err = fifo.WriteString("\n")
			require.NoError(t, err)
			s.send("hello\n")
			s.await("child:hello")
			s.await("code:0")
			s.requireFree("job")
		})
	}
}

func TestACommandStoppedPastItsLeaseNeverRunsAgain(t *testing.T) {
	t.Parallel()
	s := newUser(t, 1).interactiveShell()
	s.send(`redlock run --ttl 3s job -- sh -c 'trap "" TSTP; sleep 300 & echo $! >deaf; trap - TSTP; ` +
		`trap "echo >ran" TERM CONT; echo $$ >pid; wait'` + "\n")
	group := s.group()
	s.send(ctrlZ)
	s.await("Stopped")

	s.acquire("job")
	deaf, err := strconv.Atoi(s.file("deaf"))
	require.NoError(t, err)
	assertDead(t, []int{deaf}) // a grandchild that ignores Ctrl-Z

	s.send("fg; echo code:$?\n")
	s.await("code:76")
	requireGone(t, group)
	assert.NoFileExists(t, s.path("ran"))
}

func TestABackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	s := newUser(t, 1).interactiveShell()
	s.send("set -b; redlock run --ttl 1h job -- " + reader + " &\n")
	group := s.group()
	s.await("Stopped")
	assert.False(t, holdsTerminal(group))

	s.send("fg; echo code:$?\n")
	eventually(t, "the terminal", func() bool { return holdsTerminal(group) })
	s.send("hello\n")
	s.await("child:hello")
	s.await("code:0")
}

func TestCtrlZWithoutAShellStopsNothing(t *testing.T) {
	u := newUser(t, 1)
	s := u.onTerminal(u.command("sh", "-c", "exec redlock run job -- "+reader))
	u.group()
	s.send(ctrlZ)
	s.await("^Z")
	s.send("hello\n")
	s.await("child:hello")
}

func TestTheCommandDiesWithAKilledWrapper(t *testing.T) {
	u := newUser(t, 1)
	p := u.script("echo $$ >pid; exec sleep 300")
	child := u.group()
	require.NoError(t, p.Process.Kill())
	p.finish()
	eventually(t, "the child's death", func() bool { return stateOf(child) == "" || stateOf(child) == "Z" })
}

func TestHoldAtATerminal(t *testing.T) {
	s := newUser(t, 1).interactiveShell()
	s.send("redlock hold job & wait $!; echo background:$?\n")
	s.await("background:64")

	s.send("redlock hold job >token\n")
	s.file("token")
	s.send(ctrlC)
	eventually(t, "lost", func() bool { return strings.HasSuffix(s.file("token"), "lost") })
}

func TestCtrlZStopsOtherGroupsToo(t *testing.T) {
	s := newUser(t, 1).interactiveShell()
	s.write("step", "echo $PPID >step.pid; until [ -e go ]; do sleep 0.02; done")
	s.send("redlock run --ttl 1h job -- sh -c 'timeout 60 sh step; true'\n")
	step := s.groupIn("step.pid")
	s.send(ctrlZ)
	s.await("Stopped")
	eventually(t, "the step to stop", func() bool { return stateOf(step) == "T" })
	s.write("go", "")
	s.send("fg; echo code:$?\n")
	s.await("code:0")
}
