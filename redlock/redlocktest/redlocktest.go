// Package redlocktest runs the real lock in memory, for unit tests of code that takes a
// [redlock.Locker]. It opens no socket and never sleeps. Leases and records follow package time,
// so inside [testing/synctest] a test can skip to their end.
package redlocktest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock"
)

// Fleet stands for the Redis servers of one test. It is safe for concurrent use, but
// [Fleet.Locker] and [Fleet.Hold] stop the test if they fail, so call them from its goroutine.
type Fleet struct {
	t      testing.TB
	opts   []redlock.Option
	server *server
	// operator holds and forces locks. It reaches the server even while that is down.
	operator *redlock.Locker

	mu sync.Mutex
	// leases has every lease that was granted since its name was last lost.
	leases map[string][]*redlock.Lease
}

// New returns a fleet that grants at once, and is closed when the test ends. Each of its lockers
// gets opts. Inside [testing/synctest.Test], call it with the bubble's t.
func New(t testing.TB, opts ...redlock.Option) *Fleet {
	t.Helper()
	f := &Fleet{t: t, opts: slices.Clone(opts), server: newServer(), leases: map[string][]*redlock.Lease{}}
	f.operator = f.open(f.server.client(false), redlock.WithObserver(nil))
	if err := f.operator.Init(context.Background()); err != nil {
		t.Fatalf("redlocktest: %v", err)
	}
	return f
}

// Locker returns a new locker each time, as another host would have. It is closed when the test ends.
func (f *Fleet) Locker() *redlock.Locker {
	f.t.Helper()
	return f.open(f.server.client(true))
}

func (f *Fleet) open(client *redis.Client, more ...redlock.Option) *redlock.Locker {
	f.t.Helper()
	f.t.Cleanup(func() { _ = client.Close() }) // nothing in memory can fail to close
	locker, err := redlock.New([]redis.UniversalClient{watchedClient{client, f}}, slices.Concat(f.opts, more)...)
	if err != nil {
		f.t.Fatalf("redlocktest: %v", err)
	}
	f.t.Cleanup(func() { _ = locker.Close() }) // it fails only if the test left the fleet down
	return locker
}

// watchedClient has the method by which a locker shows the fleet its leases.
type watchedClient struct {
	*redis.Client
	fleet *Fleet
}

func (c watchedClient) WatchLease(lease *redlock.Lease) { c.fleet.remember(lease) }

func (f *Fleet) remember(lease *redlock.Lease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leases[lease.Name()] = append(f.leases[lease.Name()], lease)
}

// Hold has somebody else take the lock, until release is called or the test ends.
// It fails the test if the lock is not free.
func (f *Fleet) Hold(name string) (release func()) {
	f.t.Helper()
	lease, err := f.operator.TryAcquire(context.Background(), name, redlock.WithOwner("redlocktest"))
	if err != nil {
		f.t.Fatalf("redlocktest: Hold: %v", err)
	}
	return func() { _ = lease.Release(context.Background()) } // it fails only after Lose
}

// Lose takes the lock, and any permits of the name, from their holders. When it returns, their
// contexts have ended with [redlock.ErrLost], and the next caller can have the lock.
// It fails the test if nobody holds the name.
//
// It works as [redlock.Locker.ForceRelease] and a renewal do. So a holder that cannot renew,
// because the fleet is down or it is past [redlock.WithMaxHold], is waited for until its lease runs out.
func (f *Fleet) Lose(name string) {
	f.t.Helper()
	ctx := context.Background()
	holders := f.takeHolders(name)
	if len(holders) == 0 {
		f.t.Errorf("redlocktest: Lose: nobody holds %q", name)
		return
	}
	if err := f.operator.ForceRelease(ctx, name); err != nil {
		f.t.Errorf("redlocktest: Lose: %v", err)
		return
	}
	for _, lease := range holders {
		// The force spares a caller that it lets in, such as one who was first in line for a permit.
		if lease.Extend(ctx) != nil {
			<-lease.Context().Done()
		} else {
			f.remember(lease)
		}
	}
}

// takeHolders returns the leases on name that have not ended, and forgets all of them.
func (f *Fleet) takeHolders(name string) []*redlock.Lease {
	f.mu.Lock()
	leases := f.leases[name]
	delete(f.leases, name)
	f.mu.Unlock()
	return slices.DeleteFunc(leases, func(lease *redlock.Lease) bool { return lease.Context().Err() != nil })
}

// Down makes the servers fail every request, and keep their data. Calls that do not wait fail
// with [redlock.ErrNoQuorum]. Leases go on until they run out, as in a real outage.
func (f *Fleet) Down() { f.server.down.Store(true) }

// Up ends [Fleet.Down]. A locker that has just had a failure pauses for 20 ms before it asks again.
func (f *Fleet) Up() { f.server.down.Store(false) }
