package lock

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// replacedDelay is the rejoin delay of these tests, and also their TTL: the longest lease that a vote can give.
const replacedDelay = 3 * time.Second

var replacedTTL = redlock.WithTTL(replacedDelay)

func replacedOptions(opts ...redlock.Option) []redlock.Option {
	return append([]redlock.Option{redlock.WithRejoinDelay(replacedDelay), redlock.WithNodeTimeout(replacedDelay / 2)}, opts...)
}

// replicated is one vote whose master can be replaced behind its back. The servers have stock settings.
type replicated struct {
	*fleet
	master, replica *servers.Server
	// oldSide makes a locker that will stay with the first master, and newSide one that will not.
	oldSide, newSide func(...redlock.Option) *redlock.Locker
	// isolate keeps the first master, and the lockers on its side, from hearing of a failover.
	isolate func()
	// replace returns once the replica is the master.
	replace func()
}

var replicatedSetUps = map[string]func(*testing.T) *replicated{
	"Sentinel URL":     func(t *testing.T) *replicated { return sentinelSetUp(t, false) },
	"hidden Sentinels": func(t *testing.T) *replicated { return sentinelSetUp(t, true) },
	"Cluster":          clusterSetUp,
}

// closing closes a locker at the end of the test. Its master may be gone by then, so that may fail.
func (f *fleet) closing(l *redlock.Locker, err error) *redlock.Locker {
	f.t.Helper()
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		f.heal()
		_ = l.Close()
	})
	return l
}

func (f *fleet) closingOn(client redis.UniversalClient, opts ...redlock.Option) *redlock.Locker {
	f.t.Helper()
	f.t.Cleanup(func() { client.Close() })
	return f.closing(redlock.New([]redis.UniversalClient{client}, replacedOptions(opts...)...))
}

// sentinelSetUp makes its partition with logins: the old side has a user of its own.
func sentinelSetUp(t *testing.T, hidden bool) *replicated {
	f := newFleet(t, 1)
	group, replica := f.sentinels(3)
	for _, s := range append([]*servers.Server{f.Servers[0], replica}, group.Servers...) {
		require.NoError(t, s.Client().Do(f.ctx, "ACL", "SETUSER", "old", "on", ">old", "~*", "&*", "+@all").Err())
	}
	lockOut := func(s *servers.Server, user string) {
		require.NoError(t, s.Client().Do(f.ctx, "ACL", "SETUSER", user, "off").Err())
		require.NoError(t, s.Client().Do(f.ctx, "CLIENT", "KILL", "USER", user).Err())
	}
	side := func(user string, opts ...redlock.Option) *redlock.Locker {
		if !hidden {
			return f.closing(redlock.Open([]string{sentinelURL(group, strings.TrimPrefix(user+":"+user+"@", ":@"))}, replacedOptions(opts...)...))
		}
		o := testfleet.FailoverOptions(group)
		o.Username, o.Password, o.SentinelUsername, o.SentinelPassword = user, user, user, user
		return f.closingOn(redis.NewFailoverClient(o), opts...)
	}
	return &replicated{
		fleet: f, master: f.Servers[0], replica: replica,
		oldSide: func(opts ...redlock.Option) *redlock.Locker { return side("old", opts...) },
		newSide: func(opts ...redlock.Option) *redlock.Locker { return side("", opts...) },
		isolate: func() {
			for _, s := range group.Servers {
				lockOut(s, "old")
			}
			lockOut(f.Servers[0], "default")
		},
		replace: func() { require.NoError(t, group.AwaitMaster(f.ctx, replica)) },
	}
}

func clusterSetUp(t *testing.T) *replicated {
	c := newCluster(t)
	master, replica := c.redis.Master(firstSlot), c.redis.Replica(firstSlot)
	oneVote := redlock.WithClusterSlots(firstSlot)
	return &replicated{
		fleet: c.fleet, master: master, replica: replica,
		oldSide: func(opts ...redlock.Option) *redlock.Locker {
			return c.closingOn(c.redis.Client(), append(opts, oneVote)...)
		},
		newSide: func(opts ...redlock.Option) *redlock.Locker {
			return c.closingOn(redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{replica.Addr()}}), append(opts, oneVote)...)
		},
		// For a minute, a member ignores all news of one that it has forgotten.
		isolate: func() { require.NoError(t, master.Client().ClusterForget(c.ctx, replica.ID).Err()) },
		replace: func() { require.NoError(t, replica.TakeOver(c.ctx)) },
	}
}

// found returns a locker of the old side, on a fleet that votes.
func (r *replicated) found(opts ...redlock.Option) *redlock.Locker {
	r.t.Helper()
	l := r.oldSide(opts...)
	await(r.t, "the fleet is founded", func() bool { return l.Init(r.ctx) == nil })
	return l
}

func (r *replicated) take(l *redlock.Locker, name string) *redlock.Lease {
	r.t.Helper()
	lease, err := l.Acquire(r.ctx, name, replacedTTL)
	require.NoError(r.t, err)
	return lease
}

func forEachReplicatedSetUp(t *testing.T, test func(*testing.T, *replicated)) {
	t.Parallel()
	for name, setUp := range replicatedSetUps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, setUp(t))
		})
	}
}

