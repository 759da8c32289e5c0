package recipes

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// onTick is what your scheduler calls on every host, once a period.
func onTick(ctx context.Context, locker *redlock.Locker, period time.Duration, job func(context.Context) error) error {
	_, err := locker.Every(ctx, "report", period, func(ctx context.Context, _ *redlock.Lease) error {
		return job(ctx)
	})
	return err
}
