//go:build unix

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestInitLetsNewServersVoteAtOnce(t *testing.T) {
	t.Parallel()
	u := newUserOfBlankNodes(t, 3)
	start := time.Now()
	waiter := u.script("echo ran")
	waiter.stderr.await(t, "\n")
	assert.Regexp(t, `^redlock: waiting: .*quarantined for another [\d.]+s.* new servers, .redlock init. skips that wait`, waiter.stderr.String())

	assert.Empty(t, u.run("init").requireExit(t, 0).output())
	assert.Equal(t, "ran\n", waiter.finish().requireExit(t, 0).stdout.String())
	assert.Less(t, time.Since(start), 30*time.Second, "the rejoin delay")
	u.script("redlock init && redlock status job | grep -q 'job: held'", "--wait", "0").finish().requireExit(t, 0)
}

func TestInitNeedsEveryNode(t *testing.T) {
	t.Parallel()
	u := newUserOfBlankNodes(t, 3)
	u.fleet.Kill(2)
	p := u.run("init").requireExit(t, exitNoQuorum)
	assert.Contains(t, p.stderr.String(), "all 3 nodes")
	assert.Contains(t, p.stderr.String(), u.fleet.Addrs[2])
}
