//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// A sidecar is a running redlock serve.
type sidecar struct {
	*process
	t      *testing.T
	socket string
}

// socketPath is short, which a path below t.TempDir need not be.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "serve")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "redlock.sock")
}

func (u *user) serve(flags ...string) *sidecar { return u.serveOn(socketPath(u.t), flags...) }

func (u *user) serveOn(socket string, flags ...string) *sidecar {
	s := &sidecar{u.start(append([]string{"serve", "--socket", socket}, flags...)...), u.t, socket}
	u.t.Cleanup(func() { s.finish() })
	awaitListener(u.t, socket)
	require.Equal(u.t, "+PONG", s.connect().ask("PING"))
	return s
}

func awaitListener(t *testing.T, socket string) {
	eventually(t, "a listener on "+socket, func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
}

// A connection shows each one-line reply as it is on the wire.
type connection struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

const null = "$-1"

func (s *sidecar) connect() connection {
	conn, err := net.Dial("unix", s.socket)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(patience)))
	return connection{conn, s.t, bufio.NewReader(conn)}
}

func (c connection) send(line string) {
	_, err := io.WriteString(c, line+"\r\n")
	require.NoError(c.t, err)
}

// reply returns "" once the server has ended the connection.
func (c connection) reply() string {
	line, err := c.replies.ReadString('\n')
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
	return strings.TrimSuffix(line, "\r\n")
}

func (c connection) ask(line string) string {
	c.send(line)
	return c.reply()
}

// positive requires a reply that is a number above 0, such as a token.
func (c connection) positive(reply string) int64 {
	c.t.Helper()
	require.Regexp(c.t, `^:[1-9]\d*$`, reply)
	n, _ := strconv.ParseInt(reply[1:], 10, 64)
	return n
}

func (c connection) take(line string) int64 {
	c.t.Helper()
	return c.positive(c.ask(line))
}

func (u *user) awaitWaiters(name string, waiters int) {
	locker := u.locker()
	eventually(u.t, fmt.Sprint(waiters, " waiters"), func() bool {
		status, err := locker.Inspect(u.t.Context(), name)
		return err == nil && status.Waiters == waiters
	})
}

func TestServeGivesALockToOneConnection(t *testing.T) {
	u := newUser(t, 3)
	s := u.serve()
	a, b := s.connect(), s.connect()

	first := a.take("LOCK job TTL 20000")
	assert.Less(t, a.take("VALID job"), int64(20000))
	assert.Contains(t, a.ask("LOCK job WAIT 3600000"), "already")
	assert.Equal(t, null, b.ask("LOCK job"))
	assert.Equal(t, null, b.ask("lock job wait 50"))
	assert.Equal(t, ":0", b.ask("VALID job"))
	assert.Equal(t, ":0", b.ask("UNLOCK job"))
	u.script("true", "--wait", "0").finish().requireExit(t, exitHeld)

	b.send("LOCK job WAIT 60000")
	assert.Equal(t, ":1", a.ask("UNLOCK job"))
	assert.Greater(t, b.positive(b.reply()), first)
	assert.Equal(t, ":0", a.ask("VALID job"))
	assert.Equal(t, ":0", a.ask("UNLOCK job"))
}

func TestServeRenewsUntilTheConnectionEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	s := u.serve()
	c := s.connect()
	c.take("LOCK job TTL 3000")
	u.script("true", "--wait", "3500ms").finish().requireExit(t, exitHeld)
	assert.Equal(t, ":1", c.ask("UNLOCK job"))

	for name, end := range map[string]func(connection){
		"close": func(c connection) { require.NoError(t, c.Close()) },
		"RESET": func(c connection) { assert.Equal(t, "+RESET", c.ask("RESET")) },
		"QUIT":  func(c connection) { assert.Equal(t, "+OK", c.ask("QUIT")) },
	} {
		c := s.connect()
		c.take("LOCK " + name + " TTL 3600000")
		c.take("ONCE job:" + name + " 3600000 TTL 3600000")
		end(c)
		u.acquire(name)
		s.connect().take("ONCE job:" + name + " 3600000 WAIT 60000") // it was not recorded
	}
}

