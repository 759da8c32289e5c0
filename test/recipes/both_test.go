package recipes

import (
	"context"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

func TestBothLocksExcludeTheOldAndTheNewOnACluster(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testfleet.StartCluster(t, testfleet.WithShape(3, 0))
	nodes := []redis.UniversalClient{cluster.Client()}
	_, err := besideRedsync(nodes)
	require.ErrorContains(t, err, "take both locks")

	testlock.Init(t, nodes)
	open := func() *redlock.Locker {
		locker, err := redlock.New(nodes, redlock.WithNodeTimeout(10*time.Second))
		require.NoError(t, err)
		t.Cleanup(func() { locker.Close() })
		return locker
	}
	old, moving, moved := redsync.New(goredis.NewPool(cluster.Client())), open(), open()
	mutex := old.NewMutex("job", redsync.WithExpiry(time.Minute))

	require.NoError(t, underBothLocks(ctx, old, moving, "job", func(ctx context.Context) error {
		assert.Error(t, mutex.TryLockContext(ctx))
		_, err := moved.TryAcquire(t.Context(), "job")
		assert.ErrorIs(t, err, redlock.ErrHeld)
		return nil
	}))

	requireKeptOut := func() {
		brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		require.Error(t, underBothLocks(brief, old, moving, "job", func(context.Context) error { return nil }))
	}
	require.NoError(t, mutex.LockContext(ctx))
	requireKeptOut()
	_, err = mutex.UnlockContext(ctx)
	require.NoError(t, err)
	_, err = moved.Acquire(ctx, "job")
	require.NoError(t, err)
	requireKeptOut()
}
