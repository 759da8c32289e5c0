package lock

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// intercept returns Lua that goes before a script, and has answer(name, ...) stand in for the server
// whenever it returns something. No setting of Redis makes it behave as hosted servers do.
func intercept(answer string) string {
	return `local redis = (function(real)
  local function answer(name, ...) ` + answer + ` end
  local function try(name, ...) return answer(name:lower(), ...) or real.pcall(name, ...) end
  local function call(...)
    local reply = try(...)
    if type(reply) == 'table' and reply.err then error(reply) end
    return reply
  end
  return setmetatable({call = call, pcall = try}, {__index = real})
end)(redis)
`
}

func denyInScripts(command string) string {
	return intercept(`if name == '` + command + `' then return {err = 'ERR This Redis command is not allowed from script'} end`)
}

// hostedFleet is one node behind a proxy that puts preamble before every script.
func hostedFleet(t *testing.T, preamble string) *fleet {
	f := newFleet(t, 1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	f.Addrs[0] = listener.Addr().String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go rewriteScripts(client, f.Servers[0].Addr(), preamble)
		}
	}()
	return f
}

func rewriteScripts(client net.Conn, addr, preamble string) {
	defer client.Close()
	node, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer node.Close()
	go func() { _, _ = io.Copy(client, node) }()

	for commands := bufio.NewReader(client); ; {
		args, err := readCommand(commands)
		if err != nil {
			return
		}
		if name := strings.ToLower(args[0]); name == "eval" || name == "eval_ro" {
			at := len(shebang.FindString(args[1]))
			args[1] = args[1][:at] + preamble + args[1][at:]
		}
		out := fmt.Appendf(nil, "*%d\r\n", len(args))
		for _, arg := range args {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
		}
		if _, err := node.Write(out); err != nil {
			return
		}
	}
}

var shebang = regexp.MustCompile(`^#!.*\n`)

func readCommand(r *bufio.Reader) ([]string, error) {
	var n int
	if _, err := fmt.Fscanf(r, "*%d\n", &n); err != nil {
		return nil, err
	}
	args := make([]string, n)
	for i := range args {
		if _, err := fmt.Fscanf(r, "$%d\n", &n); err != nil {
			return nil, err
		}
		arg := make([]byte, n+len("\r\n"))
		if _, err := io.ReadFull(r, arg); err != nil {
			return nil, err
		}
		args[i] = string(arg[:n])
	}
	return args, nil
}

func TestInfoDeniedInScriptsOnly(t *testing.T) {
	t.Parallel()
	f := hostedFleet(t, denyInScripts("info"))
	l := f.locker()
	_ = requireWaitEndsEarly(t, l, "scripts may not call INFO.*WithoutQuarantine")
	health := l.check()
	assert.True(t, finding(t, health, f.Addrs[0], "scripts may not call INFO").Unsafe)
	assert.Zero(t, health.Voting)

	f.locker(plainRedlock).take("job")
}

// withInfo changes a field in what INFO tells scripts.
func withInfo(field, value string) string {
	return intercept(`if name == 'info' then return (string.gsub(real.call(name, ...), '` + field + `:[^\r]*', '` + field + `:` + value + `')) end`)
}

func TestRedisBefore7IsRefusedByName(t *testing.T) {
	t.Parallel()
	f := hostedFleet(t, withInfo("redis_version", "6.2.16"))
	l := f.locker()
	_ = requireWaitEndsEarly(t, l, "Redis 6.2.16.*7.0 or later")
	finding(t, l.check(), f.Addrs[0], "Redis 6.2.16 -> .*7.0 or later")
}

func TestAServiceThatCannotRunTheLockIsNamed(t *testing.T) {
	t.Parallel()
	// The refusal is Dragonfly's.
	declaredKeysOnly := intercept(`
	  if name == 'info' or name == 'time' then return end
	  for _, key in ipairs(KEYS) do if key == ... then return end end
	  return {err = 'ERR script tried accessing undeclared key'}`)
	for want, preamble := range map[string]string{"may not call TIME": denyInScripts("time"), "allow-undeclared-keys": declaredKeysOnly} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := hostedFleet(t, preamble)
			l := f.locker(redlock.WithoutQuarantine())
			health := l.check()
			assert.NotContains(t, finding(t, health, f.Addrs[0], want).Remedy, "password")
			assert.Zero(t, health.Voting)
			_ = requireWaitEndsEarly(t, l, want)
		})
	}
}
