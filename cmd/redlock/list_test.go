//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func (u *user) list(args ...string) (objects []map[string]any) {
	u.t.Helper()
	p := u.run(append([]string{"list", "--json"}, args...)...).requireExit(u.t, 0)
	require.NoError(u.t, json.Unmarshal([]byte(p.stdout.String()), &objects), p.output())
	require.NotNil(u.t, objects, "an array, even if empty")
	return objects
}

func TestListShowsLocksPermitsAndJobs(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	assert.Empty(t, u.run("list").requireExit(t, 0).output())
	assert.Empty(t, u.list())

	u.acquire("job", redlock.WithOwner("web-1"))
	u.acquire("a*[", redlock.WithOwner("web-2"), redlock.WithPermits(1))
	u.run("run", "--once", "1h", "a-report", "--", "true").requireExit(t, 0)
	assert.Regexp(t, `^NAME +STATE +OWNER +TIME LEFT +WAITERS +DONE FOR +PERMITS
a\*\[ +held +web-2 \(permit 0\) +[\d.]+s left +0 +- +1 of 1
a-report +free +- +- +0 +(59m|1h)\S+ +-
job +held +web-1 +[\d.]+s left +0 +- +-
$`, u.run("list").requireExit(t, 0).stdout.String())

	starred := u.list("a*")
	require.Len(t, starred, 1)
	assert.Subset(t, starred[0], map[string]any{"name": "a*[", "state": "held", "waiters": 0.0, "done_left_ms": 0.0})
	assert.Len(t, starred[0]["nodes"], 3)

	u.run("list", "a", "b").requireExit(t, exitUsage)
	u.fleet.Kill(0, 1)
	assert.Empty(t, u.run("list").requireExit(t, exitNoQuorum).stdout.String())
}

func TestANameCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	const name = "a\x1b[2J\nb\tc\u202e\u009b 主机"
	u := newUser(t, 1)
	u.acquire(name)
	u.acquire("b\x9b\xff")
	text := u.run("list").requireExit(t, 0).stdout.String()
	assert.Contains(t, text, `a\x1b[2J\nb\tc\u202e\u009b 主机`)
	assert.Contains(t, text, `b\x9b\xff`)
	assert.Equal(t, 3, strings.Count(text, "\n"))
	assert.Equal(t, name, u.list()[0]["name"])
	assert.NotContains(t, u.run("list", "--json").stdout.String(), "\u009b")
}

// The nodes' own count of commands shows that none of them gets a long one.
func TestListTakesManyNamesInSmallSteps(t *testing.T) {
	t.Parallel()
	const names = 100_000
	u := newUser(t, 1)
	node := u.fleet.Servers[0].Client()
	for from := 0; from < names; from += 1000 {
		var pairs []string
		for i := from; i < from+1000; i++ {
			pairs = append(pairs, fmt.Sprintf("lock:order:%06d", i), "another library's")
		}
		require.NoError(t, node.MSet(t.Context(), pairs).Err())
	}
	lines := strings.Split(strings.TrimSpace(u.run("list").requireExit(t, 0).stdout.String()), "\n")[1:]
	require.Len(t, lines, names)
	for i, line := range lines {
		require.True(t, strings.HasPrefix(line, fmt.Sprintf("order:%06d ", i)), line)
	}

	stats := node.InfoMap(t.Context(), "commandstats").Val()["Commandstats"]
	assert.NotContains(t, stats, "cmdstat_keys")
	for _, command := range []string{"scan", "evalsha"} {
		var calls int
		_, err := fmt.Sscanf(stats["cmdstat_"+command], "calls=%d", &calls)
		require.NoError(t, err, command)
		assert.Greater(t, calls, names/500, command)
	}
}
