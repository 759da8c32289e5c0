package redlocktest_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

func nothing(context.Context, *redlock.Lease) error { return nil }

// inBothTimes runs test on the real clock, and in a bubble. There, it must not make time pass.
func inBothTimes(t *testing.T, test func(*testing.T, *redlocktest.Fleet)) {
	t.Run("real time", func(t *testing.T) { test(t, redlocktest.New(t)) })
	t.Run("synctest", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			test(t, redlocktest.New(t))
			assert.Zero(t, time.Since(start), "something slept")
		})
	})
}

func TestHostsExcludeEachOther(t *testing.T) {
	inBothTimes(t, func(t *testing.T, fleet *redlocktest.Fleet) {
		alice, bob := fleet.Locker(), fleet.Locker()
		first, err := alice.TryAcquire(t.Context(), "job")
		require.NoError(t, err)
		_, err = bob.TryAcquire(t.Context(), "job")
		require.ErrorIs(t, err, redlock.ErrHeld)

		require.NoError(t, first.Release(t.Context()))
		second, err := bob.TryAcquire(t.Context(), "job")
		require.NoError(t, err)
		assert.Greater(t, second.Token(), first.Token())
	})
}

func TestFleetsShareNothing(t *testing.T) {
	redlocktest.New(t).Hold("job")
	assert.NoError(t, redlocktest.New(t).Locker().Do(t.Context(), "job", nothing, redlock.WithMaxWait(0)))
}

func TestHold(t *testing.T) {
	inBothTimes(t, func(t *testing.T, fleet *redlocktest.Fleet) {
		locker, release := fleet.Locker(), fleet.Hold("job")
		require.ErrorIs(t, locker.Do(t.Context(), "job", nothing, redlock.WithMaxWait(0)), redlock.ErrHeld)
		release()
		release()
		assert.NoError(t, locker.Do(t.Context(), "job", nothing, redlock.WithMaxWait(0)))
	})
}

func TestWaiterIsWokenByARelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := redlocktest.New(t)
		locker, release := fleet.Locker(), fleet.Hold("job")
		result := make(chan error, 1)
		go func() { result <- locker.Do(t.Context(), "job", nothing) }()
		time.Sleep(time.Minute)
		synctest.Wait()
		require.Empty(t, result)

		release()
		synctest.Wait()
		require.Len(t, result, 1)
		assert.NoError(t, <-result)
	})
}

func TestLose(t *testing.T) {
	for name, option := range map[string]redlock.LockOption{
		"a plain lock": redlock.WithTTL(time.Hour), "no renewal": redlock.WithoutRenewal(),
		"a permit": redlock.WithPermits(2), "all permits": redlock.WithAllPermits(2),
	} {
		t.Run(name, func(t *testing.T) {
			inBothTimes(t, func(t *testing.T, fleet *redlocktest.Fleet) {
				locker := fleet.Locker()
				for range 2 {
					err := locker.Do(t.Context(), "job", func(ctx context.Context, _ *redlock.Lease) error {
						fleet.Lose("job")
						assert.ErrorIs(t, context.Cause(ctx), redlock.ErrLost)
						return fleet.Locker().Do(t.Context(), "job", nothing, option, redlock.WithMaxWait(0))
					}, option)
					require.ErrorIs(t, err, redlock.ErrLost)
					require.NotErrorIs(t, err, redlock.ErrHeld)
				}
			})
		})
	}
}

func TestDownAndUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := redlocktest.New(t)
		used, unused := fleet.Locker(), fleet.Locker()
		lease, err := used.Acquire(t.Context(), "kept")
		require.NoError(t, err)

		for _, locker := range []*redlock.Locker{used, unused} {
			fleet.Down()
			require.ErrorIs(t, locker.Do(t.Context(), "job", nothing, redlock.WithMaxWait(0)), redlock.ErrNoQuorum)
			fleet.Up()
			require.NoError(t, locker.Do(t.Context(), "job", nothing, redlock.WithMaxWait(0)))
		}
		assert.NoError(t, lease.Extend(t.Context()))
	})
}

func TestLongOutageEndsLeasesButNotHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := redlocktest.New(t)
		locker := fleet.Locker()
		fleet.Hold("theirs")
		lease, err := locker.Acquire(t.Context(), "ours")
		require.NoError(t, err)

		fleet.Down()
		time.Sleep(time.Minute)
		assert.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrLost)
		fleet.Up()
		assert.ErrorIs(t, locker.Do(t.Context(), "theirs", nothing, redlock.WithMaxWait(0)), redlock.ErrHeld)
		assert.NoError(t, locker.Do(t.Context(), "ours", nothing, redlock.WithMaxWait(0)))
	})
}

func TestRecordsFollowTheBubblesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := redlocktest.New(t)
		once := func() bool {
			locker := fleet.Locker()
			defer locker.Close()
			ran, err := locker.Once(t.Context(), "job", 10*time.Minute, nothing)
			require.NoError(t, err)
			return ran
		}
		assert.True(t, once())
		time.Sleep(9 * time.Minute)
		assert.False(t, once())
		time.Sleep(2 * time.Minute)
		assert.True(t, once())
	})
}

func TestOptionsReachEveryLocker(t *testing.T) {
	var events atomic.Int64
	fleet := redlocktest.New(t, redlock.WithPrefix(`[a]\*:`), redlock.WithObserver(func(redlock.Event) { events.Add(1) }))
	fleet.Hold("job")
	assert.Zero(t, events.Load(), "a hold is not the test's own lease")

	locker := fleet.Locker()
	list, err := locker.List(t.Context(), "j")
	require.NoError(t, err)
	require.Len(t, list, 1)
	assert.Equal(t, "redlocktest", list[0].Owner)
	require.NoError(t, locker.Do(t.Context(), "other", nothing))
	assert.EqualValues(t, 2, events.Load())
}

func TestManyCallersInManyBubbles(t *testing.T) {
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			fleet, count := redlocktest.New(t), 0
			var all errgroup.Group
			for _, locker := range slices.Repeat([]*redlock.Locker{fleet.Locker(), fleet.Locker()}, 20) {
				all.Go(func() error {
					return locker.DoAll(t.Context(), []string{"a", "b"}, func(context.Context, map[string]*redlock.Lease) error {
						seen := count
						time.Sleep(time.Millisecond)
						count = seen + 1
						return nil
					})
				})
			}
			require.NoError(t, all.Wait())
			assert.Equal(t, 40, count)
		})
	}
}

// complaints stands in for a test that is meant to fail.
type complaints struct {
	testing.TB
	said []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.said = append(c.said, fmt.Sprintf(format, args...))
}

func (c *complaints) Fatalf(format string, args ...any) { c.Errorf(format, args...) }

func TestMisuseFailsTheTest(t *testing.T) {
	c := &complaints{TB: t}
	fleet := redlocktest.New(c)
	fleet.Lose("job")
	fleet.Hold("job")
	fleet.Hold("job")
	require.Len(t, c.said, 2)
	assert.Contains(t, c.said[0], `nobody holds "job"`)
	assert.Contains(t, c.said[1], "lock is held")
}
