package lock

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
)

func (f *fleet) redsync() *redsync.Redsync {
	var pools []redsyncredis.Pool
	for _, client := range f.Clients() {
		pools = append(pools, goredis.NewPool(client))
	}
	return redsync.New(pools...)
}

// With an empty prefix, this lock and redsync each keep the other out.
func TestRedsyncAndRedlockExcludeEachOther(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5).init(redlock.WithPrefix(""))
	l := f.locker(redlock.WithPrefix(""))
	mutex := f.redsync().NewMutex("job", redsync.WithExpiry(long))

	require.NoError(t, mutex.TryLockContext(f.ctx))
	requireHeld(t, l.refusal("job"))
	waiter := l.queue(f.ctx, "job")
	_, err := mutex.UnlockContext(f.ctx)
	require.NoError(t, err)
	lease := f.granted(waiter)

	var taken *redsync.ErrTaken
	require.ErrorAs(t, mutex.TryLockContext(f.ctx), &taken)
	require.NoError(t, lease.Extend(f.ctx), "redsync's rollback left our keys alone")
	require.NoError(t, lease.Release(f.ctx))
	require.NoError(t, mutex.LockContext(f.ctx))
}

// Under contention from both libraries there is never a second holder, and all get through.
func TestRedsyncAndRedlockUnderContention(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5).init(redlock.WithPrefix(""))
	const workers, turns = 3, 15
	var (
		section criticalSection
		group   errgroup.Group
	)
	for range workers {
		l := f.locker(redlock.WithPrefix(""))
		group.Go(func() error {
			return repeat(turns, func() error {
				return l.Do(f.ctx, "job", func(context.Context, *redlock.Lease) error { return section.pass() }, longTTL)
			})
		})
		mutex := f.redsync().NewMutex("job", redsync.WithExpiry(long), redsync.WithTries(1e6), redsync.WithRetryDelay(10*time.Millisecond))
		group.Go(func() error {
			return repeat(turns, func() error {
				if err := mutex.LockContext(f.ctx); err != nil {
					return err
				}
				err := section.pass()
				if ok, unlockErr := mutex.UnlockContext(f.ctx); !ok {
					return fmt.Errorf("redsync lost its keys: %w", unlockErr)
				}
				return err
			})
		})
	}
	require.NoError(t, group.Wait())
	assert.EqualValues(t, 2*workers*turns, section.passes.Load())
}
