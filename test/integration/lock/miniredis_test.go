package lock

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
)

// useEverything goes once through the API, with two lockers from open.
func useEverything(t *testing.T, open func() *redlock.Locker) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	alice, bob := open(), open()

	first, err := alice.TryAcquire(ctx, "job", longTTL, redlock.WithOwner("alice"))
	require.NoError(t, err)
	require.NoError(t, first.Extend(ctx))
	_, err = bob.Acquire(ctx, "job", redlock.WithMaxWait(short))
	requireHeld(t, err)
	status, err := bob.Inspect(ctx, "job")
	require.NoError(t, err)
	assert.Equal(t, redlock.StateHeld, status.State)
	assert.Equal(t, "alice", status.Owner)

	resumed, err := bob.Resume(ctx, handOver(t, first))
	require.NoError(t, err)
	assert.Equal(t, first.Token(), resumed.Token())
	require.NoError(t, alice.ForceRelease(ctx, "job"))
	require.ErrorIs(t, resumed.Extend(ctx), redlock.ErrLost)

	var (
		section criticalSection
		runs    atomic.Int32
		group   errgroup.Group
	)
	for _, l := range []*redlock.Locker{alice, bob, alice, bob} {
		group.Go(func() error {
			return l.Do(ctx, "job", func(_ context.Context, lease *redlock.Lease) error {
				assert.Greater(t, lease.Token(), first.Token())
				return section.pass()
			})
		})
		group.Go(func() error {
			_, err := l.Once(ctx, "tick", long, func(context.Context, *redlock.Lease) error { runs.Add(1); return nil })
			return err
		})
	}
	require.NoError(t, group.Wait())
	assert.EqualValues(t, 1, runs.Load())

	health, err := alice.Check(ctx)
	require.NoError(t, err)
	assert.Equal(t, len(health.Nodes), health.Voting, "%+v", health.Findings)
}

func openOn(t *testing.T, addrs ...string) *redlock.Locker {
	l, err := redlock.Open(addrs, redlock.WithNodeTimeout(nodeTimeout))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

// openMiniredis has no quarantine, since miniredis tells a script nothing by INFO.
func openMiniredis(t *testing.T, addrs ...string) *redlock.Locker {
	l, err := redlock.Open(addrs, redlock.WithNodeTimeout(nodeTimeout), redlock.WithoutQuarantine())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

func TestMiniredisIsRefusedUnderQuarantine(t *testing.T) {
	t.Parallel()
	assert.ErrorContains(t, openOn(t, miniredis.RunT(t).Addr()).Do(bounded(t, t.Context()), "job", nothing), "WithoutQuarantine")
}

// The whole API works on miniredis, which users put in their unit tests.
func TestMiniredis(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			var addrs []string
			for range size {
				addrs = append(addrs, miniredis.RunT(t).Addr())
			}
			useEverything(t, func() *redlock.Locker { return openMiniredis(t, addrs...) })
		})
	}
}

// FlushAll between tests frees a lock and a job, and starts no quarantine.
func TestMiniredisFlush(t *testing.T) {
	t.Parallel()
	mini := miniredis.RunT(t)
	l, ctx := openMiniredis(t, mini.Addr()), t.Context()
	for range 2 {
		lease, err := l.TryAcquire(ctx, "job", longTTL)
		require.NoError(t, err)
		ran, err := l.Once(ctx, "tick", long, nothing, redlock.WithMaxWait(0))
		require.NoError(t, err)
		assert.True(t, ran)

		mini.FlushAll()
		assert.ErrorIs(t, lease.Extend(ctx), redlock.ErrLost)
		require.ErrorIs(t, lease.Release(ctx), redlock.ErrLost)
		mini.FlushAll()
	}
}

// The fence works on miniredis, with tokens of real size.
func TestMiniredisFence(t *testing.T) {
	t.Parallel()
	store := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer store.Close()
	ctx, token := t.Context(), time.Now().UnixMicro()

	_, err := redlock.FencedGet(ctx, store, "key", token)
	require.ErrorIs(t, err, redis.Nil)
	require.NoError(t, redlock.FencedSet(ctx, store, "key", token, "new"))
	require.ErrorIs(t, redlock.FencedSet(ctx, store, "key", token-1, "old"), redlock.ErrFenced)
	value, err := redlock.FencedGet(ctx, store, "key", token)
	require.NoError(t, err)
	assert.Equal(t, "new", value)
}
