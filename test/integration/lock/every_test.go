package lock

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
)

func (l *locker) every(period time.Duration, fn func(context.Context, *redlock.Lease) error) bool {
	l.f.t.Helper()
	ran, err := l.Every(l.f.ctx, "job", period, fn)
	require.NoError(l.f.t, err)
	return ran
}

func TestEveryRunsATickOnce(t *testing.T) {
	t.Parallel()
	f := skewedFleet(t, -skew, 0, skew)
	var (
		runs atomic.Int64
		all  errgroup.Group
	)
	for _, l := range slices.Repeat([]*locker{f.locker(), f.locker(), f.locker()}, 3) {
		all.Go(func() error {
			return errorOf(l.Every(f.ctx, "job", long, func(context.Context, *redlock.Lease) error { runs.Add(1); return nil }))
		})
	}
	require.NoError(t, all.Wait())
	assert.EqualValues(t, 1, runs.Load())
	assert.False(t, f.locker().every(long, nothing), "a late host")
}

func TestEveryRunsAgainAfterHalfAPeriod(t *testing.T) {
	t.Parallel()
	const period = 2 * short
	f := usedFleet(t, 3)
	alice, bob := f.locker(), f.locker()
	called := time.Now()
	require.True(t, alice.every(period, nothing))
	time.Sleep(period/2 + glance/3)
	assert.True(t, bob.every(period, nothing), "%s after the first", time.Since(called))
}

func TestEveryDoesNotCountARunThatFailed(t *testing.T) {
	t.Parallel()
	l := usedFleet(t, 1).locker()
	ran, err := l.Every(l.f.ctx, "job", long, failing)
	assert.True(t, ran)
	assert.Equal(t, errWork, err)
	assert.True(t, l.every(long, nothing))
}

// The job takes longer than a period. The ticks that it covers are skipped, and the next one runs,
// although it comes right after the job's end.
func TestSlowPeriodicJobNeverOverlapsItself(t *testing.T) {
	t.Parallel()
	const period = short
	f := usedFleet(t, 3)
	alice, bob := f.locker().warm(), f.locker().warm()
	require.True(t, alice.every(period, func(context.Context, *redlock.Lease) error {
		for _, l := range []*locker{bob, alice} {
			time.Sleep(period * 2 / 3)
			ran, _ := l.Every(f.ctx, "job", period, nothing) // on a starved machine it may give up, and must not run then either
			assert.False(t, ran)
		}
		return nil
	}))
	f.awaitNoKey("job")
	assert.True(t, bob.every(period, nothing))
}

func TestEveryWaitsForAQuorumForHalfAPeriod(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.Kill(0, 1)
	took := timed(func() {
		ran, err := f.locker().Every(f.ctx, "job", short, nothing)
		assert.False(t, ran)
		requireNoQuorum(t, err)
	})
	assert.GreaterOrEqual(t, took, short/2)
	assert.Less(t, took, soon)
}

func TestEveryRefusesBadInput(t *testing.T) {
	t.Parallel()
	l := usedFleet(t, 1).locker()
	for _, period := range []time.Duration{-time.Second, 0, math.MaxInt64} {
		assert.ErrorContains(t, errorOf(l.Every(l.f.ctx, "job", period, nothing)), period.String())
	}
	assert.ErrorContains(t, errorOf(l.Every(l.f.ctx, "job", long, nil)), "fn is nil")
	assert.ErrorContains(t, errorOf(l.Every(l.f.ctx, "job", long, nothing, oneOfTwo)), "WithPermits")
}
