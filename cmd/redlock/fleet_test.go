//go:build unix

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestSplitNodes(t *testing.T) {
	for list, want := range map[string][]string{
		"a,b:6380,c,":                      {"a", "b:6380", "c"},
		" a, b\tc\r\nd\n":                  {"a", "b", "c", "d"},
		"::1 [::1]:6380,[fe80::1]":         {"::1", "[::1]:6380", "[fe80::1]"},
		"rediss://u:p%2C@a/2?protocol=2,b": {"rediss://u:p%2C@a/2?protocol=2", "b"},
		"unix:///run/redis@1.sock":         {"unix:///run/redis@1.sock"},
	} {
		got, err := splitNodes(list)
		require.NoError(t, err, list)
		assert.Equal(t, want, got)
	}
	for _, list := range []string{"redis://:12,34@a", "redis://:12 34@a", "redis://:12#34@a", "redis://u:12/34@a", "u:1234@a", "a,password=1234",
		"redis://a;password=1234", "redis-cli -h a -a 1234"} {
		_, err := splitNodes(list)
		require.ErrorContains(t, err, "percent-encoded", list)
		assert.NotRegexp(t, "12|34", err.Error())
	}
}

func TestNodeListsReachEveryNode(t *testing.T) {
	u := newUser(t, 3)
	a := u.fleet.Addrs
	typed := u.with(t, fmt.Sprintf("REDLOCK_NODES= %s,\n redis://%s/0 %s,\n", a[0], a[1], a[2]))
	assert.Contains(t, typed.run("doctor").requireExit(t, 0).stdout.String(), "3 of 3")
	assert.Contains(t, u.run("doctor", "--nodes", a[0], "--nodes", a[1]).stdout.String(), " of 2 nodes", "the flag replaces the variable")
	u.run("doctor", "--nodes", a[0]+","+a[0]).requireExit(t, exitUsage)
}

func TestACLUserAndDatabase(t *testing.T) {
	u := newUserOfBlankNodes(t, 1, testfleet.WithConfig(servers.Config{Password: "admin"}))
	admin := u.fleet.Servers[0].Client()
	require.NoError(t, admin.Do(t.Context(), "ACL", "SETUSER", "cron", "on", ">se,cr@et", "~lock:*", "+@all", "-@dangerous").Err())
	cron := u.with(t, "REDLOCK_NODES=redis://cron:se%2Ccr%40et@"+u.fleet.Addrs[0]+"/3")

	// Waiting cannot cure this one, nor those below, so the unlimited wait ends at once.
	assert.Contains(t, cron.script("true").finish().requireExit(t, exitNoQuorum).stderr.String(), "grant +info, or use --no-quarantine, ")
	assert.Contains(t, cron.run("doctor").stdout.String(), "INFO")

	require.NoError(t, admin.Do(t.Context(), "ACL", "SETUSER", "cron", "+info").Err())
	p := cron.init().run("run", "job", "--", binary, "status", "job").requireExit(t, 0)
	assert.Contains(t, p.stdout.String(), "held by")
	assert.Contains(t, admin.Info(t.Context(), "keyspace").Val(), "db3:")

	assert.Contains(t, u.script("true").finish().requireExit(t, exitNoQuorum).stderr.String(), "NOAUTH")
	require.NoError(t, admin.Do(t.Context(), "ACL", "SETUSER", "cron", "-@scripting").Err())
	assert.Contains(t, cron.script("true").finish().requireExit(t, exitNoQuorum).stderr.String(), "NOPERM")
}

func TestNoOutputShowsAPassword(t *testing.T) {
	const secret = "hunter2"
	u := newUserOfBlankNodes(t, 1, testfleet.WithConfig(servers.Config{Password: "another"}))
	addr := u.fleet.Addrs[0]
	url := "redis://app:" + secret + "@" + addr
	u = u.with(t, "REDLOCK_NODES="+url)
	for _, line := range []string{
		"--help", "run --help", "help status", "run", "run job -- true", "run --once 1h job -- true",
		"status job", "status --json job", "release --force job", "doctor", "doctor --json",
		"URL", "help URL", "doctor URL", "status URL", "status --json URL", "status job URL", "run URL -- true", "run job -- URL",
		"doctor -nodes=URL", "doctor --node=URL", "doctor -a" + secret, "doctor --password=" + secret,
		"run --ttl URL job -- true", "doctor --json=URL", "doctor app:" + secret + "@" + addr,
		"doctor --nodes URL,URL", "doctor --nodes URL/db", "doctor --nodes URLx", "doctor --nodes URL?bad=1", "doctor --nodes xURL",
		"doctor --nodes redis://:%zz" + secret + "@" + addr, "doctor --nodes redis://" + secret + "@" + addr,
		"doctor --nodes redis:/:" + secret + "@" + addr, "doctor --nodes redis://" + addr + "?password=" + secret,
	} {
		p := u.run(strings.Fields(strings.ReplaceAll(line, "URL", url))...)
		assert.NotEmpty(t, p.output(), line)
		assert.NotContains(t, p.output(), secret, line)
	}
}

func TestAConnectionStringIsRefusedUnseen(t *testing.T) {
	u := newUser(t, 1)
	addr := u.fleet.Addrs[0]
	for _, text := range []string{
		addr + ",password=hunter2=,ssl=True,abortConnect=False",
		addr + ",ssl=True,Password=x,hunter2",
		addr + ";password=hunter2",
		"redis://" + addr + ",password=hunter2=",
		"redis://" + addr + ";password=hunter2",
		"redis://" + addr + "/0;password=hunter2",
		addr + ", password=x hunter2",
	} {
		for _, p := range []*process{u.run("doctor", "--nodes", text), u.with(t, "REDLOCK_NODES="+text).script("true").finish()} {
			assert.Contains(t, p.requireExit(t, exitUsage).output(), "key=value", text)
			assert.NotContains(t, p.output(), "hunter2", text)
		}
		// An unquoted list with a space in it ends up among the arguments.
		for _, args := range [][]string{{"doctor", text}, {"status", text}, {"status", "--json", text}, {"run", "job", "--", text}} {
			assert.NotContains(t, u.run(args...).output(), "hunter2", args)
		}
	}
	assert.Equal(t, "reset-password=7", u.run("status", "--json", "reset-password=7").object(t)["name"])
}
