//go:build unix

package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestRunPassesArgumentsAndStreams(t *testing.T) {
	u := newUser(t, 3)
	cmd := u.command(binary, "run", "a name", "--", "sh", "-c", `cat; printf '[%s]' "$REDLOCK_NAME" "$@"; echo oops >&2`,
		"sh", "$HOME; *", "--ttl", "")
	cmd.Stdin = strings.NewReader("input")
	p := u.startCommand(cmd).finish().requireExit(t, 0)
	assert.Equal(t, "input[a name][$HOME; *][--ttl][]", p.stdout.String())
	assert.Equal(t, "oops\n", p.stderr.String())
	u.requireFree("a name")
}

func TestRunGivesTheFencingToken(t *testing.T) {
	u := newUser(t, 3).with(t, "REDLOCK_TOKEN=1") // as inside another run
	before := u.acquire("job")
	require.NoError(t, before.Release(t.Context()))
	p := u.run("run", "job", "--", "printenv", "REDLOCK_TOKEN").requireExit(t, 0)
	token, err := strconv.ParseInt(strings.TrimSpace(p.stdout.String()), 10, 64)
	require.NoError(t, err)
	assert.Greater(t, token, before.Token())
	assert.Less(t, token, u.acquire("job").Token())
}

func TestRunExitsAsAShellDoes(t *testing.T) {
	u := newUser(t, 1)
	require.NoError(t, os.WriteFile(u.path("data"), nil, 0o600))
	require.NoError(t, os.WriteFile(u.path("garbage"), []byte{0, 1, 2, 3}, 0o700))
	for _, c := range []struct {
		argv []string
		code int
		says string
	}{
		{[]string{"sh", "-c", "exit 42"}, 42, ""},
		{[]string{"sh", "-c", "kill -KILL $$"}, 137, ""},
		{[]string{"no-such-command"}, 127, "no-such-command"},
		{[]string{"./missing"}, 127, "no such file"},
		{[]string{"./data"}, 126, "permission denied"},
		{[]string{"./garbage"}, 126, "exec format error"},
		{[]string{u.dir}, 126, "is a directory"},
	} {
		p := u.run(append([]string{"run", "job", "--"}, c.argv...)...).requireExit(t, c.code)
		assert.Contains(t, p.stderr.String(), c.says)
		assert.Equal(t, c.says == "", p.stderr.String() == "", p.output())
		u.requireFree("job")
	}
}

func TestRunWaitsAndSaysWhyOnce(t *testing.T) {
	u := newUser(t, 3)
	holder := u.acquire("job")
	waiter := u.waiter()

	assert.NotContains(t, u.script("echo ran", "--wait", "0").finish().requireExit(t, exitHeld).output(), "waiting:")
	// This outlasts several of the first waiter's attempts.
	assert.Empty(t, u.script("echo ran", "--wait", "1s").finish().requireExit(t, exitHeld).stdout.String())
	assert.Empty(t, waiter.stdout.String())

	require.NoError(t, holder.Release(t.Context()))
	waiter.finish().requireExit(t, 0)
	assert.Equal(t, "ran\n", waiter.stdout.String())
	assert.Equal(t, 1, strings.Count(waiter.stderr.String(), "waiting"))
	assert.Contains(t, waiter.stderr.String(), "held")
}

func TestAnOrdinaryWaitGivesCronNothingToMail(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"then skip": {"--once", "1h"}, "then run": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, 3)
			const job = "echo >started; until [ -e go ]; do sleep 0.02; done"
			hosts := []*process{u.script(job, flags...), u.script(job, flags...), u.script(job, flags...)}
			u.file("started")
			u.script("true", "--wait", "2s").finish().requireExit(t, exitHeld) // the others wait as long
			u.write("go", "")
			for _, p := range hosts {
				assert.Empty(t, p.finish().requireExit(t, 0).output())
			}
		})
	}
}

func TestAWaitForABrokenFleetIsExplainedEverywhere(t *testing.T) {
	t.Parallel()
	u := newUser(t, 1)
	u.fleet.Kill(0)
	p := u.script("true")
	p.stderr.await(t, "waiting: no quorum")
	require.NoError(t, p.Process.Kill())
	p.finish()
}

