//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// runsOnce reports whether the job ran.
func (u *user) runsOnce(name string) bool {
	u.t.Helper()
	return u.run("run", "--once", "1h", "--ttl", "3s", name, "--", "echo", "ran").requireExit(u.t, 0).stdout.String() == "ran\n"
}

func TestStatusShowsWaitersAndADoneJobThatForgetReopens(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	holder, waiter := u.acquire("job"), u.waiter()
	eventually(t, "the waiter's place", func() bool { return u.run("status", "--json", "job").object(t)["waiters"] == 1.0 })
	assert.Contains(t, u.run("status", "job").stdout.String(), " left, 1 waiting\n")
	require.NoError(t, holder.Release(t.Context()))
	waiter.finish().requireExit(t, 0)

	require.True(t, u.runsOnce("job"))
	assert.Regexp(t, `^job: free; the job is done, and its record lasts (59m|1h)`, u.run("status", "job").stdout.String())
	assert.InDelta(t, 3600_000, u.run("status", "--json", "job").object(t)["done_left_ms"], float64(patience.Milliseconds()))
	require.False(t, u.runsOnce("job"))
	assert.Empty(t, u.run("forget", "job").requireExit(t, 0).output())
	require.True(t, u.runsOnce("job"))

	u.fleet.Kill(2)
	assert.Contains(t, u.run("forget", "job").requireExit(t, exitNoQuorum).stderr.String(), u.fleet.Addrs[2])
	assert.Contains(t, u.run("repair").requireExit(t, exitNoQuorum).stderr.String(), u.fleet.Addrs[2])
}

// The commands and the user's rights are read from the page, so that the page is what is tested.
func TestTheDocumentedRollingRestartKeepsEveryRecord(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	procedure := regexp.MustCompile(`(?s)## Rolling restarts\n.*?(1\. .*?)\n\n`).FindStringSubmatch(string(page))
	acl := regexp.MustCompile(`ACL SETUSER (locks .*)`).FindStringSubmatch(string(page))
	require.True(t, procedure != nil && acl != nil, "the page has changed")

	u := newUserOfBlankNodes(t, 3, testfleet.WithArgs(append([]string{"--user"}, strings.Fields(acl[1])...)...))
	u = u.with(t, "REDLOCK_REJOIN_DELAY=1s", "REDLOCK_NODES=redis://locks:PASSWORD@"+strings.Join(u.fleet.Addrs, ",redis://locks:PASSWORD@")).init()
	jobs := []string{"report", "with * and [", "sync"}
	for _, job := range jobs {
		require.True(t, u.runsOnce(job))
	}
	for i := range u.fleet.Servers {
		u.fleet.Restart(servers.Empty, i)
		var printed string
		for _, step := range regexp.MustCompile("`redlock ([^`]+)`").FindAllStringSubmatch(procedure[1], -1) {
			printed += u.run(strings.Fields(step[1])...).requireExit(t, 0).stdout.String()
		}
		assert.Contains(t, printed, fmt.Sprintln("records copied:", len(jobs)))
	}
	assert.Len(t, u.list(), len(jobs))
	for _, job := range jobs {
		assert.False(t, u.runsOnce(job), "%q ran again", job)
	}
}
