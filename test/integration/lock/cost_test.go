package lock

import (
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
)

// These tests count the commands that the servers run, those inside scripts too.

var (
	commandCounter = regexp.MustCompile(`cmdstat_[^:]+:calls=(\d+)`)
	typeCounter    = regexp.MustCompile(`cmdstat_type:calls=(\d+)`)
)

// commands leaves out TYPE, so that a test can look on with it.
func (f *fleet) commands(during func()) int {
	total := func() int { return f.count(commandCounter) - f.count(typeCounter) }
	before := total()
	during()
	return total() - before
}

func TestBurstGetsFreePermits(t *testing.T) {
	t.Parallel()
	const callers = 200
	f := usedFleet(t, 3)
	lockers := []*locker{f.locker().warm(), f.locker().warm()}
	var (
		all   errgroup.Group
		taken [1024]atomic.Bool
	)
	cost := f.commands(func() {
		for i := range callers {
			all.Go(func() error {
				lease, err := lockers[i%2].TryAcquire(f.ctx, "pool", redlock.WithPermits(len(taken)), longTTL)
				if err == nil && taken[lease.Permit()].Swap(true) {
					return fmt.Errorf("permit %d has two holders", lease.Permit())
				}
				return err
			})
		}
		require.NoError(t, all.Wait())
	})
	assert.Less(t, cost/callers/len(f.Servers), 200, "commands for a caller on a node: about 55, and more while starved waiters poll")
}

// takeEveryPermit stores what n holders in other processes would.
func (f *fleet) takeEveryPermit(name string, n int) {
	f.t.Helper()
	_, err := f.admin(0).Pipelined(f.ctx, func(pipe redis.Pipeliner) error {
		for permit := range n {
			pipe.Set(f.ctx, prefix+permitLock(name, permit), fmt.Sprintf("%032x:elsewhere", permit), long)
		}
		return nil
	})
	require.NoError(f.t, err)
}

func TestWaiterCostsTheSameForAnyNumberOfPermits(t *testing.T) {
	t.Parallel()
	perSecond := func(permits int) float64 {
		f := usedFleet(t, 1)
		f.takeEveryPermit("pool", permits)
		f.locker().queue(f.ctx, "pool", redlock.WithPermits(permits))
		var cost int
		took := timed(func() { cost = f.commands(func() { time.Sleep(short) }) })
		return float64(cost) / took.Seconds()
	}
	// A starved waiter asks less often, so the second may have a few more turns than the first.
	assert.Less(t, perSecond(1000), 2*perSecond(10)+200)
}

func TestWaitersForPermitsDoNotOverloadTheLocker(t *testing.T) {
	t.Parallel()
	const permits = 1024
	f := usedFleet(t, 1)
	l := f.locker()
	var waiters []<-chan acquired
	for _, name := range numbered(16) {
		f.takeEveryPermit(name, permits)
		waiters = append(waiters, l.queue(f.ctx, name, redlock.WithPermits(permits)))
	}
	l.take("other", redlock.WithMaxWait(0))
	for _, waiter := range waiters {
		assert.Empty(t, waiter)
	}
}

func TestDoAllCostsTheSameForEachName(t *testing.T) {
	t.Parallel()
	perName := func(n int) int {
		f := usedFleet(t, 1)
		f.ctx = t.Context() // each of the many steps has its own patience
		other, l, names := f.locker(), f.locker(), numbered(n)
		var busy []*redlock.Lease
		for _, name := range names {
			busy = append(busy, other.take(name))
		}
		return f.commands(func() {
			done := background(func() error { return l.DoAll(f.ctx, names, nothingForAll, longTTL) })
			for _, lease := range busy {
				line := metaKey + ":line:" + prefix + lease.Name()
				await(t, "DoAll waits for "+lease.Name(), func() bool { return f.admin(0).Type(f.ctx, line).Val() == "zset" })
				require.NoError(t, lease.Release(f.ctx))
			}
			require.NoError(t, receive(t, done))
		}) / n
	}
	assert.Less(t, perName(200), 2*perName(20))
}
