//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInitLetsNewServersVoteAtOnce(t *testing.T) {
	u := newUserOfBlankNodes(t, 3)
	assert.Empty(t, u.run("init").requireExit(t, 0).output())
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
