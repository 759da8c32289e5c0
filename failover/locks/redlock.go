package locks

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

// Redlock is this module's lock. Its rejoin delay is the least that serves the TTL, so that a run
// can sit out a quarantine: one TTL, plus a Cluster's node timeout. Options in extra come last.
func Redlock(extra ...redlock.Option) lock.Contender {
	return lock.Contender{
		Name:    "redlock",
		Title:   "quorumlock",
		Summary: "this library's quorum lock, with a fenced resource",
		Quorum:  true,
		Cluster: true,
		Open:    func(cfg lock.Config) (lock.Client, error) { return openRedlock(cfg, extra) },
	}
}

type redlockClient struct {
	*redlock.Locker
	lockOpts []redlock.LockOption
}

func openRedlock(cfg lock.Config, extra []redlock.Option) (lock.Client, error) {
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
	locker, err := redlock.Open(addresses(cfg), append(opts, extra...)...)
	if err != nil {
		return nil, err
	}
	if cfg.NewServers {
		if err := InitRedlock(cfg.Context, locker); err != nil {
			return nil, errors.Join(err, locker.Close())
		}
	}
	lockOpts := []redlock.LockOption{redlock.WithTTL(cfg.TTL), redlock.WithMaxWait(cfg.MaxWait), redlock.WithOwner(cfg.Owner)}
	if cfg.NoRenewal {
		lockOpts = append(lockOpts, redlock.WithoutRenewal())
	}
	return redlockClient{locker, lockOpts}, nil
}

// InitRedlock lets servers that have just been started vote at once. Init needs an answer
// from every node in one round, which a busy machine can delay.
func InitRedlock(ctx context.Context, locker *redlock.Locker) error {
	return proc.Poll(ctx, locker.Init)
}

// addresses returns cfg's servers as a user would name them.
func addresses(cfg lock.Config) []string {
	switch {
	case cfg.Cluster:
		return []string{servers.ClusterURL(cfg.Addrs)}
	case cfg.SentinelMaster != "":
		query := url.Values{"master_name": {cfg.SentinelMaster}, "addr": cfg.Addrs[1:]}
		return []string{"redis+sentinel://" + cfg.Addrs[0] + "?" + query.Encode()}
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

func (c redlockClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	return c.acquire(ctx, name)
}

// TryPermits is TryAcquire for one of n permits, or for all of them.
func (c redlockClient) TryPermits(ctx context.Context, name string, n int, all bool) (lock.Lease, error) {
	if all {
		return c.acquire(ctx, name, redlock.WithAllPermits(n))
	}
	return c.acquire(ctx, name, redlock.WithPermits(n))
}

func (c redlockClient) acquire(ctx context.Context, name string, opts ...redlock.LockOption) (lock.Lease, error) {
	lease, err := c.Acquire(ctx, name, append(opts, c.lockOpts...)...)
	switch {
	case errors.Is(err, redlock.ErrHeld):
		return nil, fmt.Errorf("%w: %w", lock.ErrHeld, err)
	case err != nil:
		return nil, err
	}
	return lease, nil
}

// Quarantines says for how long each node's vote does not count, or nothing if ctx ends.
func (c redlockClient) Quarantines(ctx context.Context) []time.Duration {
	health, _ := c.Check(ctx)
	var left []time.Duration
	for _, n := range health.Nodes {
		left = append(left, n.Quarantine)
	}
	return left
}