func TestAnEmptyVariableMeansTheDefault(t *testing.T) {
	u := newUser(t, 1)
	u.acquire("job")
	for _, name := range strings.Fields("PASSWORD_FILE SNI INSECURE CA_FILE CERT_FILE KEY_FILE REJOIN_DELAY NODE_TIMEOUT DRIFT_FACTOR STRICT_QUARANTINE NO_QUARANTINE") {
		assert.Contains(t, u.with(t, "REDLOCK_"+name+"=").run("status", "job").output(), "job: held", name)
	}
	assert.Contains(t, u.with(t, "REDLOCK_PREFIX=").init().run("status", "job").output(), "job: free", "an empty prefix is none")
	assert.Contains(t, u.with(t, "REDLOCK_NODES=").run("status", "job").output(), "no nodes")
}

func TestRunExcludesOtherRuns(t *testing.T) {
	u := newUser(t, 3)
	var runs []*process
	for range 8 {
		runs = append(runs, u.script("mkdir inside && echo x >>count && sleep 0.02 && rmdir inside"))
	}
	for _, p := range runs {
		p.finish().requireExit(t, 0)
	}
	assert.Len(t, strings.Fields(u.file("count")), len(runs))
}

func TestRunWithoutAQuorum(t *testing.T) {
	t.Parallel()
	u := newUser(t, 3)
	u.fleet.Kill(0, 1)
	p := u.script("echo ran", "--wait", "0").finish().requireExit(t, exitNoQuorum)
	assert.Empty(t, p.stdout.String())
	assert.Contains(t, p.stderr.String(), u.fleet.Addrs[0])
	assert.NotContains(t, p.stderr.String(), "pool.go", "go-redis's log")
}

func TestAWaitThatEndsBeforeAnyAnswerIsNoQuorum(t *testing.T) {
	u := newUser(t, 1)
	u.fleet.Pause(0)
	u.script("true", "--wait", "50ms", "--node-timeout", "300ms").finish().requireExit(t, exitNoQuorum)
}

func TestQuarantineNamesItsFlag(t *testing.T) {
	u := newUser(t, 1)
	u.script("true").finish().requireExit(t, 0)
	require.NoError(t, u.fleet.Servers[0].Snapshot(t.Context()))
	u.fleet.Restart(servers.FromSnapshot, 0)

	p := u.script("true", "--wait", "0").finish().requireExit(t, exitNoQuorum)
	assert.Contains(t, p.stderr.String(), "--rejoin-delay")
	assert.NotRegexp(t, `With(out)?[A-Z]`, p.stderr.String())
	assert.NotRegexp(t, `With(out)?[A-Z]`, u.run("doctor").requireExit(t, exitNoQuorum).output())
	u.script("true", "--wait", "0", "--no-quarantine").finish().requireExit(t, 0)
}

func TestOnce(t *testing.T) {
	u := newUser(t, 3)
	u.script("echo failed >>log; exit 3", "--once", "1h").finish().requireExit(t, 3)
	var hosts []*process
	for range 3 {
		hosts = append(hosts, u.script("echo done >>log", "--once", "1h"))
	}
	for _, p := range hosts {
		p.finish().requireExit(t, 0)
	}
	late := u.script("echo late >>log", "--once", "1h", "--wait", "0").finish().requireExit(t, 0)
	assert.Empty(t, late.output(), "cron mails whatever a job prints")
	assert.Equal(t, "failed\ndone", u.file("log"))
}

func TestTroubleAfterTheCommandKeepsItsExitCode(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--once", "1h"}} {
		u := newUser(t, 1)
		p := u.script("echo >started; until [ -e go ]; do sleep 0.01; done", append(flags, "--ttl", "1h")...)
		u.file("started")
		u.fleet.Kill(0)
		require.NoError(t, os.WriteFile(u.path("go"), nil, 0o600))
		p.finish().requireExit(t, 0)
		assert.Equal(t, flags != nil, strings.Contains(p.stderr.String(), "not recorded"), p.output())
	}
}

