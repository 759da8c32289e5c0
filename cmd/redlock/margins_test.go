//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each of these settings makes a vote's validity much shorter than the TTL.
var shortValidities = map[string]struct{ env, ttl string }{
	"a large drift factor":         {"REDLOCK_DRIFT_FACTOR=0.4", "5s"},
	"the largest drift factor":     {"REDLOCK_DRIFT_FACTOR=0.5", "6s"},
	"a TTL above the rejoin delay": {"REDLOCK_REJOIN_DELAY=4s", "10m"},
}

func TestAShortValidityEndsNoHealthyWork(t *testing.T) {
	t.Parallel()
	for name, c := range shortValidities {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUserOfBlankNodes(t, 3).with(t, c.env).init()
			holder, stdin, _ := u.hold("--ttl", c.ttl)
			job := u.run("run", "--ttl", c.ttl, "other", "--", "sleep", "4.5")
			assert.Empty(t, job.requireExit(t, 0).output())
			require.NoError(t, stdin.Close())
			assert.Regexp(t, `^\d+\n$`, holder.finish().requireExit(t, 0).output())
		})
	}
}