func TestServeEndsTheWaitOfAClientThatHasGone(t *testing.T) {
	u := newUser(t, 3)
	u.acquire("job")
	c := u.serve().connect()
	c.take("LOCK other TTL 3600000")
	c.send("LOCK job WAIT 3600000\r\nPING")
	u.awaitWaiters("job", 1)
	require.NoError(t, c.Close())
	u.acquire("other")
	u.awaitWaiters("job", 0)
}

func TestServeTellsOfALoss(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	c := u.serve().connect()
	first := c.take("LOCK again TTL 3000")
	c.take("LOCK job TTL 3000")
	c.take("ONCE report 3600000 TTL 3000")
	for _, name := range []string{"again", "job", "report"} {
		u.run("release", "--force", name).requireExit(t, 0)
	}
	eventually(t, "the losses", func() bool {
		return c.ask("VALID again")+c.ask("VALID job")+c.ask("VALID report") == ":0:0:0"
	})
	assert.Equal(t, ":0", c.ask("UNLOCK job"))
	assert.Equal(t, ":0", c.ask("DONE report"))
	assert.Greater(t, c.take("LOCK again WAIT 60000"), first)
}

func TestServeSharesPermits(t *testing.T) {
	s := newUser(t, 3).serve()
	a, b, c := s.connect(), s.connect(), s.connect()
	a.take("LOCK job PERMITS 2")
	b.take("LOCK job PERMITS 2 WAIT 60000")
	assert.Equal(t, null, c.ask("LOCK job PERMITS 2"))
	assert.Equal(t, ":1", a.ask("UNLOCK job"))
	c.take("LOCK job PERMITS 2 WAIT 60000")
}

func TestServeRunsAJobOnce(t *testing.T) {
	u := newUser(t, 3)
	s := u.serve()
	a, b := s.connect(), s.connect()
	a.take("ONCE job 3600000")
	assert.Equal(t, null, b.ask("ONCE job 3600000"))
	assert.Equal(t, ":0", b.ask("DONE job"))
	assert.Equal(t, ":1", a.ask("UNLOCK job"), "the job has failed")

	b.take("ONCE job 3600000 WAIT 60000")
	a.send("ONCE job 3600000 WAIT 60000")
	assert.Equal(t, ":1", b.ask("DONE job"))
	assert.Equal(t, ":0", a.reply())
	assert.Empty(t, u.script("echo ran", "--once", "1h").finish().requireExit(t, 0).output())
}

func TestServeWithoutAQuorum(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	c := u.serve().connect()
	c.take("LOCK held TTL 3600000")
	c.take("ONCE report 3600000 TTL 3600000")
	u.fleet.Kill(0, 1)
	assert.Regexp(t, "^-NOQUORUM .*"+u.fleet.Addrs[0], c.ask("LOCK job"))
	assert.Regexp(t, "^-NOQUORUM ", c.ask("ONCE job 1000"))
	assert.Equal(t, ":1", c.ask("UNLOCK held"), "the work was done under the lock")
	assert.Regexp(t, "^-NOTRECORDED ", c.ask("DONE report"))
}

func TestServeAnswersBadCommandsWithErrors(t *testing.T) {
	c := newUser(t, 1).serve().connect()
	c.take("LOCK held")
	for line, says := range map[string]string{
		"GET job":                           "unknown command",
		"LOCK":                              "use LOCK name",
		"UNLOCK a b":                        "use UNLOCK name",
		"LOCK job TTL":                      "needs a number",
		"LOCK job TTL 1.5":                  "whole number",
		"LOCK job TTL 1":                    "1ms",
		"LOCK job WAIT -1":                  "whole number",
		"LOCK job WAIT 9223372036854775807": "whole number",
		"LOCK job TTL 5000 ttl 6000":        "twice",
		"LOCK job PX 5000":                  "TTL, WAIT, PERMITS",
		"LOCK job PERMITS 0":                "1 to 1024",
		"LOCK __redlock__x":                 "__redlock__",
		"LOCK " + strings.Repeat("x", 2000): "1024",
		"ONCE job soon":                     "keep_ms",
		"ONCE job 0":                        "keep",
		"ONCE job 1000 PERMITS 2":           "unknown option",
		"DONE held":                         "UNLOCK",
		"SELECT 1":                          "database 0",
		"HELLO 3 AUTH user password":        "no password",
	} {
		assert.Regexp(t, "^-ERR .*"+says, c.ask(line))
	}
	assert.Equal(t, ":1", c.ask("UNLOCK held"))
}

