package lock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

var (
	oneOfTwo = redlock.WithPermits(2)
	allOfTwo = redlock.WithAllPermits(2)
)

func permitLock(name string, permit int) string {
	return fmt.Sprintf("__redlock__:permit:%s:%d", name, permit)
}

// awaitLine waits until somebody stands in line for a lock on every node.
func (f *fleet) awaitLine(lock string) {
	f.t.Helper()
	f.awaitOn(nil, "somebody waits for "+lock, func(i int) bool {
		return f.admin(i).Exists(f.ctx, metaKey+":line:"+prefix+lock).Val() == 1
	})
}

// awaitPermitWaiter waits until the holder of the name's gate stands in line for permits on every node.
func (f *fleet) awaitPermitWaiter(name string) {
	f.t.Helper()
	f.awaitOn(nil, "somebody waits for a permit of "+name, func(i int) bool {
		return f.admin(i).Exists(f.ctx, metaKey+":next:"+metaKey+":permit:"+name+":").Val() == 1
	})
}

// crowd has readers and writers of each locker take turns on three permits.
func crowd(ctx context.Context, t *testing.T, lockers ...*redlock.Locker) {
	const n = 3
	var (
		inside, lastToken [n]atomic.Int64
		all               sync.WaitGroup
	)
	occupy := func(from, to int) {
		for i := from; i < to; i++ {
			assert.Zero(t, inside[i].Swap(1), "permit %d has another holder", i)
		}
		time.Sleep(5 * time.Millisecond)
		for i := from; i < to; i++ {
			inside[i].Store(0)
		}
	}
	for i, l := range slices.Repeat(lockers, 4) {
		all.Go(func() {
			for turn := range 10 {
				writes, option := (i+turn)%8 == 0, redlock.WithPermits(n)
				if writes {
					option = redlock.WithAllPermits(n)
				}
				assert.NoError(t, l.Do(ctx, "pool", func(_ context.Context, lease *redlock.Lease) error {
					if p := lease.Permit(); writes {
						occupy(0, n)
					} else {
						assert.Less(t, lastToken[p].Swap(lease.Token()), lease.Token())
						occupy(p, p+1)
					}
					return nil
				}, option, longTTL))
			}
		})
	}
	all.Wait()
}

func TestPermitsHaveOneHolderEachAndAllPermitsIsAlone(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	crowd(f.ctx, t, f.locker().Locker, f.locker().Locker, f.locker().Locker)
}

// Callers that come together meet at the gate, which must not refuse them.
func TestTryAcquireGetsEveryFreePermit(t *testing.T) {
	t.Parallel()
	const n = 12
	f := usedFleet(t, 3)
	lockers := []*locker{f.locker(), f.locker(), f.locker()}
	var tries []<-chan acquired
	for i := range n {
		tries = append(tries, background(func() acquired {
			lease, err := lockers[i%3].TryAcquire(f.ctx, "pool", redlock.WithPermits(n), longTTL)
			return acquired{lease, err}
		}))
	}
	var got []int
	for _, try := range tries {
		lease := f.granted(try)
		assert.Equal(t, "pool", lease.Name())
		got = append(got, lease.Permit())
	}
	assert.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, got)
	err := lockers[0].refusal("pool", redlock.WithPermits(n))
	requireHeld(t, err)
	assert.ErrorContains(t, err, "no permit of 12 is free")
	assert.NotContains(t, err.Error(), "__redlock__")
}

func TestTheLastOfManyPermitsIsFound(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	planted := []any{"MSET"}
	for permit := range 1024 {
		planted = append(planted, prefix+permitLock("pool", permit), "other")
	}
	f.run(planted)
	l, option := f.locker(), redlock.WithPermits(1024)
	requireHeld(t, l.refusal("pool", option))
	f.remove(permitLock("pool", 700))
	assert.Equal(t, 700, l.take("pool", option).Permit())
}

func TestAllPermitsWaitsForEarlierCallersAndHoldsUpLaterOnes(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	reader := l.take("pool", oneOfTwo)
	requireHeld(t, l.refusal("pool", allOfTwo))
	writing := f.locker().start(f.ctx, "pool", allOfTwo)
	f.awaitPermitWaiter("pool")

	assert.Less(t, timed(func() { requireHeld(t, l.refusal("pool", oneOfTwo)) }), soon)
	late := f.locker().queue(f.ctx, "pool", oneOfTwo)
	assert.Empty(t, writing)
	require.NoError(t, reader.Release(f.ctx))
	writer := f.granted(writing)
	assert.Empty(t, late)
	require.NoError(t, writer.Release(f.ctx))
	f.granted(late)
}

