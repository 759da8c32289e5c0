//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestAJobNeverWaitsForItsOwnRun(t *testing.T) {
	u := newUser(t, 3)
	for name, c := range map[string]struct {
		outer []string
		inner string
	}{
		"run":                 {nil, "redlock run job -- echo ran"},
		"once":                {[]string{"--owner", "a b&c"}, "redlock run --once 1h job -- echo ran"},
		"hold":                {nil, "yes | redlock hold job"},
		"with another inside": {nil, "redlock run other -- redlock run job -- echo ran"},
		"the last permit":     {[]string{"--permits", "1"}, "redlock run --permits 1 job -- echo ran"},
		"all after one":       {[]string{"--permits", "1"}, "redlock run --permits 1 --all job -- echo ran"},
		"one after all":       {[]string{"--permits", "1", "--all"}, "redlock run --permits 1 job -- echo ran"},
	} {
		t.Run(name, func(t *testing.T) {
			p := u.with(t).script(c.inner, c.outer...).finish().requireExit(t, exitHeld)
			assert.Contains(t, p.stderr.String(), "would wait for itself")
			assert.Empty(t, p.stdout.String())
		})
	}
}

func TestAJobMayTakeAFreePermit(t *testing.T) {
	u := newUser(t, 1)
	u.script("redlock run --permits 2 job -- true", "--permits", "2").finish().requireExit(t, 0)
}

func TestAJobWaitsForTheSameNameElsewhere(t *testing.T) {
	u := newUser(t, 1).init("--prefix", "other:")
	holder, err := u.locker(redlock.WithPrefix("other:")).Acquire(t.Context(), "job")
	require.NoError(t, err)
	p := u.watched(u.command(binary, "run", "job", "--", binary, "run", "--prefix", "other:", "job", "--", "true"))
	p.stderr.await(t, "waiting")
	require.NoError(t, holder.Release(t.Context()))
	p.finish().requireExit(t, 0)
}

func TestADaemonWaitsOnceItsRunHasEnded(t *testing.T) {
	u := newUser(t, 1)
	inherited := u.script("env | grep ^REDLOCK_ENCLOSING=", "--owner", "web").finish().requireExit(t, 0).stdout.String()
	holder := u.acquire("job", redlock.WithOwner("web"))
	p := u.with(t, inherited).waiter()
	require.NoError(t, holder.Release(t.Context()))
	p.finish().requireExit(t, 0)
}
