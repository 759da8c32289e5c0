package locks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// Naive is the lock that people write first.
func Naive() lock.Contender {
	return onOneMaster("naive", "SETNX, then EXPIRE; released by a bare DEL", setThenExpire, bareDelete)
}

// Single is the textbook lock on one master. It does not renew.
func Single() lock.Contender {
	return onOneMaster("single", "SET NX PX on one master; released by compare-and-delete", setWithExpiry, compareAndDelete)
}

// SingleWait is Single, holding the lock only once a replica has acknowledged it.
func SingleWait() lock.Contender {
	c := onOneMaster("single-wait", "single, then WAIT 1 on the same connection", setAndWait, compareAndDelete)
	c.NeedsReplica = true
	return c
}

// claim is one attempt on one key.
type claim struct {
	master     redis.UniversalClient
	key, value string
	ttl        time.Duration
}

func setThenExpire(ctx context.Context, c claim) (bool, error) {
	set, err := c.master.Do(ctx, "SETNX", c.key, c.value).Bool()
	if err != nil || !set {
		return false, err
	}
	return true, c.master.PExpire(ctx, c.key, c.ttl).Err()
}

func setWithExpiry(ctx context.Context, c claim) (bool, error) {
	err := c.master.Do(ctx, "SET", c.key, c.value, "NX", "PX", c.ttl.Milliseconds()).Err()
	if errors.Is(err, redis.Nil) { // the key exists
		return false, nil
	}
	return err == nil, err
}

var errNotReplicated = errors.New("no replica acknowledged the lock")

func setAndWait(ctx context.Context, c claim) (bool, error) {
	// WAIT covers the writes of its own connection only. On another one from the
	// pool it would succeed at once.
	conn, err := c.conn(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	set, err := conn.SetNX(ctx, c.key, c.value, c.ttl).Result()
	if err != nil || !set {
		return false, err
	}
	replicas, err := conn.Wait(ctx, 1, min(c.ttl/4, 500*time.Millisecond)).Result()
	if err == nil && replicas == 0 {
		err = errNotReplicated
	}
	if err != nil {
		return false, errors.Join(err, compareAndDelete(ctx, c))
	}
	return true, nil
}

// conn returns one connection to the master of the key.
func (c claim) conn(ctx context.Context) (*redis.Conn, error) {
	cluster, ok := c.master.(*redis.ClusterClient)
	if !ok {
		return c.master.(*redis.Client).Conn(), nil
	}
	master, err := cluster.MasterForKey(ctx, c.key)
	if err != nil {
		return nil, err
	}
	return master.Conn(), nil
}

func bareDelete(ctx context.Context, c claim) error {
	return c.master.Del(ctx, c.key).Err()
}

func compareAndDelete(ctx context.Context, c claim) error {
	const script = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
	return c.master.Eval(ctx, script, []string{c.key}, c.value).Err()
}

// onOneMaster is the lock that is taken and freed in these ways.
func onOneMaster(name, summary string, take func(context.Context, claim) (bool, error), free func(context.Context, claim) error) lock.Contender {
	return lock.Contender{Name: name, Summary: summary, Cluster: true, NeverRenews: true, Open: func(cfg lock.Config) (lock.Client, error) {
		if cfg.SentinelMaster == "" && !cfg.Cluster && len(cfg.Addrs) != 1 {
			return nil, fmt.Errorf("a lock on one master needs one address, not %d", len(cfg.Addrs))
		}
		return &singleClient{dial(cfg), cfg, take, free}, nil
	}}
}

type singleClient struct {
	Nodes
	cfg  lock.Config
	take func(context.Context, claim) (bool, error)
	free func(context.Context, claim) error
}

func (s *singleClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	c := claim{s.Nodes[0], name, newValue(s.cfg), s.cfg.TTL}
	set, err := s.take(ctx, c)
	observe(s.cfg, lock.Round{Votes: []history.Vote{voteOf(set, err)}})
	switch {
	case err != nil:
		return nil, err
	case !set:
		return nil, lock.ErrHeld
	}
	return Release(func(ctx context.Context) error { return s.free(ctx, c) }), nil
}
