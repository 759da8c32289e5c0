//go:build unix

package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// object decodes stdout without the program's own types, so that a renamed field fails the test.
func (p *process) object(t *testing.T) (object map[string]any) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(p.stdout.String()), &object), p.output())
	return object
}

func TestStatusHasFourAnswers(t *testing.T) {
	t.Parallel()
	u := newUserOfBlankNodes(t, 3)
	assert.Contains(t, u.run("status", "job").requireExit(t, exitNoQuorum).stdout.String(), "quarantined")
	assert.Zero(t, u.fleet.Servers[0].Client().DBSize(t.Context()).Val(), "status writes nothing")

	assert.Contains(t, u.init().run("status", "job").requireExit(t, 0).stdout.String(), "job: free\n")

	u.acquire("job", redlock.WithOwner("web-1"))
	assert.Regexp(t, `^job: held by web-1, [\d.]+s left\n`, u.run("status", "job").requireExit(t, 0).stdout.String())
	held := u.run("status", "--json", "job").requireExit(t, 0).object(t)
	assert.Subset(t, held, map[string]any{"name": "job", "state": "held", "owner": "web-1"})
	assert.Positive(t, held["time_left_ms"])
	assert.Len(t, held["nodes"], 3)

	require.NoError(t, u.fleet.Servers[0].Client().Set(t.Context(), "lock:remnant", "x", 0).Err())
	partial := u.run("status", "remnant").requireExit(t, 0).stdout.String()
	assert.Contains(t, partial, "remnant: partial\n")
	assert.Contains(t, partial, "no expiry")

	u.fleet.Kill(0, 1)
	unknown := u.run("status", "job").requireExit(t, exitNoQuorum).stdout.String()
	assert.Contains(t, unknown, "job: unknown\n")
	assert.Contains(t, unknown, "refused")
	u.run("release", "--force", "job").requireExit(t, exitNoQuorum)
}

func TestAFrozenNodeHoldsUpNoCommand(t *testing.T) {
	t.Parallel()
	const nodeTimeout = 20 * time.Second
	u := newUser(t, 3).with(t, "REDLOCK_NODE_TIMEOUT="+nodeTimeout.String())
	u.fleet.Pause(0)
	start := time.Now()
	var commands []*process
	for _, line := range []string{"run job -- true", "status other", "list", "release --force other"} {
		commands = append(commands, u.start(strings.Fields(line)...))
	}
	for _, p := range commands {
		p.finish().requireExit(t, 0)
	}
	assert.Less(t, time.Since(start), nodeTimeout)
}

func TestStatusShowsTheOwnerFlag(t *testing.T) {
	p := newUser(t, 1).run("run", "--owner", "nightly", "job", "--", binary, "status", "job").requireExit(t, 0)
	assert.Contains(t, p.stdout.String(), "held by nightly")
}

func TestAnOwnerCannotDriveTheTerminal(t *testing.T) {
	const owner = "a\x1b[2J\nb\tc\u202e\u009b 主机"
	u := newUser(t, 1)
	u.acquire("job", redlock.WithOwner(owner))
	assert.Equal(t, 2, strings.Count(u.run("status", "job").stdout.String(), `a\x1b[2J\nb\tc\u202e\u009b 主机`))
	asJSON := u.run("status", "--json", "job")
	assert.Equal(t, owner, asJSON.object(t)["owner"])
	assert.NotRegexp(t, "[\x1b\u009b]", asJSON.stdout.String())
}

func TestForcedReleaseFreesTheLock(t *testing.T) {
	u := newUser(t, 3)
	lease := u.acquire("job")
	u.run("release", "--force", "job").requireExit(t, 0)
	u.script("true").finish().requireExit(t, 0)
	require.ErrorIs(t, lease.Extend(t.Context()), redlock.ErrLost)
	u.run("release", "--force", "job").requireExit(t, 0)
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	assert.Contains(t, u.run("doctor").requireExit(t, 0).stdout.String(), "3 of 3 nodes vote. The fleet can lose 1 more.")
	u.script("true").finish().requireExit(t, 0)
	assert.Subset(t, u.run("doctor", "--json").requireExit(t, 0).object(t),
		map[string]any{"safe": true, "voting": 3.0, "tolerates": 1.0})

	evicting := u.fleet.Servers[0].Client()
	require.NoError(t, evicting.Do(t.Context(), "CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru").Err())
	text := u.run("doctor").requireExit(t, 0).stdout.String()
	assert.Contains(t, text, "warning: "+u.fleet.Addrs[0])
	assert.Regexp(t, "remedy: .*noeviction", text)
	assert.Contains(t, u.run("doctor", "--no-quarantine").requireExit(t, exitUnsafe).stdout.String(), "UNSAFE: fleet")
	assert.Equal(t, false, u.run("doctor", "--no-quarantine", "--json").requireExit(t, exitUnsafe).object(t)["safe"])

	u.fleet.Kill(0)
	assert.Contains(t, u.run("doctor").requireExit(t, 0).stdout.String(), "The fleet can lose 0 more.")
	u.fleet.Kill(1)
	assert.Contains(t, u.run("doctor").requireExit(t, exitNoQuorum).stdout.String(), "1 short of a quorum")
}

func TestDoctorWaitsForEveryVote(t *testing.T) {
	t.Parallel()
	u := newUserOfBlankNodes(t, 3).with(t, "REDLOCK_REJOIN_DELAY=1s").init()
	u.script("true").finish().requireExit(t, 0)
	u.run("doctor", "--wait", "1h").requireExit(t, 0)

	u.fleet.Kill(0)
	u.run("doctor").requireExit(t, 0)
	assert.Contains(t, u.run("doctor", "--wait", "300ms").requireExit(t, exitNoQuorum).stdout.String(), "2 of 3")

	doctor := u.start("doctor", "--json", "--wait", "1h")
	u.fleet.Restart(servers.Empty, 0)
	restarted := time.Now()
	u.script("sleep 0.2").finish().requireExit(t, 0) // a client's visit starts the quarantine
	assert.Subset(t, doctor.finish().requireExit(t, 0).object(t), map[string]any{"voting": 3.0})
	assert.Greater(t, time.Since(restarted), time.Second)
}
