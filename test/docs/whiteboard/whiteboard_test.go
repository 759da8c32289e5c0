package whiteboard_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/test/docs/whiteboard"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

type client struct {
	*redis.Client
	ttl time.Duration
}

type lease struct {
	*locks.Lease
	held context.Context
}

func (l lease) Context() context.Context { return l.held }

func (c client) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	held, unlock, err := whiteboard.Lock(context.WithoutCancel(ctx), c.Client, name, c.ttl)
	if errors.Is(err, redis.Nil) {
		return nil, lock.ErrHeld
	} else if err != nil {
		return nil, err
	}
	return lease{locks.NewLease(0, time.Time{}, func(context.Context) error { unlock(); return nil }), held}, nil
}

func TestTheLockHoldsUntilItsMasterFails(t *testing.T) {
	testfleet.NeedRedis(t)
	contender := lock.Contender{Name: "whiteboard", MinTTL: 3 * time.Second, Open: func(cfg lock.Config) (lock.Client, error) {
		return client{cfg.RedisClients()[0], cfg.TTL}, nil
	}}
	for scenario, want := range map[string]history.Verdict{
		"slow-work":          history.Exclusive,
		"late-renewal":       history.Exclusive,
		"holder-partitioned": history.Exclusive,
		"master-failover":    history.TwoHolders,
	} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			r, err := failover.Run(t.Context(), scenario, contender, failover.Options{Backend: "process"})
			require.NoError(t, err)
			story := report.Palette{}.Story(r)
			assert.Equal(t, want, r.Verdict, story)
			if scenario == "slow-work" {
				assert.False(t, slices.ContainsFunc(r.Events, func(e history.Event) bool { return e.Kind == history.Lost }), story)
			}
		})
	}
}
