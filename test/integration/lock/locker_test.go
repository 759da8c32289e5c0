package lock

import (
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// locker stands for one process: a Locker, its own clients and the events that it saw.
type locker struct {
	*redlock.Locker
	f       *fleet
	clients []redis.UniversalClient

	mu  sync.Mutex
	log []redlock.Event
}

// locker goes through the fleet's links, if it has any.
func (f *fleet) locker(opts ...redlock.Option) *locker {
	return f.lockerOn(f.Clients(), opts...)
}

// directLocker goes round the links, so their faults spare it.
func (f *fleet) directLocker(opts ...redlock.Option) *locker {
	return f.lockerOn(f.dial(redis.Options{}, servers.Addrs(f.Servers)...), opts...)
}

const password = "s3cret-words"

// lockerAs creates an ACL user with the given rules on every node, and logs in as it.
func (f *fleet) lockerAs(rules []any, opts ...redlock.Option) *locker {
	f.run(append([]any{"ACL", "SETUSER", "app", "reset", "on", ">" + password}, rules...))
	return f.lockerOn(f.dial(redis.Options{Username: "app", Password: password}, f.Addrs...), opts...)
}

func (f *fleet) dial(options redis.Options, addrs ...string) []redis.UniversalClient {
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		own := options
		own.Addr = addr
		client := redis.NewClient(&own)
		f.t.Cleanup(func() { client.Close() })
		clients = append(clients, client)
	}
	return clients
}

func (f *fleet) lockerOn(clients []redis.UniversalClient, opts ...redlock.Option) *locker {
	f.t.Helper()
	l := &locker{f: f, clients: clients}
	defaults := []redlock.Option{redlock.WithNodeTimeout(nodeTimeout), redlock.WithObserver(l.record)}
	var err error
	l.Locker, err = redlock.New(clients, append(defaults, opts...)...)
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		f.heal()
		if err := l.Close(); err != nil {
			assert.False(f.t, l.reachesAQuorum(), "Close: %v", err)
			requireNoQuorum(f.t, err)
		}
	})
	return l
}

func (l *locker) reachesAQuorum() bool {
	ctx, cancel := context.WithTimeout(context.Background(), soon)
	defer cancel()
	reached := 0
	for _, client := range l.clients {
		if client.Process(ctx, unretried{redis.NewCmd(ctx, "ping")}) == nil {
			reached++
		}
	}
	return 2*reached > len(l.clients)
}

// unretried spares a test go-redis's back-off on a dead server.
type unretried struct{ *redis.Cmd }

func (unretried) NoRetry() bool { return true }

// warm leaves an idle connection to every node. Without one, a fault would catch the
// handshake and not the request.
func (l *locker) warm() *locker {
	l.f.t.Helper()
	require.NoError(l.f.t, l.hold("warm-up").Release(l.f.ctx))
	l.f.awaitNoKey("warm-up")
	l.awaitIdle()
	return l
}

func (l *locker) awaitIdle() {
	l.f.t.Helper()
	l.f.awaitOn(nil, "no call is in flight", func(i int) bool {
		pool := l.clients[i].PoolStats()
		return pool.IdleConns == pool.TotalConns
	})
}

// die is SIGKILL as the servers see it: the connections close, and nothing more is sent.
func (l *locker) die() {
	for _, client := range l.clients {
		client.Close()
	}
}

// take waits for the lock. Its TTL is long unless opts say otherwise.
func (l *locker) take(name string, opts ...redlock.LockOption) *redlock.Lease {
	l.f.t.Helper()
	got := receive(l.f.t, l.start(l.f.ctx, name, opts...))
	require.NoError(l.f.t, got.err)
	return got.lease
}

// hold takes a lock that no node has, and waits for the nodes outside the quorum too.
func (l *locker) hold(name string, opts ...redlock.LockOption) *redlock.Lease {
	l.f.t.Helper()
	lease := l.take(name, opts...)
	l.f.awaitKey(name)
	return lease
}

// refusal returns the error of a TryAcquire that has to fail.
func (l *locker) refusal(name string, opts ...redlock.LockOption) error {
	l.f.t.Helper()
	lease, err := l.TryAcquire(l.f.ctx, name, opts...)
	require.Error(l.f.t, err, "the lock was granted")
	require.Nil(l.f.t, lease)
	return err
}

type acquired struct {
	lease *redlock.Lease
	err   error
}

// start runs Acquire in the background.
func (l *locker) start(ctx context.Context, name string, opts ...redlock.LockOption) <-chan acquired {
	return background(func() acquired {
		lease, err := l.Acquire(ctx, name, append([]redlock.LockOption{longTTL}, opts...)...)
		return acquired{lease, err}
	})
}

// queue is start for a held lock. It returns once the nodes know of the waiter, which
// they do from its second attempt.
func (l *locker) queue(ctx context.Context, name string, opts ...redlock.LockOption) <-chan acquired {
	l.f.t.Helper()
	before := len(l.events(name, redlock.EventRefused))
	waiter := l.start(ctx, name, opts...)
	l.awaitEvents(name, redlock.EventRefused, before+2)
	return waiter
}

// granted waits for a background Acquire that has to succeed.
func (f *fleet) granted(waiter <-chan acquired) *redlock.Lease {
	f.t.Helper()
	got := receive(f.t, waiter)
	require.NoError(f.t, got.err)
	return got.lease
}

func (l *locker) record(e redlock.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, e)
}

// events returns those for name, of any kind if none is given.
func (l *locker) events(name string, kinds ...redlock.EventKind) []redlock.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []redlock.Event
	for _, e := range l.log {
		if e.Name == name && (len(kinds) == 0 || slices.Contains(kinds, e.Kind)) {
			found = append(found, e)
		}
	}
	return found
}

// awaitEvents returns the n-th such event, counted from 1.
func (l *locker) awaitEvents(name string, kind redlock.EventKind, n int) redlock.Event {
	l.f.t.Helper()
	await(l.f.t, "enough events of kind "+string(kind), func() bool { return len(l.events(name, kind)) >= n })
	return l.events(name, kind)[n-1]
}

// awaitNext waits for one more such event than there are now.
func (l *locker) awaitNext(name string, kind redlock.EventKind) redlock.Event {
	l.f.t.Helper()
	return l.awaitEvents(name, kind, len(l.events(name, kind))+1)
}
