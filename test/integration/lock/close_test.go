package lock

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// Close ends waits and leases, deletes the keys before it returns, and leaves the caller's clients open.
func TestCloseEndsEverything(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	handle := handOver(t, f.locker().hold("theirs"))
	lease := l.hold("ours")
	waiters := []<-chan acquired{l.queue(f.ctx, "theirs"), l.start(f.ctx, "theirs"), l.queue(f.ctx, "ours")}

	require.NoError(t, l.Close())
	assert.Zero(t, f.copies("ours"))
	assert.Equal(t, 3, f.copies("theirs"))
	assert.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrClosed)
	for _, waiter := range waiters {
		assert.ErrorIs(t, receive(t, waiter).err, redlock.ErrClosed)
	}

	_, tryErr := l.TryAcquire(f.ctx, "job")
	_, onceErr := l.Once(f.ctx, "job", long, nothing)
	_, resumeErr := l.Resume(f.ctx, handle)
	_, inspectErr := l.Inspect(f.ctx, "job")
	_, checkErr := l.Check(f.ctx)
	for i, err := range []error{
		tryErr, onceErr, resumeErr, inspectErr, checkErr,
		l.Do(f.ctx, "job", nothing), l.ForceRelease(f.ctx, "job"), lease.Extend(f.ctx),
	} {
		assert.ErrorIs(t, err, redlock.ErrClosed, "call %d", i)
	}
	assert.NoError(t, lease.Release(f.ctx))
	assert.NoError(t, l.Close())
	assert.NoError(t, l.clients[0].Ping(f.ctx).Err())
}

// Close waits for a slow node that Release did not wait for, so a process may exit right after it.
func TestCloseFlushesPendingDeletes(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker()
	lease := l.hold("job")
	f.Links[0].Apply(link.Effect{Direction: link.Requests, Delay: glance})

	require.NoError(t, lease.Release(f.ctx))
	require.NoError(t, l.Close())
	assert.Zero(t, f.copies("job"))
}

// Whatever calls are under way when Close comes, they end and leave no key.
func TestCloseRacesWithCallers(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			err := repeat(1e6, func() error { return l.Do(f.ctx, fmt.Sprint("job", i%16), nothing, longTTL) })
			assert.ErrorIs(t, err, redlock.ErrClosed)
		})
	}
	l.awaitEvents("job0", redlock.EventAcquired, 5)

	require.NoError(t, l.Close())
	all.Wait()
	for i := range f.Servers {
		assert.Empty(t, f.admin(i).Keys(f.ctx, prefix+"job*").Val())
	}
}

// Close returns despite a frozen node, and then no goroutine is left: none for renewal,
// waiting, subscriptions or hung calls.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	for name, open := range map[string]func(*fleet, ...redlock.Option) (*redlock.Locker, error){
		"Open": func(f *fleet, opts ...redlock.Option) (*redlock.Locker, error) { return redlock.Open(f.Addrs, opts...) },
		"New": func(f *fleet, opts ...redlock.Option) (*redlock.Locker, error) {
			return redlock.New(f.Clients(), opts...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := usedFleet(t, 3)
			l := &locker{f: f}
			before := goleak.IgnoreCurrent()
			var err error
			l.Locker, err = open(f, redlock.WithObserver(l.record))
			require.NoError(t, err)
			l.take("job", shortTTL)
			waiter := l.queue(f.ctx, "job")
			f.awaitSubscribers()
			f.Pause(0)
			l.awaitNext("job", redlock.EventRenewed)

			assert.Less(t, timed(func() { assert.NoError(t, l.Close()) }), soon)
			assert.ErrorIs(t, receive(t, waiter).err, redlock.ErrClosed)
			// This one belongs to a go-redis client, which New leaves open.
			clientsOwn := goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/maintnotifications.(*CircuitBreakerManager).cleanupLoop")
			for deadline := time.Now().Add(soon); goleak.Find(before, clientsOwn) != nil && time.Now().Before(deadline); {
				continue // Find itself waits a little
			}
			goleak.VerifyNone(t, before, clientsOwn)
		})
	}
}
