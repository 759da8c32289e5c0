//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// python is the one that Debian's packages are installed for.
const python = "/usr/bin/python3"

// need skips the test unless the probe, a command line, succeeds.
func need(t *testing.T, packages string, probe ...string) {
	if exec.Command(probe[0], probe[1:]...).Run() != nil {
		t.Skipf("needs %s: sudo apt-get install %s", probe[0], packages)
	}
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	require.NoError(t, err)
	return path
}

func TestServeFromGoRedis(t *testing.T) {
	s := newUser(t, 1).serve()
	s.connect().take("LOCK busy")
	for _, protocol := range []int{2, 3} {
		client := redis.NewClient(&redis.Options{Network: "unix", Addr: s.socket, Protocol: protocol, ClientName: "shop"})
		defer client.Close()
		conn := client.Conn()
		token, err := conn.Do(t.Context(), "LOCK", "job", "TTL", 20000).Int64()
		require.NoError(t, err)
		assert.Positive(t, token)
		assert.ErrorIs(t, conn.Do(t.Context(), "LOCK", "busy").Err(), redis.Nil)
		assert.Equal(t, "PONG", conn.Ping(t.Context()).Val())
		assert.EqualValues(t, 1, conn.Do(t.Context(), "UNLOCK", "job").Val())
	}
}

// Each program takes "job", is refused "busy", and releases "job". The socket is its last argument.
func TestServeFromOtherStockClients(t *testing.T) {
	const (
		phpredis = `$r = new Redis(); $r->connect($argv[1]); $r->ping();
			echo $r->rawCommand('LOCK', 'job'), "\n", $r->rawCommand('LOCK', 'busy'), "\n", $r->rawCommand('UNLOCK', 'job'), "\n";`
		redisPy = `import redis, sys
r = redis.Redis(unix_socket_path=sys.argv[1], single_connection_client=True, client_name="shop")
r.ping()
for words in ("LOCK", "job"), ("LOCK", "busy"), ("UNLOCK", "job"):
    print(r.execute_command(*words) or "")`
		redisCLI = `printf 'LOCK job\nLOCK busy\nUNLOCK job\n' | redis-cli $0 -s "$1"`
	)
	u := newUser(t, 1)
	s := u.serve()
	s.connect().take("LOCK busy")
	for name, c := range map[string]struct {
		packages    string
		probe, argv []string
	}{
		"phpredis":     {"php-cli php-redis", []string{"php", "--re", "redis"}, []string{"php", "-r", phpredis, "--"}},
		"redis-py":     {"python3-redis", []string{python, "-c", "import redis"}, []string{python, "-c", redisPy}},
		"redis-cli":    {"redis-tools", []string{"redis-cli", "-v"}, []string{"sh", "-c", redisCLI, "--raw"}},
		"redis-cli -3": {"redis-tools", []string{"redis-cli", "-v"}, []string{"sh", "-c", redisCLI, "-3"}},
	} {
		t.Run(name, func(t *testing.T) {
			need(t, c.packages, c.probe...)
			p := u.startCommand(u.command(c.argv[0], append(c.argv[1:], s.socket)...)).finish().requireExit(t, 0)
			assert.Regexp(t, `^[1-9]\d+\n\n1\n$`, p.output())
		})
	}
}

// A driven is a program that has one object of a shipped class, for the lock oddName.
type driven struct {
	*exec.Cmd
	calls   io.Writer
	results *bufio.Scanner
}

const oddName = "订单 \"42\"\r\nUNLOCK x"

func (u *user) drive(argv []string, socket string) driven {
	cmd := u.command(argv[0], slices.Concat(argv[1:], []string{socket, oddName})...)
	cmd.Stderr = u.t.Output()
	calls, err := cmd.StdinPipe()
	require.NoError(u.t, err)
	results, err := cmd.StdoutPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, cmd.Start())
	u.t.Cleanup(func() { _ = cmd.Wait() })
	return driven{cmd, calls, bufio.NewScanner(results)}
}

func (d driven) call(line string) string {
	fmt.Fprintln(d.calls, line)
	d.results.Scan()
	return d.results.Text()
}

func TestTheShippedClients(t *testing.T) {
	t.Parallel()
	for packages, argv := range map[string][]string{
		"php-cli": {"php", "-n", absolute(t, "testdata/drive.php"), absolute(t, "../../clients/php/Redlock.php")},
		"python3": {python, "-B", absolute(t, "testdata/drive.py"), absolute(t, "../../clients/python/redlock_client.py")},
	} {
		t.Run(packages, func(t *testing.T) {
			t.Parallel()
			need(t, packages, argv[0], "--version")
			u := newUser(t, 1)
			s := u.serve()
			a, b := u.drive(argv, s.socket), u.drive(argv, s.socket)

			require.Equal(t, "true", a.call("acquire"))
			assert.Regexp(t, `^[1-9]\d{0,3}$`, a.call("valid_ms"))
			assert.Equal(t, "false", b.call("acquire 50"))
			assert.Equal(t, "0", b.call("valid_ms"))
			assert.Equal(t, "false", b.call("release"))
			assert.Equal(t, "true", a.call("release"))
			token, err := strconv.ParseInt(a.call("token"), 10, 64)
			require.NoError(t, err)
			next := u.acquire(oddName)
			assert.Less(t, token, next.Token())
			assert.Equal(t, "false", a.call("acquire"), "the name arrives as it is")
			require.NoError(t, next.Release(t.Context()))

			// A forced release is a loss.
			require.Equal(t, "true", a.call("acquire 60000"))
			u.run("release", "--force", oddName).requireExit(t, 0)
			eventually(t, "the loss", func() bool { return a.call("valid_ms") == "0" })
			assert.Equal(t, "false", a.call("release"))

			// So is the end of the connection, which a new server does not mend.
			require.Equal(t, "true", a.call("acquire 60000"))
			require.NoError(t, s.Process.Signal(syscall.SIGKILL))
			s.finish()
			assert.Regexp(t, "^CONNECTION cannot reach ", b.call("acquire"))
			u.serveOn(s.socket)
			assert.Equal(t, "0", a.call("valid_ms"))
			assert.Equal(t, "false", a.call("release"))

			require.Equal(t, "true", a.call("acquire_once 3600000 60000"))
			assert.Regexp(t, "^HELD ", b.call("acquire_once 3600000"))
			assert.Equal(t, "true", a.call("done"))
			assert.Equal(t, "false", a.call("release"))
			assert.Equal(t, "false", b.call("acquire_once 3600000"))

			assert.Equal(t, "true", a.call("acquire 60000 2"))
			assert.Equal(t, "true", b.call("acquire 60000 2"))
			assert.Equal(t, "true", b.call("release"))
			u.fleet.Kill(0)
			assert.Regexp(t, "^NOQUORUM ", b.call("acquire"))
		})
	}
}
