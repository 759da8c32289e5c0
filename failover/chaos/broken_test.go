package chaos

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A fake is a client that leaves each attempt to a function. n is 0 for a plain lock.
type fake func(name string, n int, all bool) (lock.Lease, error)

func (f fake) TryAcquire(_ context.Context, name string) (lock.Lease, error) {
	return f(name, 0, false)
}
func (f fake) Close() error { return nil }

func (f fake) TryPermits(_ context.Context, name string, n int, all bool) (lock.Lease, error) {
	return f(name, n, all)
}

func (f fake) contender() lock.Contender {
	return lock.Contender{Name: "fake", Open: func(lock.Config) (lock.Client, error) { return f, nil }}
}

// aroundSingle is the lock on one master, with each attempt left to around.
func aroundSingle(around func(cfg lock.Config, try func() (lock.Lease, error)) (lock.Lease, error)) lock.Contender {
	return lock.Contender{Name: "wrapped", Open: func(cfg lock.Config) (lock.Client, error) {
		client, err := locks.Single().Open(cfg)
		return wrappedClient{client, cfg, around}, err
	}}
}

type wrappedClient struct {
	lock.Client
	cfg    lock.Config
	around func(lock.Config, func() (lock.Lease, error)) (lock.Lease, error)
}

func (c wrappedClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	return c.around(c.cfg, func() (lock.Lease, error) { return c.Client.TryAcquire(ctx, name) })
}

func TestALockThatGrantsEverybodyBreaksEveryRuleOfSafety(t *testing.T) {
	t.Parallel()
	generous := fake(func(string, int, bool) (lock.Lease, error) { return leaseFor(time.Hour), nil })
	got := play(t, Config{Contender: generous.contender(), OneServer: true, Duration: 3 * time.Second}, nil)
	for _, rule := range []check.Rule{check.Exclusion, check.Register, check.Permits, check.Alone} {
		assert.Positive(t, got.Checks[rule], rule)
	}
	assert.NotContains(t, got.Checks, check.TokenOrder)
}

func TestALockThatGrantsNobodyFailsToProgress(t *testing.T) {
	t.Parallel()
	stuck := fake(func(string, int, bool) (lock.Lease, error) { return nil, lock.ErrHeld })
	got := play(t, Config{Contender: stuck.contender(), OneServer: true, Duration: minDuration, patience: time.Millisecond}, nil)
	assert.Equal(t, map[check.Rule]int{Progress: clientCount * len(jobs)}, got.Checks)
	assert.Contains(t, got.Findings[0].Detail, "made no update")
	assert.Regexp(t, `exclusion .* not tested\n.*\n  register .* not tested\n`, got.Text(false), "no evidence is no pass")
}

func TestLeasesTooShortToWorkUnderAreNoProgress(t *testing.T) {
	t.Parallel()
	brief := aroundSingle(func(_ lock.Config, try func() (lock.Lease, error)) (lock.Lease, error) {
		lease, err := try()
		return locks.NewLease(0, time.Now().Add(ttl/20), func(ctx context.Context) error { return lease.Release(ctx) }), err
	})
	got := play(t, Config{Contender: brief, OneServer: true, Duration: minDuration, patience: 2 * ttl}, nil)
	assert.Positive(t, got.Checks[Progress])
}

func TestALockThatIgnoresTheServersDoesNotPass(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	var held sync.Map
	inProcess := fake(func(name string, _ int, _ bool) (lock.Lease, error) {
		if _, taken := held.LoadOrStore(name, true); taken {
			return nil, lock.ErrHeld
		}
		return locks.Release(func(context.Context) error { held.Delete(name); return nil }), nil
	})
	_, err := runSchedule(t.Context(), Config{Contender: inProcess.contender(), OneServer: true, Duration: minDuration}, nil)
	assert.ErrorIs(t, err, lock.ErrUnused)
}

// To its clients, a node that gets no processor time is one under CLIENT PAUSE. This one
// stays so for longer than the faults and the patience after them.
func TestAStarvedRunSaysSoAndBlamesNobody(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	const patience = 10 * time.Second
	var stall sync.Once
	c := aroundSingle(func(cfg lock.Config, try func() (lock.Lease, error)) (lock.Lease, error) {
		stall.Do(func() {
			node := redis.NewClient(&redis.Options{Addr: cfg.Addrs[0]})
			defer node.Close()
			assert.NoError(t, node.ClientPause(t.Context(), minEvidence+patience+ttl).Err())
		})
		return try()
	})
	result, err := runSchedule(t.Context(), Config{Contender: c, OneServer: true, Duration: minEvidence, patience: patience}, nil)
	require.ErrorIs(t, err, ErrNoVerdict, "%+v", result)
	assert.ErrorContains(t, err, "starved")
}
