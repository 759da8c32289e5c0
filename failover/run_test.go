package failover_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// tampered is c with around wrapped about each client's TryAcquire.
func tampered(c lock.Contender, around func(owner string, try func() (lock.Lease, error)) (lock.Lease, error)) lock.Contender {
	open := c.Open
	c.Open = func(cfg lock.Config) (lock.Client, error) {
		client, err := open(cfg)
		return tamperedClient{client, cfg.Owner, around}, err
	}
	return c
}

type tamperedClient struct {
	lock.Client
	owner  string
	around func(string, func() (lock.Lease, error)) (lock.Lease, error)
}

func (c tamperedClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	return c.around(c.owner, func() (lock.Lease, error) { return c.Client.TryAcquire(ctx, name) })
}

// A stall lets B's lease expire before C tries, so C walks in. That is two holders,
// but not for the reason that late-release is about.
func TestAStallIsRetriedAndNeverJudged(t *testing.T) {
	t.Parallel()
	var stalled atomic.Bool
	c := tampered(builtIn(t, "single"), func(owner string, try func() (lock.Lease, error)) (lock.Lease, error) {
		if owner == "C" && !stalled.Swap(true) {
			time.Sleep(1600 * time.Millisecond)
		}
		return try()
	})
	r := run(t, "late-release", c, failover.Options{})
	assert.Equal(t, history.Exclusive, r.Verdict, story(r))
	assert.Contains(t, strings.Join(r.Retries, "\n"), "B's lease was")
}

// B's first attempt takes the key but times out, so B's own key refuses it from then
// on. That must not be credited to the lock.
func TestATimeoutIsRetriedAndNeverJudged(t *testing.T) {
	t.Parallel()
	var timedOut atomic.Bool
	c := tampered(builtIn(t, "single"), func(owner string, try func() (lock.Lease, error)) (lock.Lease, error) {
		lease, err := try()
		if owner == "B" && !timedOut.Swap(true) {
			return nil, os.ErrDeadlineExceeded
		}
		return lease, err
	})
	r := run(t, "master-failover", c, failover.Options{})
	assert.Equal(t, history.TwoHolders, r.Verdict, story(r))
	assert.Contains(t, strings.Join(r.Retries, "\n"), "an attempt of B timed out")
}

// B times out, which disturbs the set-up, and then gets in beside A. A second play would go well.
func TestTwoHoldersAreNeverPlayedAgain(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	c := tampered(builtIn(t, "single"), func(owner string, try func() (lock.Lease, error)) (lock.Lease, error) {
		if owner == "B" {
			switch attempts.Add(1) {
			case 1:
				return nil, os.ErrDeadlineExceeded
			case 2:
				return imaginedLease{}, nil
			}
		}
		return try()
	})
	r := run(t, "two-of-five", c, failover.Options{})
	assert.Equal(t, history.TwoHolders, r.Verdict, story(r))
	assert.Empty(t, r.Retries)
}

func TestASetUpThatNeverWorksIsAnError(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	var attempts atomic.Int32
	c := tampered(builtIn(t, "single"), func(owner string, try func() (lock.Lease, error)) (lock.Lease, error) {
		if owner == "A" {
			attempts.Add(1)
			return nil, errors.New("out of order")
		}
		return try()
	})
	_, err := failover.Run(t.Context(), "node-restart", c, failover.Options{})
	require.ErrorContains(t, err, "no verdict: the set-up was disturbed: A could not take the free lock: out of order")
	assert.EqualValues(t, 5, attempts.Load())
}

// The harness must catch a lock that does not lock, where its namesake is exclusive.
func TestTheVerdictComesFromTheRun(t *testing.T) {
	t.Parallel()
	c := tampered(builtIn(t, "redsync"), func(_ string, try func() (lock.Lease, error)) (lock.Lease, error) {
		lease, err := try()
		if errors.Is(err, lock.ErrHeld) {
			return imaginedLease{}, nil
		}
		return lease, err
	})
	r := run(t, "master-failover", c, failover.Options{})
	assert.Equal(t, history.TwoHolders, r.Verdict)
	assert.Equal(t, history.Exclusive, r.Expected)
	assert.False(t, r.AsExpected())
}

type imaginedLease struct{ hashLease }

func (imaginedLease) Release(context.Context) error { return nil }

