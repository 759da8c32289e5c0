package driver

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// ready is a driver up to its answer to init.
const ready = `read l; echo '{"id":1,"ok":true}'; `

// withClient opens c and hides every error of use, as a scenario does that sees a refusal.
func withClient(t *testing.T, c *Command, cfg lock.Config, use func(lock.Client)) error {
	cfg.Context, cfg.Abort = context.WithCancelCause(t.Context())
	defer cfg.Abort(nil)
	client, err := c.Contender().Open(cfg)
	if err == nil {
		use(client)
		err = client.Close()
	}
	return cmp.Or(context.Cause(cfg.Context), err)
}

func TestADriverThatBreaksTheProtocolEndsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		line string
		want []string
	}{
		"is not there":       {"/no/such/driver", []string{"exit status 127", "stderr: ", "/no/such/driver"}},
		"ends at once":       {"true", []string{"ended before its stdin did (exit status 0)"}},
		"dies":               {ready + "read l; echo out of memory >&2; exit 3", []string{"exit status 3", "stderr: out of memory"}},
		"is killed":          {ready + "read l; kill -9 $$", []string{"signal: killed"}},
		"leaves a child":     {ready + "sleep 600 & exit 4", []string{"exit status 4"}},
		"closes its stdout":  {ready + "exec >&-; sleep 600", []string{"ended before its stdin did"}},
		"prints a warning":   {ready + `read l; printf 'Warning: \033[2J\n'; cat`, []string{"not a JSON object", "Warning:  [2J"}},
		"floods with lines":  {"yes", []string{"not a JSON object", "stdout: y"}},
		"floods one line":    {`yes | tr -d '\n'`, []string{"more than 64 KiB"}},
		"floods with events": {ready + `yes '{"event":"renewed"}'`, []string{"more than 1000 events"}},
		"floods with yeses":  {`yes '{"id":1,"ok":true}'`, []string{"answered "}},
		"echoes":             {"cat", []string{`answered init without exactly one of "ok":true, "skip" and "error"`}},
		"mistakes the id":    {ready + `read l; echo '{"id":7,"ok":true}'; cat`, []string{`acquire without its "id", 2`}},
		"says no":            {ready + `read l; echo '{"id":2,"ok":false}'; cat`, []string{`"held":true`}},
		"says both":          {ready + `read l; echo '{"id":2,"ok":true,"held":true}'; cat`, []string{"exactly one of"}},
		"has a text token":   {ready + `read l; echo '{"id":2,"ok":true,"token":"a1"}'; cat`, []string{`gave "token" a value`}},
		"invents an event":   {ready + `echo '{"event":"bored"}'; cat`, []string{"neither"}},
		"talks at its end":   {ready + `read l; echo '{"id":2,"held":true}'; echo bye`, []string{"the line: bye"}},
		"refuses init":       {`read l; echo '{"id":1,"error":"no extension"}'; cat`, []string{"refused init: no extension"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With such patience, only noticing the fault itself ends the test.
			err := withClient(t, &Command{Line: c.line, patience: time.Hour}, lock.Config{}, func(client lock.Client) {
				_, _ = client.TryAcquire(t.Context(), "stock")
			})
			require.Error(t, err)
			for _, want := range c.want {
				assert.ErrorContains(t, err, want)
			}
			assert.NotContains(t, err.Error(), "\x1b")
			assert.Less(t, len(err.Error()), 3*tailBytes)
		})
	}
}

func TestADriverThatHangsIsKilledWithItsChildren(t *testing.T) {
	t.Parallel()
	pidFile := filepath.Join(t.TempDir(), "pid")
	line := `sleep 600 & echo $! >` + pidFile + `; printf half; yes waiting | head -n 10000 >&2; wait`
	err := withClient(t, &Command{Line: line, patience: time.Second}, lock.Config{}, nil)
	assert.ErrorContains(t, err, "did not answer init within 3s")
	assert.ErrorContains(t, err, "stdout: half")
	assert.ErrorContains(t, err, "stderr: waiting")

	text, err := os.ReadFile(pidFile)
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		command, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // empty for a zombie
		return len(command) == 0
	}, time.Minute, 10*time.Millisecond)
}

func TestRequestsAreThoseOfTheProtocol(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "requests")
	line := `i=0; while read -r l; do i=$((i+1)); echo "$l" >>` + log + `; echo '{"ok":true,"id":'$i'}'; done`
	cfg := lock.Config{Addrs: []string{"127.0.0.1:7001"}, Owner: "A", TTL: 2 * time.Second, DriftFactor: 0.2, SentinelMaster: "m", NewServers: true}
	require.NoError(t, withClient(t, &Command{Line: line}, cfg, func(client lock.Client) {
		lease, err := client.TryAcquire(t.Context(), "stock")
		require.NoError(t, err)
		assert.Zero(t, lease.ValidUntil())
		assert.NoError(t, lease.Release(t.Context()))
	}))
	requests, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Equal(t, `{"id":1,"op":"init","addrs":["127.0.0.1:7001"],"sentinel_master":"m","owner":"A","drift_factor":0.2,"new_servers":true,"ttl_ms":2000,"renew":true}
{"id":2,"op":"acquire","name":"stock"}
{"id":3,"op":"release","name":"stock"}
`, string(requests))
}

func TestAnswersAndEventsReachTheLease(t *testing.T) {
	t.Parallel()
	line := ready + `read l; echo '{"id":2,"held":true}'; read l; echo '{"id":3,"error":"no quorum"}'
		read l; echo '{"id":4,"ok":true,"token":7,"valid_ms":600000}'
		echo '{"event":"renewed","valid_ms":3600000}'; echo '{"event":"lost"}'
		read l; echo '{"id":5,"ok":true}'
		read l; echo '{"id":6,"ok":true,"valid_ms":-5}'; sleep 0.01; echo '{"event":"renewed","valid_ms":3600000}'
		read l; echo '{"id":7,"ok":true}'; cat`
	var renewals int
	cfg := lock.Config{Observe: func(lock.Round) { renewals++ }}
	require.NoError(t, withClient(t, &Command{Line: line}, cfg, func(client lock.Client) {
		_, err := client.TryAcquire(t.Context(), "stock")
		require.ErrorIs(t, err, lock.ErrHeld)
		_, err = client.TryAcquire(t.Context(), "stock")
		require.EqualError(t, err, "no quorum")

		lease, err := client.TryAcquire(t.Context(), "stock")
		require.NoError(t, err)
		<-lease.Context().Done()
		assert.EqualValues(t, 7, lease.Token())
		assert.Greater(t, time.Until(lease.ValidUntil()), 50*time.Minute)
		require.NoError(t, lease.Release(t.Context()))

		expired, err := client.TryAcquire(t.Context(), "stock")
		require.NoError(t, err)
		require.NoError(t, expired.Release(t.Context()))
		assert.WithinRange(t, expired.ValidUntil(), time.Now().Add(-time.Hour), time.Now(), "a lease that is over never returns")
	}))
	assert.Equal(t, 1, renewals)
}

func TestADriverMaySkip(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		answer  string
		cluster bool
	}{
		"no Sentinel here":    {`"skip":"no Sentinel here"`, false},
		`with "cluster":true`: {`"ok":true`, true},
		"one address, please": {`"error":"one address, please"`, true},
	} {
		err := withClient(t, &Command{Line: `read l; echo '{"id":1,` + c.answer + `}'; cat`}, lock.Config{Cluster: c.cluster}, nil)
		assert.True(t, servers.IsUnavailable(err), err)
		assert.ErrorContains(t, err, want)
	}
}
