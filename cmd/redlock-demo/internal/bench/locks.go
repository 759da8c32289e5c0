package bench

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// The contenders that run on the benchmark's own Redis servers.
const (
	lockRedlock    = "redlock"
	lockOneNode    = "redlock-one-node"
	lockThreeNodes = "redlock-3-nodes"
	lockCluster    = "redlock-cluster"
	lockRedsync    = "redsync"
	lockFailFast   = "redsync-failfast"
	lockRueidis    = "rueidislock"
	lockRedislock  = "redislock"
)

// ttl is redlock's default, given to the contenders that have none.
const ttl = 10 * time.Second

// redisLocks are each used as their authors would, with default go-redis clients and no more
// bookkeeping than they need. The adapters of package locks also watch and record.
var redisLocks = map[string]struct {
	topology servers.Topology
	open     func(lock.Config) (lock.Client, error)
}{
	lockRedlock:    {servers.Topology{Masters: 5}, openRedlock},
	lockThreeNodes: {servers.Topology{Masters: 3}, openRedlock},
	lockOneNode:    {servers.Topology{Masters: 1}, openRedlock},
	lockCluster:    {cluster, openRedlockOnCluster},
	lockRedsync:    {servers.Topology{Masters: 5}, redsyncOpener(false)},
	lockFailFast:   {servers.Topology{Masters: 5}, redsyncOpener(true)},
	lockRueidis:    {servers.Topology{Masters: 1}, openRueidis},
	lockRedislock:  {servers.Topology{Masters: 1}, openRedislock},
	lockPHPServe:   {topology: servers.Topology{Masters: 3}}, // PHP is their client
	lockPHPRecipe:  {topology: servers.Topology{Masters: 3}},
}

// cluster has no replicas, as the plain nodes have none. It keeps Redis's default
// node timeout, so that a busy machine does not pass for a failure.
var cluster = servers.Topology{Cluster: true, Masters: 3, Config: servers.Config{Args: []string{"--cluster-node-timeout", "15000"}}}

// A plainLocker is a lock.Client made of two functions.
type plainLocker struct {
	acquire func(context.Context, string) (locks.Release, error)
	close   func() error
}

func (l plainLocker) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	return l.acquire(ctx, name)
}
func (l plainLocker) Close() error { return l.close() }

// dial returns go-redis clients with default options.
func dial(addrs ...string) (all locks.Nodes) {
	for _, addr := range addrs {
		all = append(all, redis.NewClient(&redis.Options{Addr: addr}))
	}
	return all
}

type redlockLocker struct {
	*redlock.Locker
	nodes   locks.Nodes
	options []redlock.LockOption // of every TryAcquire
}

func openRedlock(cfg lock.Config) (lock.Client, error) { return newRedlock(dial(cfg.Addrs...), cfg) }

func openRedlockOnCluster(cfg lock.Config) (lock.Client, error) {
	return newRedlock(locks.Nodes{redis.NewClusterClient(&redis.ClusterOptions{Addrs: cfg.Addrs})}, cfg)
}

func newRedlock(all locks.Nodes, cfg lock.Config) (lock.Client, error) {
	locker, err := redlock.New(all)
	if err != nil {
		return nil, errors.Join(err, all.Close())
	}
	l := &redlockLocker{Locker: locker, nodes: all}
	if cfg.NewServers {
		if err := locks.InitRedlock(cfg.Context, locker); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// with returns the same locker with other options.
func (l *redlockLocker) with(options ...redlock.LockOption) *redlockLocker {
	return &redlockLocker{l.Locker, l.nodes, options}
}

func (l *redlockLocker) Close() error { return errors.Join(l.Locker.Close(), l.nodes.Close()) }

func (l *redlockLocker) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	return l.Acquire(ctx, name, l.options...)
}

func redsyncOpener(failFast bool) func(lock.Config) (lock.Client, error) {
	// With its default of 32 tries, redsync would give up on a hot name.
	options := []redsync.Option{redsync.WithFailFast(failFast), redsync.WithTries(math.MaxInt)}
	return func(cfg lock.Config) (lock.Client, error) {
		all := dial(cfg.Addrs...)
		var pools []redsyncredis.Pool
		for _, c := range all {
			pools = append(pools, goredis.NewPool(c))
		}
		mutexes := redsync.New(pools...)
		return plainLocker{close: all.Close, acquire: func(ctx context.Context, name string) (locks.Release, error) {
			mutex := mutexes.NewMutex(name, options...)
			return func(ctx context.Context) error {
				_, err := mutex.UnlockContext(ctx)
				return err
			}, mutex.LockContext(ctx)
		}}, nil
	}
}

func openRueidis(cfg lock.Config) (lock.Client, error) {
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: cfg.Addrs, ForceSingleClient: true},
		// One key instead of three: on one server the others add only work.
		KeyMajority:    1,
		NoLoopTracking: true,
		// This is also its request timeout, and the default of 20 ms fails
		// requests that only queue behind 255 others.
		TryNextAfter: ttl,
	})
	return plainLocker{
		close: func() error { locker.Close(); return nil },
		acquire: func(ctx context.Context, name string) (locks.Release, error) {
			_, unlock, err := locker.WithContext(ctx, name)
			return func(context.Context) error { unlock(); return nil }, err
		},
	}, err
}

func openRedislock(cfg lock.Config) (lock.Client, error) {
	all := dial(cfg.Addrs...)
	client, options := redislock.New(all[0]), &redislock.Options{RetryStrategy: redislock.LinearBackoff(10 * time.Millisecond)}
	return plainLocker{close: all.Close, acquire: func(ctx context.Context, name string) (locks.Release, error) {
		held, err := client.Obtain(ctx, name, ttl, options)
		return held.Release, err
	}}, nil
}
