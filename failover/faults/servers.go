package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A step is done to one server.
type step func(*servers.Server, context.Context) error

// serverSteps returns the harm of a fault that treats all of its servers alike, and its undoing if it has one.
func (f Fault) serverSteps() (harm, undo step) {
	switch f.Kind {
	case Kill:
		return act(servers.Kill), act(servers.Empty)
	case Restart:
		return act(servers.Empty), nil
	case StaleRestart:
		return (*servers.Server).Snapshot, act(servers.FromSnapshot)
	case Freeze:
		return act(servers.Pause), act(servers.Resume)
	case Flush:
		return func(s *servers.Server, ctx context.Context) error { return s.Client().FlushAll(ctx).Err() }, nil
	case Evict:
		return evict, nil
	case DeleteKeys:
		return onKeys(f.Keys, "return redis.call('DEL', KEYS[1])"), nil
	case ClockJump:
		return steerClock(f.Delay, 1), steerClock(-f.Delay, 1)
	case ClockRate:
		return steerClock(0, f.Rate), steerClock(0, 1/f.Rate)
	case ReplicaLag:
		return (*servers.Server).HoldReplication, (*servers.Server).ResumeReplication
	case Promote, Failover:
		return (*servers.Server).Promote, nil
	case Takeover:
		return (*servers.Server).TakeOver, nil
	}
	return nil, nil
}

func (f Fault) onEach(ctx context.Context, do step) error {
	if do == nil {
		return nil
	}
	var all errgroup.Group
	for _, s := range f.Servers {
		all.Go(func() error { return do(s, ctx) })
	}
	return all.Wait()
}

func act(action servers.Action) step {
	return func(s *servers.Server, ctx context.Context) error { return s.Do(ctx, action) }
}

// evict lowers the memory limit until Redis itself has thrown out every key that it may.
// Then the burst passes, so that the next holder's key is not evicted as well.
func evict(s *servers.Server, ctx context.Context) error {
	if err := s.Client().Do(ctx, "CONFIG", "SET", "maxmemory-policy", "volatile-ttl", "maxmemory", 1).Err(); err != nil {
		return err
	}
	err := proc.Poll(ctx, func(ctx context.Context) error {
		keyspace, err := s.Client().Info(ctx, "keyspace").Result()
		if strings.Contains(keyspace, "expires=") && !strings.Contains(keyspace, "expires=0") {
			return fmt.Errorf("%s still has keys to evict", s.Addr())
		}
		return err
	})
	return errors.Join(err, s.Client().ConfigSet(ctx, "maxmemory", "0").Err())
}

// onKeys runs a script for each key that matches pattern: one by one, as a Cluster demands.
func onKeys(pattern, script string, args ...any) step {
	return func(s *servers.Server, ctx context.Context) error {
		keys, err := s.Client().Keys(ctx, pattern).Result()
		for _, key := range keys {
			err = cmp.Or(err, s.Client().Eval(ctx, script, []string{key}, args...).Err())
		}
		return err
	}
}

// shortenExpiry does to a key what a harmed clock would: ARGV has the step in ms, and the rate.
const shortenExpiry = `local left = redis.call('PTTL', KEYS[1])
if left < 0 then return 0 end
return redis.call('PEXPIRE', KEYS[1], math.floor((left - ARGV[1]) / ARGV[2]))`

// steerClock emulates the fault on a server whose clock is real.
func steerClock(ahead time.Duration, rate float64) step {
	return func(s *servers.Server, ctx context.Context) error {
		if s.Clock != nil {
			return s.Clock.Steer(ahead, rate)
		}
		return onKeys("*", shortenExpiry, ahead.Milliseconds(), rate)(s, ctx)
	}
}

// beginReshard leaves slot half-way, with one of its keys on the new master.
func beginReshard(ctx context.Context, slot int, to *servers.Server) (Heal, error) {
	// Replicas do not know of a move, so a failover in a stall of the machine would leave it beyond finishing.
	if err := to.Cluster.AllowFailovers(ctx, false); err != nil {
		return nil, err
	}
	move, err := to.Cluster.BeginMove(ctx, slot, to)
	if err != nil {
		return nil, err
	}
	heal := func(ctx context.Context) error {
		return errors.Join(move.Finish(ctx), to.Cluster.AllowFailovers(ctx, true))
	}
	keys, err := move.From.Client().ClusterGetKeysInSlot(ctx, slot, 1).Result()
	if len(keys) == 0 {
		return heal, err
	}
	return heal, move.Migrate(ctx, keys...)
}
