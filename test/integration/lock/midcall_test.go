package lock

import (
	"context"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// These faults have to strike inside one particular request of the library.

// before is a hook that runs ahead of each script call that carries op, whose name is at
// args[at]. An error stops the call.
type before struct {
	op  string
	run func(args []any, at int) error
}

func (before) DialHook(next redis.DialHook) redis.DialHook { return next }

func (before) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (b before) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if at := slices.Index(copyArgs(cmd.Args()), any(b.op)); at >= 0 {
			if err := b.run(cmd.Args(), at); err != nil {
				return err
			}
		}
		return next(ctx, cmd)
	}
}

// copyArgs follows the pointers into the storage that the library reuses.
func copyArgs(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, ok := arg.(*string); ok {
			args[i] = *text
		}
	}
	return args
}

func TestANodeWipedDuringFoundingStopsIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	l := f.locker()
	l.clients[2].AddHook(before{"seal", func([]any, int) error { return f.admin(2).FlushAll(f.ctx).Err() }})

	requireNoQuorum(t, l.Init(f.ctx))
	require.NoError(t, l.Close())
	assert.NotEmpty(t, f.admin(0).HGet(f.ctx, metaKey, "roster").Val(), "the founding began")
	for i := range f.Servers {
		assert.Equal(t, "0", f.admin(i).HGet(f.ctx, metaKey, "admitted").Val(), "node %d", i)
	}
}

func TestARefusalOfAResentAcquireStillGetsItsDelete(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	f.plant("job", "foreign")
	l := f.locker()
	var delayed atomic.Pointer[[]any]
	l.clients[0].AddHook(before{"acquire", func(args []any, _ int) error {
		if args = copyArgs(args); delayed.CompareAndSwap(nil, &args) {
			return io.EOF
		}
		return nil
	}})
	// The first copy arrives after the second was refused, and finds the lock free.
	var stored atomic.Bool
	l.clients[0].AddHook(before{"release", func([]any, int) error {
		f.admin(0).Del(f.ctx, prefix+"job")
		err := f.admin(0).Do(f.ctx, *delayed.Load()...).Err()
		stored.Store(f.value("job", 0) != "")
		return err
	}})

	requireHeld(t, l.refusal("job", longTTL))
	await(t, "the first copy has set the key", stored.Load)
	f.awaitNoKey("job")
}

// skewedClock shifts the one place where the client's wall clock reaches a token: the first proposal.
func skewedClock(skew time.Duration) redis.Hook {
	return before{"acquire", func(args []any, at int) error {
		const proposal = 7 // script/lua/main.lua has the layout of a run
		args[at+proposal] = strconv.FormatInt(time.Now().Truncate(time.Second).Add(skew).UnixMicro(), 10)
		return nil
	}}
}

func TestTokensRiseUnderSkewedClientClocksAndRestarts(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	var lockers []*locker
	for _, skew := range []time.Duration{24 * time.Hour, -24 * time.Hour, 0} {
		l := f.locker(redlock.WithRejoinDelay(400 * time.Millisecond))
		for _, client := range l.clients {
			client.AddHook(skewedClock(skew))
		}
		lockers = append(lockers, l)
	}

	var last int64
	for turn := range 18 {
		lease := lockers[turn%3].take("job", redlock.WithTTL(400*time.Millisecond))
		require.Greater(t, lease.Token(), last, "turn %d", turn)
		require.Less(t, lease.Token(), time.Now().Add(time.Minute).UnixMicro(), "a fast client dragged the marks along")
		last = lease.Token()
		_ = lease.Release(f.ctx) // on a stalled machine it may have run out, which changes nothing here
		if turn%6 == 0 {
			// Straight after the fast client, a whole quorum forgets its marks.
			f.Restart(servers.Empty, turn/6, (turn/6+1)%3)
		}
	}
}
