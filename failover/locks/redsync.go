package locks

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

const redsyncDriftFactor = 0.01 // its default

// Redsync is go-redsync with the watchdog that its API leaves to the caller: it
// extends at a third of the TTL and stops at Until().
func Redsync() lock.Contender {
	return lock.Contender{
		Name:    "redsync",
		Summary: "go-redsync's quorum lock; extends, and stops at Until()",
		Quorum:  true,
		Cluster: true, // where it is one node, so a quorum of one
		Open: func(cfg lock.Config) (lock.Client, error) {
			return &redsyncClient{cfg, dial(cfg)}, nil
		},
	}
}

type redsyncClient struct {
	cfg lock.Config
	Nodes
}

// nodeTimeout replaces redsync's twentieth of the TTL, which a busy machine would
// exceed at the short TTLs used here.
func (c *redsyncClient) nodeTimeout() time.Duration { return min(c.cfg.TTL/3, time.Second) }

func (c *redsyncClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	votes := make([]history.Vote, len(c.Nodes))
	pools := make([]redsyncredis.Pool, len(c.Nodes))
	for i, node := range c.Nodes {
		pools[i] = watchedPool{goredis.NewPool(node), &votes[i]}
	}
	ttl, factor := c.cfg.TTL, cmp.Or(c.cfg.DriftFactor, redsyncDriftFactor)
	mutex := redsync.New(pools...).NewMutex(name, redsync.WithExpiry(ttl), redsync.WithDriftFactor(factor),
		redsync.WithGenValueFunc(func() (string, error) { return newValue(c.cfg), nil }),
		redsync.WithTimeoutFactor(c.nodeTimeout().Seconds()/ttl.Seconds()))

	start := time.Now()
	if err := mutex.TryLockContext(ctx); err != nil {
		observe(c.cfg, lock.Round{Votes: votes})
		if blocked(votes) {
			return nil, fmt.Errorf("%w: %w", lock.ErrHeld, err)
		}
		return nil, err
	}
	validity := history.Validity{TTL: ttl, Elapsed: time.Since(start), Drift: time.Duration(float64(ttl) * factor)}
	observe(c.cfg, lock.Round{Votes: votes, Validity: &validity})
	lease := NewLease(0, mutex.Until(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, c.nodeTimeout())
		defer cancel()
		_, err := mutex.UnlockContext(ctx)
		return err
	})
	return lease.KeepAlive(c.cfg, func(ctx context.Context) (time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, c.nodeTimeout())
		defer cancel()
		if extended, err := mutex.ExtendContext(ctx); !extended {
			return time.Time{}, cmp.Or(err, redsync.ErrExtendFailed)
		}
		return mutex.Until(), nil
	}), nil
}

// blocked reports whether a quorum answered and somebody's key was in the way.
func blocked(votes []history.Vote) bool {
	count := map[string]int{}
	for _, v := range votes {
		count[v.Outcome]++
	}
	return count[held] > 0 && count[held]+count[granted] > len(votes)/2
}

// watchedPool notes a node's answer to SET NX, which redsync does not reveal.
type watchedPool struct {
	redsyncredis.Pool
	vote *history.Vote
}

func (p watchedPool) Get(ctx context.Context) (redsyncredis.Conn, error) {
	conn, err := p.Pool.Get(ctx)
	return watchedConn{conn, p.vote}, err
}

type watchedConn struct {
	redsyncredis.Conn
	vote *history.Vote
}

func (c watchedConn) SetNX(name, value string, expiry time.Duration) (bool, error) {
	set, err := c.Conn.SetNX(name, value, expiry)
	*c.vote = voteOf(set, err)
	return set, err
}