func TestServeKeepsTheLocksOfAClientThatBreaksTheProtocol(t *testing.T) {
	u := newUser(t, 1)
	s := u.serve()
	broken, other := s.connect(), s.connect()
	broken.take("LOCK job TTL 3600000")
	assert.Regexp(t, "^-ERR protocol error.*4096 bytes", broken.ask("*1\r\n$1000000000"))
	assert.Empty(t, broken.reply())
	assert.Equal(t, null, other.ask("LOCK job WAIT 100"), "its holder may still be at work")
	require.NoError(t, broken.Close())
	other.take("LOCK job WAIT 60000")
}

func TestServeBoundsTheLocksOfAConnection(t *testing.T) {
	t.Parallel()
	s := newUser(t, 1).serve()
	c := s.connect()
	for i := range 256 {
		c.take(fmt.Sprint("LOCK job:", i))
	}
	assert.Contains(t, c.ask("LOCK more"), "at most 256")
	s.connect().take("LOCK more")
}

func TestServeKeepsHeldLocksAfterTERM(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	s := u.serve()
	holder, waiter, idle := s.connect(), s.connect(), s.connect()
	holder.take("LOCK job TTL 3000")
	u.acquire("busy")
	waiter.send("LOCK busy WAIT 3600000")
	u.awaitWaiters("busy", 1)

	require.NoError(t, s.Process.Signal(syscall.SIGTERM))
	assert.Regexp(t, "^-STOPPING ", waiter.reply())
	assert.Empty(t, idle.reply())
	assert.Regexp(t, "^-STOPPING ", holder.ask("LOCK other"))
	require.NoError(t, s.Process.Signal(syscall.SIGTERM))

	// A successor can have the socket meanwhile.
	eventually(t, "the socket's removal", func() bool {
		_, err := os.Stat(s.socket)
		return err != nil
	})
	next := u.serveOn(s.socket)
	assert.Equal(t, null, next.connect().ask("LOCK job WAIT 3500"))
	assert.Equal(t, ":1", holder.ask("UNLOCK job"))
	assert.Empty(t, s.finish().requireExit(t, 0).output())
	next.connect().take("LOCK job WAIT 60000")
}

func TestServeLeavesLocksToExpireWhenItCannotWait(t *testing.T) {
	u := newUser(t, 1)
	socket := socketPath(t)
	for name, sig := range map[string]syscall.Signal{"INT": syscall.SIGINT, "KILL": syscall.SIGKILL} {
		s := u.serveOn(socket)
		holder, idle := s.connect(), s.connect()
		holder.take("LOCK " + name + " TTL 3600000")
		require.Equal(t, "+PONG", idle.ask("PING"))
		require.NoError(t, s.Process.Signal(syscall.SIGINT))
		require.Empty(t, idle.reply())
		require.NoError(t, s.Process.Signal(sig))
		require.Empty(t, holder.reply())
		s.finish()
		_, err := u.locker().TryAcquire(t.Context(), name)
		assert.ErrorIs(t, err, redlock.ErrHeld, name)
	}
}

func TestServesSocket(t *testing.T) {
	u := newUser(t, 1)
	permissions := func(s *sidecar) fs.FileMode {
		info, err := os.Stat(s.socket)
		require.NoError(t, err)
		return info.Mode().Perm()
	}
	s := u.serve()
	assert.Equal(t, fs.FileMode(0o600), permissions(s))

	u.write("notes", "mine\n")
	for line, says := range map[string]string{
		"serve":                                      "--socket",
		"serve --socket " + s.socket:                 "another process",
		"serve --socket notes":                       "no socket",
		"serve --socket missing/s":                   "no such file",
		"serve --socket @redlock":                    "abstract",
		"serve --socket " + strings.Repeat("x", 200): "200 bytes",
		"serve --socket s --mode rw":                 "octal",
		"serve --socket s --mode 4755":               "octal",
	} {
		assert.Contains(t, u.run(strings.Fields(line)...).requireExit(t, exitUsage).stderr.String(), says)
	}
	assert.Equal(t, "mine", u.file("notes"))

	// A killed server leaves its socket behind.
	require.NoError(t, s.Process.Kill())
	s.finish()
	assert.Equal(t, fs.FileMode(0o660), permissions(u.serveOn(s.socket, "--mode", "660")))
}
