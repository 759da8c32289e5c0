package lock

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// cacheFleet is one server of 5 MB with the given eviction policy.
func cacheFleet(t *testing.T, policy string) *fleet {
	return usedFleet(t, 1, testfleet.WithArgs("--maxmemory", "5mb", "--maxmemory-policy", policy))
}

// fillCache writes entries, which expire later than any lock, until the server has evicted key.
func (f *fleet) fillCache(key string) {
	f.t.Helper()
	entry := strings.Repeat("x", 50_000)
	// KEYS does not count as a use of the key.
	for i := 0; len(f.admin(0).Keys(f.ctx, key).Val()) > 0; i++ {
		f.run([]any{"SET", fmt.Sprint("cache:", i), entry, "EX", 24 * 60 * 60})
	}
	require.NotEqual(f.t, "0", f.admin(0).InfoMap(f.ctx, "stats").Item("Stats", "evicted_keys"))
}

var volatilePolicies = []string{"volatile-ttl", "volatile-lru", "volatile-random"}

func TestEvictionAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	for _, policy := range volatilePolicies {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			f := cacheFleet(t, policy)
			lease, rival := f.locker().hold("job", redlock.WithOwner("alice")), f.locker()
			f.fillCache(prefix + "job")

			requireHeld(t, rival.refusal("job"))
			assert.Equal(t, "alice", rival.inspect("job").Owner)
			assert.Equal(t, []string{"job held alice"}, rival.listed(""))
			require.NoError(t, lease.Extend(f.ctx))
			require.NoError(t, lease.Release(f.ctx))
			assert.Greater(t, rival.take("job", redlock.WithMaxWait(0)).Token(), lease.Token())
		})
	}
}

// Such a policy takes the node's marker too, and the node then sits out a quarantine.
func TestEvictionOfEverythingAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	f := cacheFleet(t, "allkeys-random")
	holder := f.locker()
	holder.hold("job")
	holder.die()
	f.fillCache(prefix + "*")

	votesWith(t, f.locker().refusal("job"), redlock.VoteQuarantined, 1)
}

func TestEvictionRunsNoJobTwice(t *testing.T) {
	t.Parallel()
	f := cacheFleet(t, "volatile-ttl")
	require.True(t, f.locker().once("job"))
	f.fillCache(recordKey("job"))

	l := f.locker()
	assert.False(t, l.once("job"))
	require.NoError(t, l.Forget(f.ctx, "job"))
	assert.True(t, l.once("job"))
}

func TestOnceRefusesAServerThatMayEvictAnyKey(t *testing.T) {
	t.Parallel()
	l := cacheFleet(t, "allkeys-lru").locker()
	ran, err := l.Once(l.f.ctx, "job", long, nothing)
	assert.False(t, ran)
	assert.ErrorContains(t, err, "allkeys-lru")
	assert.NotErrorIs(t, err, context.DeadlineExceeded, "it waited")
	l.take("job", redlock.WithMaxWait(0))
}

func TestFullCacheGrants(t *testing.T) {
	t.Parallel()
	f := cacheFleet(t, "volatile-lru")
	f.run([]any{"SET", "first", "entry", "EX", 3600})
	f.fillCache("first")

	l := f.locker()
	for _, name := range numbered(50) {
		require.NoError(t, l.Do(f.ctx, name, nothing, redlock.WithMaxWait(0)))
		require.True(t, l.once(name))
	}
}

func TestDeletedKeysAdmitNoSecondHolder(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	lease, rival := f.locker().hold("job"), f.locker()
	f.deleteKey("job")

	requireHeld(t, rival.refusal("job"))
	require.NoError(t, lease.Extend(f.ctx))
	f.deleteKey("job")
	require.NoError(t, rival.ForceRelease(f.ctx, "job"))
	assert.ErrorIs(t, lease.Extend(f.ctx), redlock.ErrLost)
	rival.take("job", redlock.WithMaxWait(soon))
}
