package lock

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A held lock is ErrHeld, and the error lists the nodes in order.
func TestBusyIsErrHeld(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	f.locker().hold("job")
	f.Kill(0, 1)

	err := f.locker().refusal("job")
	requireHeld(t, err)
	votesWith(t, err, redlock.VoteHeld, 3)
	for i, vote := range votesOf(t, err) {
		assert.Equal(t, f.Addrs[i], vote.Node)
	}
}

// Three dead nodes are ErrNoQuorum with each one's cause, also when the lock is held.
func TestDeadMajorityIsErrNoQuorum(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	f.locker().hold("held")
	f.Kill(0, 1, 2)

	l := f.locker()
	for _, name := range []string{"free", "held"} {
		err := l.refusal(name, longTTL)
		requireNoQuorum(t, err)
		for i, vote := range votesOf(t, err)[:3] {
			assert.Equal(t, redlock.VoteFailed, vote.Outcome)
			assert.ErrorContains(t, vote.Err, "connection refused")
			assert.ErrorContains(t, err, f.Addrs[i])
		}
	}
	f.awaitNoKey("free", 3, 4)
}

// requireWaitEndsEarly checks that a waiting call gives up by itself, naming the cause.
func requireWaitEndsEarly(t *testing.T, l *locker, cause string) error {
	t.Helper()
	_, err := l.Acquire(l.f.ctx, "job", redlock.WithMaxWait(soon))
	requireNoQuorum(t, err)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	for _, vote := range votesWith(t, err, redlock.VoteFailed, len(l.clients)/2+1) {
		assert.Regexp(t, cause, vote.Err.Error())
	}
	assert.NotContains(t, fmt.Sprintf("%v %+v", err, votesOf(t, err)), password)
	return err
}

// Waiting cannot cure a missing permission, so the wait ends at once.
func TestMissingPermissionEndsTheWait(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	for _, denied := range []string{"-@scripting", "-set", "-hset", "-time", "resetkeys"} {
		l := f.lockerAs([]any{"~*", "&*", "+@all", denied})
		_ = requireWaitEndsEarly(t, l, "(?i)permission|can't run|can't access")
		require.NoError(t, l.Close())
		assert.Zero(t, f.copies("job"), denied)
	}
}

// A wrong or missing password ends the wait at once, and no error shows the password.
func TestWrongPasswordEndsTheWait(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithConfig(servers.Config{Password: "right"}))

	_ = requireWaitEndsEarly(t, f.lockerOn(f.dial(redis.Options{Password: password}, f.Addrs...)), "WRONGPASS")
	_ = requireWaitEndsEarly(t, f.lockerOn(f.dial(redis.Options{}, f.Addrs...)), "(?i)NOAUTH|unauthenticated")
}

// A wrong password on a minority rules nothing out: the wait goes on, and succeeds.
func TestWrongPasswordOnAMinorityIsTolerated(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	holder := f.locker().hold("job")
	stranger := f.dial(redis.Options{Username: "nobody", Password: password}, f.Addrs[0])

	waiter := f.lockerOn(append(stranger, f.Clients()[1:]...)).queue(f.ctx, "job")
	require.NoError(t, holder.Release(f.ctx))
	f.granted(waiter)
}

// Nodes in a newer format are refused by name, and not written to.
func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.run([]any{"HSET", metaKey, "format", "99"})

	f.requireNoWrites(func() {
		l := f.locker()
		_ = requireWaitEndsEarly(t, l, "format 99.*upgrade")
		require.NoError(t, l.Close())
	})
}

// A full server grants nothing new and says why, but held leases renew and release.
func TestFullServers(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	held, wanted := l.hold("held"), l.hold("wanted")
	waiter := f.locker().queue(f.ctx, "wanted")
	f.configure("maxmemory", "1")

	err := l.refusal("new")
	requireNoQuorum(t, err)
	assert.ErrorContains(t, err, "OOM")
	require.NoError(t, held.Extend(f.ctx))
	require.NoError(t, held.Release(f.ctx))
	f.awaitNoKey("held")
	require.NoError(t, wanted.Release(f.ctx))

	f.configure("maxmemory", "0", 0, 1)
	f.granted(waiter)
	l.take("new")
}

// Without pub/sub the whole cycle still works, waiting included, and a flush is still seen.
func TestUserWithoutChannels(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	rules := []any{"~lock:*", "resetchannels", "+@all", "-@dangerous", "+info", "-@pubsub"}
	alice, bob := f.lockerAs(rules), f.lockerAs(rules)

	first, err := alice.TryAcquire(f.ctx, "job", longTTL)
	require.NoError(t, err)
	waiter := bob.queue(f.ctx, "job")
	require.NoError(t, first.Extend(f.ctx))
	require.NoError(t, first.Release(f.ctx))
	assert.Greater(t, f.granted(waiter).Token(), first.Token())

	f.run([]any{"FLUSHALL"}, 0, 1)
	votesWith(t, alice.refusal("job"), redlock.VoteQuarantined, 2)
}

// A request that the server rejects fails alone, however many share its script call.
func TestBadNameDoesNotFailItsBatch(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.lockerAs([]any{"~" + metaKey + "*", "~lock:ok:*", "&*", "+@all"})
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Requests, Delay: 30 * time.Millisecond}) })
	const calls = 200
	for i := 1; i < calls; i += 4 {
		f.run([]any{"LPUSH", fmt.Sprint(prefix, "ok:list:", i), "not a lock"})
	}

	before := f.count(scriptCounter, 0)
	var all sync.WaitGroup
	for i := range calls {
		all.Go(func() {
			name := fmt.Sprint([]string{"forbidden:", "ok:list:", "ok:", "ok:"}[i%4], i)
			lease, err := l.TryAcquire(f.ctx, name, longTTL)
			if i%4 < 2 {
				assert.ErrorIs(t, err, redlock.ErrNoQuorum, name)
			} else if assert.NoError(t, err, name) {
				assert.NoError(t, lease.Release(f.ctx), name)
			}
		})
	}
	all.Wait()
	assert.Less(t, f.count(scriptCounter, 0)-before, calls, "requests did not share calls")
}
