package lock

import (
	"context"
	"maps"
	"math"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

// A Cluster alone has three votes, and beside a server only its middle slot votes. So a holder on
// the outer slots and one on the middle slot and the server would never meet.
func TestListWithAnotherShareOfAClusterAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	c, server := newCluster(t, shards(3)), newFleet(t, 1)
	testlock.Init(t, []redis.UniversalClient{c.redis.Client()})
	established, middle := c.locker(briefDelay), c.redis.Master(middleSlot).Client()
	first := c.hold(established, "job", shortTTL)
	key := c.stored(middleSlot, "job")
	require.NoError(t, first.Release(c.ctx))
	await(t, "the middle slot is taken", func() bool { return middle.SetNX(c.ctx, key, "foreign", long).Val() })
	established.take("job", redlock.WithoutRenewal())
	established.inspect("job") // the middle slot has refused by now
	require.NoError(t, middle.Del(c.ctx, key).Err())

	newcomer := c.lockerOn(append([]redis.UniversalClient{c.redis.Client()}, server.Clients()...), briefDelay)
	_, err := newcomer.Acquire(c.ctx, "job", shortTTL, redlock.WithMaxWait(2*short))
	assert.Error(t, err, "two holders at once")
}

// After a rolling restart, every node is younger than the newcomer's rejoin delay.
func TestLongerRejoinDelayFoundsNoFleetInUse(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.Restart(servers.Empty, 0, 1)
	f.lockerWithoutNode(2).take("once both vote", shortTTL)
	holder := f.lockerWithoutNode(0)
	holder.take("job", shortTTL)
	holder.die()
	f.Restart(servers.Empty, 2)

	requireNoQuorum(t, f.locker().refusal("job", shortTTL))
}

func TestAnotherRejoinDelayIsRefused(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	lease := f.locker().hold("job")

	err := f.locker(briefDelay).refusal("other", shortTTL)
	requireNoQuorum(t, err)
	assert.ErrorContains(t, err, "1.5s")
	assert.ErrorContains(t, err, "30s")
	assert.NoError(t, lease.Extend(f.ctx))
}

func TestLongestDurationsMeanNoLimit(t *testing.T) {
	t.Parallel()
	endless := []redlock.LockOption{redlock.WithMaxWait(math.MaxInt64), redlock.WithMaxHold(math.MaxInt64), shortTTL}
	calls := maps.Clone(allCalls)
	calls["a permit"] = func(ctx context.Context, l *locker, fn func(context.Context, *redlock.Lease) error, opts ...redlock.LockOption) error {
		return l.Do(ctx, "job", fn, append(opts, oneOfTwo)...)
	}
	forEachCall(t, calls, func(t *testing.T, l *locker, call lockCall) {
		busy := l.f.locker().hold("job")
		bystander := l.take("bystander", shortTTL)
		waiter := background(func() error {
			return call(l.f.ctx, l, func(ctx context.Context, lease *redlock.Lease) error {
				for first := lease.ValidUntil(); ctx.Err() == nil && lease.ValidUntil().Equal(first); {
					time.Sleep(5 * time.Millisecond)
				}
				return ctx.Err()
			}, endless...)
		})
		l.awaitEvents("job", redlock.EventRefused, 1)

		first := bystander.ValidUntil()
		await(t, "the other lease is renewed or lost", func() bool { return bystander.ValidUntil().After(first) || time.Now().After(first) })
		require.True(t, bystander.ValidUntil().After(first), "the locker's timers have stopped")
		require.Empty(t, waiter)
		require.NoError(t, busy.Release(l.f.ctx))
		assert.NoError(t, receive(t, waiter))
	})
}