func TestFailedCallForPermitsKeepsNothing(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]redlock.LockOption{"one": oneOfTwo, "all": allOfTwo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			holder, l := f.locker(), f.locker()
			holder.take("pool", oneOfTwo)
			holder.take("pool", oneOfTwo)
			requireHeld(t, l.refusal("pool", option, longTTL))

			err := receive(t, l.start(f.ctx, "pool", option, redlock.WithMaxWait(glance))).err
			requireHeld(t, err)
			require.ErrorIs(t, err, context.DeadlineExceeded)

			ctx, cancel := context.WithCancel(f.ctx)
			waiter := l.queue(ctx, "pool", option)
			assert.Less(t, timed(func() { requireHeld(t, holder.refusal("pool", oneOfTwo)) }), soon)
			cancel()
			err = receive(t, waiter).err
			requireHeld(t, err)
			require.ErrorIs(t, err, context.Canceled)

			waiter = l.queue(f.ctx, "pool", option)
			require.NoError(t, l.Close())
			err = receive(t, waiter).err
			require.ErrorIs(t, err, redlock.ErrClosed)
			require.NotErrorIs(t, err, redlock.ErrLost)

			assert.Empty(t, l.events("pool", redlock.EventAcquired, redlock.EventReleased, redlock.EventLost))
			require.NoError(t, holder.Close())
			f.awaitOnlyMarker()
		})
	}
}

// The waiter's gate goes to a caller of all permits, whom it must not join when a permit comes free.
func TestPermitTakenWithoutTheGateDoesNotCount(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l, other := f.locker(), f.locker()
	first := other.take("pool", oneOfTwo)
	other.take("pool", oneOfTwo)
	f.awaitNoKey("pool")
	waiter := l.queue(f.ctx, "pool", oneOfTwo)
	l.awaitNext("pool", redlock.EventRefused) // its ticket's refresh: the gate has been kept for a while
	f.plant("pool", "the writer")
	require.NoError(t, first.Release(f.ctx))
	f.awaitLine("pool")
	assert.Empty(t, waiter)
	f.awaitNoKey(permitLock("pool", first.Permit()))
	f.remove("pool")
	assert.Equal(t, first.Permit(), f.granted(waiter).Permit())
}

// While the writer's gate is gone, a reader gets in on the permit that the writer has already seen free.
func TestAllPermitsStartsAgainWhenItLosesTheGate(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l, other := f.locker(), f.locker()
	first := other.take("pool", oneOfTwo)
	f.awaitNoKey("pool")
	writing := l.queue(f.ctx, "pool", allOfTwo)
	l.awaitNext("pool", redlock.EventRefused)
	f.remove("pool")
	second := other.take("pool", oneOfTwo)
	require.NoError(t, first.Release(f.ctx))
	l.awaitNext("pool", redlock.EventRefused)
	assert.Empty(t, writing)
	require.NoError(t, second.Release(f.ctx))
	f.granted(writing)
}

func TestDeadCallersOfPermitsHoldUpOthersForOneTTL(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	dead, one := f.locker(), redlock.WithPermits(1)
	dead.take("pool", one, shortTTL)
	dead.queue(f.ctx, "pool", one, shortTTL)
	dead.die()
	assert.Less(t, timed(func() { f.locker().take("pool", one) }), short+soon)
}

func TestFrozenMinoritySlowsNoPermit(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker().warm()
	f.Pause(0)
	assert.Less(t, timed(func() {
		for range 8 {
			l.take("pool", redlock.WithPermits(8))
		}
		requireHeld(t, l.refusal("pool", redlock.WithPermits(8)))
	}), soon)
}

func TestObserverSeesOneLeaseForAPermit(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	for _, option := range []redlock.LockOption{oneOfTwo, allOfTwo} {
		l := f.locker()
		lease := l.take("pool", option)
		require.NoError(t, lease.Release(f.ctx))
		require.NoError(t, l.Close())
		seen := slices.DeleteFunc(l.log, func(e redlock.Event) bool { return e.Kind == redlock.EventRefused })
		require.Len(t, seen, 2)
		for i, kind := range []redlock.EventKind{redlock.EventAcquired, redlock.EventReleased} {
			assert.Equal(t, []any{kind, "pool", lease.Token()}, []any{seen[i].Kind, seen[i].Name, seen[i].Token})
		}
	}
}

func TestForceReleaseFreesEveryPermit(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	held := []*redlock.Lease{l.take("pool", oneOfTwo, shortTTL), l.take("pool", oneOfTwo, shortTTL)}
	spared := l.take("pool:1", oneOfTwo, shortTTL)
	require.NoError(t, f.locker().ForceRelease(f.ctx, "pool"))
	for _, lease := range held {
		assert.ErrorContains(t, awaitLoss(t, lease), `"pool"`)
	}
	require.NoError(t, spared.Extend(f.ctx))
}
