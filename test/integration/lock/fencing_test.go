package lock

import (
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// lockerWithout cannot reach the given nodes.
func (f *fleet) lockerWithout(nodes ...int) *locker {
	clients := f.Clients()
	for _, i := range nodes {
		clients[i].Close()
	}
	return f.lockerOn(clients)
}

// Tokens rise from quorum to quorum without help from the clock: one node's mark lies a
// day ahead, and later quorums leave that node out.
func TestTokensRiseAcrossQuorums(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	turn := func(without ...int) int64 {
		lease := f.lockerWithout(without...).take("job")
		require.NoError(t, lease.Release(f.ctx))
		return lease.Token()
	}
	first := turn(3, 4)
	last := first + (24 * time.Hour).Microseconds()
	for field, value := range f.admin(0).HGetAll(f.ctx, metaKey).Val() {
		if value == fmt.Sprint(first) {
			f.run([]any{"HSET", metaKey, field, last}, 0)
		}
	}

	for _, without := range [][]int{{3, 4}, {0, 1}, {2, 3}, {0, 4}, {1, 2}, {3, 4}} {
		token := turn(without...)
		require.Greater(t, token, last, "without nodes %v", without)
		last = token
	}
}

// A client whose clock is ahead leaves such marks. In lockstep, each name's later rounds would
// move the mark past the other's proposal until the TTL was over.
func TestNamesThatShareAMarkAheadOfTheClocksAgreeOnTokens(t *testing.T) {
	t.Parallel()
	// Few turns fall into step, and on a busy machine all of them would outlast one fleet's context.
	for part := range 8 {
		t.Run(fmt.Sprint(part), shareAMark)
	}
}

func shareAMark(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker().warm()
	names, mark := []string{"a", "b2511"}, crc32.ChecksumIEEE([]byte("lock:a"))%4096
	require.Equal(t, mark, crc32.ChecksumIEEE([]byte("lock:b2511"))%4096)
	for range 25 {
		for node := range f.Servers {
			f.run([]any{"HSET", metaKey, mark, time.Now().Add(time.Hour).UnixMicro() + int64(node)}, node)
		}
		before := f.count(scriptCounter)
		require.NoError(t, l.DoAll(f.ctx, names, nothingForAll))
		require.Less(t, f.count(scriptCounter)-before, 60)
	}
}

// Tokens go on rising after a majority lost its marks, or went back to old ones.
func TestTokensRiseAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker(briefDelay)
	var last int64
	turn := func() {
		lease := l.take("job", shortTTL)
		require.Greater(t, lease.Token(), last)
		last = lease.Token()
		require.NoError(t, lease.Release(f.ctx))
	}
	turn()
	require.NoError(t, f.Servers[0].Snapshot(f.ctx))
	turn()

	f.Restart(servers.FromSnapshot, 0)
	f.Restart(servers.Empty, 1)
	f.Kill(2)
	turn()
}

// Once the next holder has read a fenced value, a holder that paused can neither write nor read it.
func TestFenceStopsAPausedHolder(t *testing.T) {
	t.Parallel()
	f, resource := usedFleet(t, 1), newFleet(t, 1)
	store := resource.admin(0)
	paused := f.locker().take("stock", redlock.WithTTL(glance), redlock.WithoutRenewal()).Token()
	require.NoError(t, redlock.FencedSet(f.ctx, store, "stock", paused, "10"))

	next := f.locker().take("stock", redlock.WithoutRenewal()).Token()
	value, err := redlock.FencedGet(f.ctx, store, "stock", next)
	require.NoError(t, err)
	assert.Equal(t, "10", value)

	resource.requireNoWrites(func() {
		assert.ErrorIs(t, redlock.FencedSet(f.ctx, store, "stock", paused, "9"), redlock.ErrFenced)
		_, err = redlock.FencedGet(f.ctx, store, "stock", paused)
		assert.ErrorIs(t, err, redlock.ErrFenced)
	})
	require.NoError(t, redlock.FencedSet(f.ctx, store, "stock", next, "8"))
	assert.Equal(t, map[string]string{"token": fmt.Sprint(next), "value": "8"}, store.HGetAll(f.ctx, "stock").Val())
}

// The fence tells missing from empty, keeps any bytes, and compares large tokens exactly.
func TestFencedValues(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	store := f.admin(0)
	const token = 1<<53 - 1

	_, err := redlock.FencedGet(f.ctx, store, "key", token)
	require.ErrorIs(t, err, redis.Nil)
	assert.ErrorIs(t, redlock.FencedSet(f.ctx, store, "key", token-1, "old"), redlock.ErrFenced)
	assert.ErrorIs(t, redlock.FencedSet(f.ctx, store, "key", 99, "sorts later as text"), redlock.ErrFenced)

	for _, want := range []string{"", "\x00\xff\r\n", "fenced"} {
		require.NoError(t, redlock.FencedSet(f.ctx, store, "key", token, want))
		got, err := redlock.FencedGet(f.ctx, store, "key", token)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}

	f.run([]any{"SET", "plain", "text"})
	assert.ErrorContains(t, redlock.FencedSet(f.ctx, store, "plain", token, "x"), "WRONGTYPE")
}