func TestFlagsShareAFleetWithGoPrograms(t *testing.T) {
	u := newUser(t, 1).init("--prefix", "app:").init("--prefix", "")
	_, err := u.locker(redlock.WithPrefix("app:")).Acquire(t.Context(), "job")
	require.NoError(t, err)
	u.script("true", "--wait", "0", "--prefix", "app:").finish().requireExit(t, exitHeld)
	configured := u.with(t, "REDLOCK_PREFIX=app:")
	configured.script("true", "--wait", "0").finish().requireExit(t, exitHeld)
	configured.script("true", "--wait", "0", "--prefix", "").finish().requireExit(t, 0)
	u.script("true", "--wait", "0", "--prefix", "new:", "--strict-quarantine").finish().requireExit(t, exitNoQuorum)
}

func TestBadUsage(t *testing.T) {
	u := newUser(t, 1)
	for line, says := range map[string]string{
		"stauts job":                           "status",
		"run":                                  "NAME",
		"run job true":                         "then --",
		"run job --":                           "then the command",
		"run -- true":                          "NAME",
		"run --ttl soon job -- true":           `"soon"`,
		"run --ttl 1ms job -- true":            "1ms",
		"run --wait -1s job -- true":           "-1s",
		"run --once 0 job -- true":             "0s",
		"run --once 800h job -- true":          "800h",
		"run --every 0 job -- true":            "0s",
		"run --every 1h --once 1h job -- true": "--once does not go with --every",
		"run __redlock__x -- true":             "__redlock__",
		"run --max-hold 0 job -- true":         "0s",
		"hold":                                 "NAME",
		"hold --once 1h job":                   "--once",
		"doctor --wait -1s":                    "-1s",
		"status":                               "NAME",
		"status --nodes , job":                 "REDLOCK_NODES",
		"release job":                          "--force",
		"doctor now":                           "now",
		"doctor --drift-factor 2":              "2",
		"doctor --rejoin-delay -1s":            "-1s",
		"doctor --ca-file ca.pem":              "rediss://",
		"doctor --nodes 127.0.0.1:port":        "port",
	} {
		p := u.run(strings.Fields(line)...)
		assert.Equal(t, exitUsage, p.code, "%s: %s", line, p.output())
		assert.Contains(t, p.stderr.String(), says, line)
		assert.Empty(t, p.stdout.String(), line)
	}
	p := u.with(t, "REDLOCK_REJOIN_DELAY=30").run("doctor").requireExit(t, exitUsage)
	assert.Contains(t, p.stderr.String(), `REDLOCK_REJOIN_DELAY is "30"`)
	assert.Contains(t, u.run("--version").requireExit(t, 0).stdout.String(), "redlock version ")
}

func TestLeftoversFinishTheirOutputUnderTheLock(t *testing.T) {
	u := newUser(t, 1)
	p := u.run("run", "job", "--", "bash", "-c", "seq 1000 | tee >(sleep 0.3; redlock status job >status; cat >copy) >plain")
	assert.Empty(t, p.requireExit(t, 0).output())
	require.FileExists(t, u.path("copy"))
	assert.Equal(t, u.file("plain"), u.file("copy"))
	assert.Contains(t, u.file("status"), "job: held")
}

func TestAScriptNeedsNoInterpreterLine(t *testing.T) {
	u := newUser(t, 1)
	u.write("script", `printf '[%s]' "$0" "$@" "$REDLOCK_NAME"; exit 3`)
	p := u.run("run", "job", "--", "./script", "a b", "$HOME").requireExit(t, 3)
	assert.Equal(t, "[./script][a b][$HOME][job]", p.output())
}

func TestTheCommandInheritsWhatItWouldWithoutAWrapper(t *testing.T) {
	u := newUser(t, 1)
	script := `umask 027; ulimit -Sn 200; redlock run job -- sh -c 'umask; ulimit -Sn; pwd; echo extra >&7' 7>&1`
	want := u.startCommand(u.command("sh", "-c", strings.Replace(script, "redlock run job --", "", 1))).finish().requireExit(t, 0)
	assert.Equal(t, want.output(), u.startCommand(u.command("sh", "-c", script)).finish().output())
}
