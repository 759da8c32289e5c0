package chaos

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/testfleet"
	"github.com/quorumlock/quorumlock/redlock"
)

const shortRun = 5500 * time.Millisecond

// sharpSeeds returns the first seeds whose short run restarts node 1 while it
// is part of a bare majority, because hide has struck two others.
func sharpSeeds(hide Kind, n int) []int64 {
	var seeds []int64
	for seed := int64(0); len(seeds) < n; seed++ {
		faults := newSchedule(seed, shortRun)
		if len(faults) == 3 && faults[0].Kind == hide && faults[1].Kind == partition && faults[2].Kind == restart && faults[2].Nodes[0] == 1 {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

func play(t *testing.T, cfg Config) *Result {
	t.Helper()
	result, err := Run(t.Context(), cfg)
	testfleet.Require(t, err)
	for line := range strings.Lines(result.Text(false)) {
		assert.LessOrEqual(t, len(line), report.Width+len("\n"), line)
	}
	return result
}

func named(name string) lock.Contender {
	all := locks.All()
	return all[slices.IndexFunc(all, func(c lock.Contender) bool { return c.Name == name })]
}

func TestRedlockSurvives(t *testing.T) {
	t.Parallel()
	for _, hide := range []Kind{partition, kill} {
		t.Run(string(hide), func(t *testing.T) {
			t.Parallel()
			got := play(t, Config{Contender: named("redlock"), Seed: sharpSeeds(hide, 1)[0], Duration: 20 * time.Second})

			assert.Zero(t, got.Violations, got.Text(false))
			assert.Equal(t, map[Check]int{Exclusion: 0, TokenOrder: 0, Register: 0, Permits: 0, Alone: 0, Progress: 0}, got.Checks)
			assert.Len(t, got.Schedule, got.Faults)
			assert.Greater(t, got.Writes, clientCount*len(jobs))
		})
	}
}

// If the same faults left these locks whole, redlock's survival would prove nothing.
func TestWeakerLocksBreak(t *testing.T) {
	t.Parallel()
	for name, weak := range map[string]struct {
		lock.Contender
		hide Kind
	}{
		"single":  {named("single"), partition},
		"redsync": {named("redsync"), partition},
		// It breaks in most runs with a kill, and in few with a partition.
		"redlock without quarantine": {locks.Redlock(redlock.WithoutQuarantine()), kill},
	} {
		t.Run(name, func(t *testing.T) {
			// A single fault can fall between two holders, so there are more to try.
			// Only exclusion matters here, so no run waits for progress.
			// A run that the machine stalled had few holders to catch, and uses up no try.
			var got *Result
			tries := 20
			for _, seed := range sharpSeeds(weak.hide, 3*tries) {
				got = play(t, Config{Contender: weak.Contender, Seed: seed, Duration: shortRun, patience: time.Millisecond})
				t.Logf("seed %d: %v in %d acquisitions, stalled for %s", seed, got.Checks, got.Acquisitions, got.Stalled)
				if got.Stalled < ttl {
					tries--
				}
				if got.Checks[Exclusion] > 0 || tries == 0 {
					break
				}
			}
			assert.Positive(t, got.Checks[Exclusion])
			assert.Contains(t, got.Text(false), "First violation of exclusion")
		})
	}
}

// A fakeClient answers every attempt in the same way.
type fakeClient func() (lock.Lease, error)

func (c fakeClient) TryAcquire(context.Context, string) (lock.Lease, error) { return c() }
func (c fakeClient) Close() error                                           { return nil }

func (c fakeClient) contender() lock.Contender {
	return lock.Contender{Name: "fake", Open: func(lock.Config) (lock.Client, error) { return c, nil }}
}

func TestALockThatGrantsEverybodyLosesUpdates(t *testing.T) {
	generous := fakeClient(func() (lock.Lease, error) {
		return &fakeLease{context.Background(), time.Now().Add(time.Hour)}, nil
	})
	got := play(t, Config{Contender: generous.contender(), Duration: minDuration})

	assert.Positive(t, got.Checks[Exclusion])
	assert.Positive(t, got.Checks[Register])
	assert.NotContains(t, got.Checks, TokenOrder)
}

func TestALockThatGrantsNobodyFailsToProgress(t *testing.T) {
	stuck := fakeClient(func() (lock.Lease, error) { return nil, lock.ErrHeld })
	got := play(t, Config{Contender: stuck.contender(), Duration: minDuration, patience: time.Millisecond})

	require.Positive(t, got.Checks[Progress])
	assert.Equal(t, got.Checks[Progress], got.Violations)
	assert.Contains(t, got.Findings[0].Detail, "made no update")
	assert.Regexp(t, `exclusion .* not tested\n.*\n  register .* not tested\n`, got.Text(false), "no evidence is no pass")
	assert.Len(t, got.Checks, 1)
}

func TestCancellingEndsARun(t *testing.T) {
	testfleet.Backend(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, Config{Contender: named("redlock"), Duration: maxDuration, Progress: func(Status) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
}