func TestASlowReaderDoesNotChangeTheVerdict(t *testing.T) {
	t.Parallel()
	var steps []failover.Step
	r := run(t, "late-release", builtIn(t, "single"), failover.Options{
		BeforeFault: func(_ context.Context, step failover.Step) error {
			steps = append(steps, step)
			time.Sleep(1600 * time.Millisecond) // longer than the TTL
			return nil
		},
	})
	assert.Equal(t, history.Exclusive, r.Verdict, story(r))
	require.Len(t, steps, 2, "each fault is announced once")
	assert.Equal(t, "hold A's release back in the network", steps[0].Fault)
	assert.Equal(t, "let A's release arrive", steps[1].Fault)
	assert.Equal(t, history.Acquired, steps[0].Events[0].Kind)
	assert.Equal(t, history.Left, steps[1].Events[0].Kind, "a step starts where the last one ended")
}

func TestAnErrorFromTheHookEndsTheRun(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	quit := errors.New("quit")
	_, err := failover.Run(t.Context(), "minority-down", hashLock, failover.Options{
		BeforeFault: func(context.Context, failover.Step) error { return quit },
	})
	assert.ErrorIs(t, err, quit)
}

func TestAUsersLockRunsInAHolderProcess(t *testing.T) {
	t.Parallel()
	r := run(t, "process-pause", hashLock, failover.Options{})
	assert.Equal(t, history.TwoHolders, r.Verdict, story(r))
	assert.Equal(t, history.Corrupted, r.Data, story(r))
	assert.Empty(t, r.Expected)
	assert.True(t, r.AsExpected())
}

func TestBadInputIsNamed(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	stranger, mistyped := hashLock, hashLock
	stranger.Name = "stranger"
	mistyped.Expect = map[string]lock.Outcome{"evicton": {}}
	for want, c := range map[string]struct {
		scenario string
		lock     lock.Contender
		backend  string
	}{
		`unknown scenario "failover"; the valid ones are master-failover, `: {"failover", hashLock, ""},
		`unknown back end "podman"`:                                         {"eviction", hashLock, "podman"},
		`the contender "x" needs both a Name and an Open`:                   {"eviction", lock.Contender{Name: "x"}, ""},
		`in Expect: unknown scenario "evicton"`:                             {"eviction", mistyped, ""},
		`deployed brings servers of its own`:                                {"eviction", deployedLock, ""},
		`call failover.HolderMain, with the lock "stranger"`:                {"holder-crash", stranger, ""},
	} {
		_, err := failover.Run(t.Context(), c.scenario, c.lock, failover.Options{Backend: c.backend})
		assert.ErrorContains(t, err, want)
	}
}

func TestWithoutRedisTheRunIsSkipped(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r, err := failover.Run(t.Context(), "master-failover", builtIn(t, "single"), failover.Options{Backend: "process"})
	require.NoError(t, err)
	assert.Contains(t, r.Reason, "install")

	r.Reason = "why"
	encoded, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, `{"scenario": "master-failover", "lock": "single", "backend": "process", "status": "not-run", "verdict": "skipped",
		"reason": "why", "expected": "two-holders", "expected_data": "corrupted", "data": "", "duration_ns": 0, "events": []}`,
		string(encoded))
}

// Not parallel: it looks at every child and goroutine of this process.
func TestCancelLeavesNothingBehind(t *testing.T) {
	testfleet.NeedRedis(t)
	for _, c := range []struct{ scenario, cancelAt string }{
		{"master-failover", "warm-up"},
		{"sentinel-failover", "A"},
		{"process-pause", "B"}, // the holder is frozen
		{"late-release", "B"},  // a release is in flight
		{"majority-down", "A"},
	} {
		t.Run(c.scenario, func(t *testing.T) {
			tmp := t.TempDir()
			t.Setenv("TMPDIR", tmp)
			goroutines := goleak.IgnoreCurrent()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var running []string
			contender := tampered(builtIn(t, "redsync"), func(owner string, try func() (lock.Lease, error)) (lock.Lease, error) {
				if owner == c.cancelAt {
					running = children(t)
					cancel()
				}
				return try()
			})

			_, err := failover.Run(ctx, c.scenario, contender, failover.Options{Backend: "process"})

			require.ErrorIs(t, err, context.Canceled)
			assert.NotEmpty(t, running)
			assert.Empty(t, children(t))
			files, err := os.ReadDir(tmp)
			require.NoError(t, err)
			assert.Empty(t, files)
			goleak.VerifyNone(t, goroutines)
		})
	}
}

// children returns the process ids of this process's children.
func children(t *testing.T) (pids []string) {
	t.Helper()
	statuses, err := filepath.Glob("/proc/[0-9]*/status")
	require.NoError(t, err)
	if len(statuses) == 0 {
		t.Skip("listing child processes needs Linux's /proc")
	}
	for _, path := range statuses {
		status, _ := os.ReadFile(path) // a process may end meanwhile
		if strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(os.Getpid())+"\n") {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}
