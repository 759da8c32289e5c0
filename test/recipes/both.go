package recipes

import (
	"context"
	"errors"

	"github.com/go-redsync/redsync/v4"

	"github.com/quorumlock/quorumlock/redlock"
)

// underBothLocks keeps out services that take only the old lock, and those that take only the new one.
func underBothLocks(ctx context.Context, old *redsync.Redsync, locker *redlock.Locker, name string, work func(context.Context) error) error {
	return locker.Do(ctx, name, func(ctx context.Context, _ *redlock.Lease) error {
		mutex := old.NewMutex(name)
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		// Nothing renews the old lock, so the work has to end with it.
		bounded, cancel := context.WithDeadline(ctx, mutex.Until())
		defer cancel()
		err := work(bounded)
		_, unlockErr := mutex.UnlockContext(context.WithoutCancel(ctx))
		return errors.Join(err, unlockErr)
	})
}