func TestALeaseOnAMasterThatIsCutOffEndsBeforeTheNextBegins(t *testing.T) {
	forEachReplicatedSetUp(t, func(t *testing.T, r *replicated) {
		first := r.take(r.found(), "job")
		r.isolate()
		r.replace()
		r.take(r.newSide(), "job")
		require.ErrorIs(t, context.Cause(first.Context()), redlock.ErrLost, "two holders at once")
	})
}

func TestAMasterThatWasFrozenAndReplacedGrantsNothing(t *testing.T) {
	forEachReplicatedSetUp(t, func(t *testing.T, r *replicated) {
		late := r.found(redlock.WithNodeTimeout(nodeTimeout)) // its connections outlast the freeze
		require.NoError(t, r.take(late, "first").Release(r.ctx))
		r.isolate()
		require.NoError(t, r.master.Do(r.ctx, servers.Pause))
		r.replace()
		holder := r.take(r.newSide(), "job")

		require.NoError(t, r.master.Do(r.ctx, servers.Resume))
		require.Never(t, func() bool {
			_, err := late.TryAcquire(r.ctx, "job", replacedTTL)
			return err == nil
		}, replacedDelay/2, 20*time.Millisecond, "two holders at once")
		requireAlive(t, holder)
	})
}

func TestADeadReplicaStopsNothing(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*testing.T) *replicated{
		"Sentinel URL": replicatedSetUps["Sentinel URL"],
		"Cluster":      clusterSetUp,
		"one address": func(t *testing.T) *replicated {
			f := newFleet(t, 1)
			connect := func(opts ...redlock.Option) *redlock.Locker { return f.closingOn(f.Clients()[0], opts...) }
			return &replicated{fleet: f, replica: f.replicaOf(0), oldSide: connect}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := setUp(t)
			lease := r.take(r.found(), "job")
			require.NoError(t, r.replica.Do(r.ctx, servers.Kill))
			outlasted := time.Now().Add(2 * replacedDelay)
			await(t, "the lease has ended or outlasts the last confirmation with a replica", func() bool {
				return lease.Context().Err() != nil || lease.ValidUntil().After(outlasted)
			})
			requireAlive(t, lease)
			r.take(r.oldSide(), "from a new process")
		})
	}
}

// This is a limit: such a client cannot tell a dead replica from one that was promoted.
func TestHiddenSentinelsNeedEveryReplica(t *testing.T) {
	t.Parallel()
	r := sentinelSetUp(t, true)
	r.found()
	require.NoError(t, r.replica.Do(r.ctx, servers.Kill))
	await(t, "the error points to the Sentinel URL", func() bool {
		_, err := r.oldSide().TryAcquire(r.ctx, "job")
		requireNoQuorum(t, err)
		return strings.Contains(err.Error(), "redis+sentinel://")
	})
}

// The Sentinel that led a failover is cut off before the others hear of it. They go on naming the
// old master to lockers with a URL, while a client from NewFailoverClient believes the leader.
func TestHiddenSentinelsDoNotLeaveTheLockersWithAURLBehind(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	group, replica := f.sentinels(3)
	r := &replicated{fleet: f, oldSide: func(opts ...redlock.Option) *redlock.Locker {
		return f.closing(redlock.Open([]string{sentinelURL(group, "")}, replacedOptions(opts...)...))
	}}
	withURL := r.found()
	f.run([]any{"FLUSHALL"}) // what it has told the master must come back
	holder := r.take(withURL, "job")
	require.NoError(t, replica.Sync(f.ctx))

	// The others are given no cause to make the replica follow again.
	for _, s := range group.Servers {
		require.NoError(t, s.Client().Do(f.ctx, "SENTINEL", "DEBUG", "publish-period", 600000, "info-period", 600000).Err())
	}
	host, port, _ := net.SplitHostPort(replica.Addr())
	watchReplica := func(s *servers.Server) {
		require.NoError(t, s.Client().Do(f.ctx, "SENTINEL", "REMOVE", group.MasterName).Err())
		require.NoError(t, s.Client().Do(f.ctx, "SENTINEL", "MONITOR", group.MasterName, host, port, 2).Err())
	}
	require.NoError(t, replica.Promote(f.ctx))
	watchReplica(group.Servers[0])
	options := testfleet.FailoverOptions(group)
	options.SentinelAddrs = options.SentinelAddrs[:1]
	hidden := f.closingOn(redis.NewFailoverClient(options))

	var err error
	await(t, "it has the lock, or says why it cannot", func() bool {
		_, err = hidden.TryAcquire(f.ctx, "job", replacedTTL)
		return err == nil || strings.Contains(err.Error(), "may still use the master that it replaced")
	})
	requireAlive(t, holder)
	require.ErrorIs(t, err, redlock.ErrNoQuorum, "two holders at once")

	// Once the others have heard, the first locker follows them, and so vouches for the new master.
	watchReplica(group.Servers[1])
	watchReplica(group.Servers[2])
	for _, s := range group.Servers {
		require.NoError(t, s.Client().Do(f.ctx, "SENTINEL", "DEBUG", "publish-period", 100).Err())
	}
	r.take(hidden, "job")
	require.ErrorIs(t, context.Cause(holder.Context()), redlock.ErrLost)
}
