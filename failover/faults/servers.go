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
type step func(servers.Server, context.Context) error

// serverSteps returns the harm of a fault that treats all of its servers alike, and its undoing if it has one.
func (f Fault) serverSteps() (harm, undo step) {
	switch f.Kind {
	case Kill:
		return servers.Server.Kill, restart(servers.Empty)
	case Restart:
		return restart(servers.Empty), nil
	case StaleRestart:
		return servers.Server.Snapshot, restart(servers.FromSnapshot)
	case Freeze:
		return servers.Server.Pause, servers.Server.Resume
	case Flush:
		return func(s servers.Server, ctx context.Context) error { return s.Client().FlushAll(ctx).Err() }, nil
	case Evict:
		return evict, nil
	case DeleteKeys:
		return onKeys(f.Keys, "return redis.call('DEL', KEYS[1])"), nil
	case ClockJump:
		return jumpClock(f.Delay), jumpClock(-f.Delay)
	case ClockRate:
		return setClockRate(f.Rate), setClockRate(1)
	case ReplicaLag:
		return as(servers.Replica.HoldReplication), as(servers.Replica.ResumeReplication)
	case Promote:
		return as(promote), nil
	case Failover:
		return servers.Server.Promote, nil
	case Takeover:
		return as((*servers.Member).TakeOver), nil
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

// as makes a step of what only one kind of server can do.
func as[S servers.Server](do func(S, context.Context) error) step {
	return func(s servers.Server, ctx context.Context) error { return do(s.(S), ctx) }
}

func restart(data servers.Data) step {
	return func(s servers.Server, ctx context.Context) error { return s.Restart(ctx, data) }
}

func promote(r servers.Replica, ctx context.Context) error {
	if err := r.DropReplication(ctx); err != nil {
		return err
	}
	return r.Promote(ctx)
}

// evict lowers the memory limit until Redis itself has thrown out every key that it may.
// Then the burst passes, so that the next holder's key is not evicted as well.
func evict(s servers.Server, ctx context.Context) error {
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
	return func(s servers.Server, ctx context.Context) error {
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

// jumpClock and setClockRate emulate the fault on a server whose clock is real.
func jumpClock(d time.Duration) step {
	return func(s servers.Server, ctx context.Context) error {
		if err := s.JumpClock(ctx, d); !servers.IsUnavailable(err) {
			return err
		}
		return onKeys("*", shortenExpiry, d.Milliseconds(), 1)(s, ctx)
	}
}

func setClockRate(rate float64) step {
	return func(s servers.Server, ctx context.Context) error {
		if err := s.SetClockRate(ctx, rate); !servers.IsUnavailable(err) {
			return err
		}
		return onKeys("*", shortenExpiry, 0, rate)(s, ctx)
	}
}

// replaceFrozenMaster leaves a master that will wake up to its clients' requests before it
// hears that it was replaced.
func replaceFrozenMaster(ctx context.Context, master, replica servers.Server) (Heal, error) {
	if err := master.Pause(ctx); err != nil {
		return nil, err
	}
	return master.Resume, replica.(*servers.Member).TakeOver(ctx)
}

// beginReshard leaves slot half-way, with one of its keys on the new master.
func beginReshard(ctx context.Context, slot int, to *servers.Member) (Heal, error) {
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
