package chaos

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/testfleet"
)

// aroundSingle is the lock on one master, with each attempt left to around.
func aroundSingle(around func(cfg lock.Config, try func() (lock.Lease, error)) (lock.Lease, error)) lock.Contender {
	return lock.Contender{Name: "wrapped", Open: func(cfg lock.Config) (lock.Client, error) {
		client, err := named("single").Open(cfg)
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

type briefLease struct {
	lock.Lease
	until time.Time
}

func (l briefLease) ValidUntil() time.Time { return l.until }

func TestLeasesTooShortToWorkUnderAreNoProgress(t *testing.T) {
	t.Parallel()
	brief := aroundSingle(func(_ lock.Config, try func() (lock.Lease, error)) (lock.Lease, error) {
		lease, err := try()
		return briefLease{lease, time.Now().Add(ttl / 20)}, err
	})
	got := play(t, Config{Contender: brief, Duration: minDuration, patience: 2 * ttl})
	assert.Positive(t, got.Checks[Progress])
}

func TestALockThatSitsOutTheFaultsHasNotSurvivedThem(t *testing.T) {
	t.Parallel()
	// Each fault puts the waking off, since a busy machine plays the schedule late.
	var wakes atomic.Pointer[time.Time]
	snooze := func(Status) { wakes.Store(new(time.Now().Add(shortRun + 2*ttl))) }
	snooze(Status{})
	sleeper := aroundSingle(func(_ lock.Config, try func() (lock.Lease, error)) (lock.Lease, error) {
		if time.Now().Before(*wakes.Load()) {
			return nil, errors.New("not ready")
		}
		return try()
	})
	got := play(t, Config{Contender: sleeper, Duration: shortRun, Progress: snooze})
	assert.Positive(t, got.Checks[Progress])
}

// mapClient excludes the clients of one process, and never asks a server.
type mapClient struct{ held *sync.Map }

type mapLease struct {
	*fakeLease
	release func()
}

func (l mapLease) Release(context.Context) error { l.release(); return nil }

func (c mapClient) TryAcquire(_ context.Context, name string) (lock.Lease, error) {
	if _, held := c.held.LoadOrStore(name, true); held {
		return nil, lock.ErrHeld
	}
	return mapLease{&fakeLease{ctx: context.Background()}, func() { c.held.Delete(name) }}, nil
}

func (mapClient) Close() error { return nil }

func TestALockThatIgnoresTheServersDoesNotPass(t *testing.T) {
	t.Parallel()
	testfleet.Backend(t)
	client := mapClient{new(sync.Map)}
	c := lock.Contender{Name: "map", Open: func(lock.Config) (lock.Client, error) { return client, nil }}
	_, err := Run(t.Context(), Config{Contender: c, Duration: minDuration})
	assert.ErrorContains(t, err, "no key on the servers")
}

// To its clients, a node that gets no processor time is one under CLIENT PAUSE.
func TestAStalledMachineIsNotBlamedOnTheLock(t *testing.T) {
	t.Parallel()
	const patience = 6 * time.Second
	var stall sync.Once
	c := aroundSingle(func(cfg lock.Config, try func() (lock.Lease, error)) (lock.Lease, error) {
		stall.Do(func() {
			node := redis.NewClient(&redis.Options{Addr: cfg.Addrs[0]})
			defer node.Close()
			assert.NoError(t, node.ClientPause(t.Context(), minDuration+patience+ttl).Err())
		})
		return try()
	})
	seed := int64(0)
	for len(newSchedule(seed, minDuration)) > 0 { // a restart would end the pause
		seed++
	}
	got := play(t, Config{Contender: c, Seed: seed, Duration: minDuration, patience: patience})
	assert.Zero(t, got.Checks[Progress], got.Findings)
}
