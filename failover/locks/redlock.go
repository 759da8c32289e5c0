package locks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// Redlock is this module's lock. Its rejoin delay is the least that is safe, so that a run
// can sit out a quarantine: one TTL, plus a Cluster's node timeout. Options in extra come last.
func Redlock(extra ...redlock.Option) lock.Contender {
	return lock.Contender{
		Name:    "redlock",
		Summary: "this library's quorum lock, with a fenced resource",
		Quorum:  true,
		Cluster: true,
		Open:    func(cfg lock.Config) (lock.Client, error) { return openRedlock(cfg, extra) },
	}
}

type redlockClient struct {
	locker   *redlock.Locker
	nodes    []redis.UniversalClient
	lockOpts []redlock.LockOption
}

func openRedlock(cfg lock.Config, extra []redlock.Option) (lock.Client, error) {
	c := &redlockClient{lockOpts: []redlock.LockOption{redlock.WithTTL(cfg.TTL), redlock.WithMaxWait(cfg.MaxWait)}}
	if cfg.NoRenewal {
		c.lockOpts = append(c.lockOpts, redlock.WithoutRenewal())
	}
	if cfg.Owner != "" {
		c.lockOpts = append(c.lockOpts, redlock.WithOwner(cfg.Owner))
	}
	rejoinDelay := cfg.TTL
	if cfg.Cluster {
		rejoinDelay += servers.NodeTimeout
	}
	opts := []redlock.Option{redlock.WithRejoinDelay(rejoinDelay)}
	if cfg.DriftFactor != 0 {
		opts = append(opts, redlock.WithDriftFactor(cfg.DriftFactor))
	}
	if cfg.Observe != nil {
		opts = append(opts, redlock.WithObserver(func(e redlock.Event) { relay(e, cfg.Observe) }))
	}
	opts = append(opts, extra...)
	var err error
	if cfg.MaxWait > 0 {
		// Nobody counts the requests of a wait. So this runs more of the library: on
		// go-redis clients that resend commands.
		c.locker, err = redlock.Open(addresses(cfg), opts...)
	} else {
		c.nodes = dial(cfg)
		c.locker, err = redlock.New(c.nodes, opts...)
	}
	if err != nil {
		return nil, errors.Join(err, closeAll(c.nodes))
	}
	return c, nil
}

// addresses returns cfg's servers as a user would name them.
func addresses(cfg lock.Config) []string {
	if cfg.Cluster {
		return []string{servers.ClusterURL(cfg.Addrs)}
	}
	return cfg.Addrs
}

func relay(e redlock.Event, observe func(lock.Round)) {
	if e.Kind == redlock.EventRenewed {
		observe(lock.Round{Renewal: true, ValidUntil: e.ValidUntil})
	}
	if e.Kind != redlock.EventAcquired && e.Kind != redlock.EventRefused {
		return
	}
	var round lock.Round
	for _, v := range e.Votes {
		vote := history.Vote{Outcome: string(v.Outcome)}
		if v.Outcome == redlock.VoteQuarantined {
			vote.Detail = fmt.Sprintf("for another %v", v.Quarantine.Round(time.Millisecond))
		} else if v.Err != nil {
			vote.Detail = v.Err.Error()
		}
		round.Votes = append(round.Votes, vote)
	}
	// On a refusal the sum is worth showing only if it is the reason.
	validity := history.Validity{TTL: e.TTL, Elapsed: e.Elapsed, Drift: e.Drift}
	if e.Kind == redlock.EventAcquired || (e.TTL > 0 && validity.Left() <= 0) {
		round.Validity = &validity
	}
	observe(round)
}

func (c *redlockClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	return c.acquire(ctx, name, c.lockOpts)
}

// TryPermits is TryAcquire for one of n permits, or for all of them.
func (c *redlockClient) TryPermits(ctx context.Context, name string, n int, all bool) (lock.Lease, error) {
	share := redlock.WithPermits(n)
	if all {
		share = redlock.WithAllPermits(n)
	}
	return c.acquire(ctx, name, append([]redlock.LockOption{share}, c.lockOpts...))
}

func (c *redlockClient) acquire(ctx context.Context, name string, opts []redlock.LockOption) (lock.Lease, error) {
	lease, err := c.locker.Acquire(ctx, name, opts...)
	switch {
	case errors.Is(err, redlock.ErrHeld):
		return nil, fmt.Errorf("%w: %w", lock.ErrHeld, err)
	case err != nil:
		return nil, err
	}
	return lease, nil
}

// Quarantines says for how long each node's vote does not count, or nothing if ctx ends.
func (c *redlockClient) Quarantines(ctx context.Context) []time.Duration {
	health, _ := c.locker.Check(ctx)
	var left []time.Duration
	for _, n := range health.Nodes {
		left = append(left, n.Quarantine)
	}
	return left
}

func (c *redlockClient) Close() error { return errors.Join(c.locker.Close(), closeAll(c.nodes)) }
