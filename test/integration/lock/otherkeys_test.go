package lock

import (
	"testing"

	"github.com/go-redsync/redsync/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// With an empty prefix, locks lie among the application's own keys.
func TestOnlyLocksAreListedOrForced(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	noPrefix := redlock.WithPrefix("")
	f.init(noPrefix)
	f.run([]any{"SET", "config:flags", `{"beta":true}`})
	f.run([]any{"SET", "session:1", "user=7;cart=3", "EX", 3600})
	f.run([]any{"HSET", "user:7", "name", "Ada"})
	require.NoError(t, f.redsync().NewMutex("theirs", redsync.WithExpiry(long)).TryLockContext(f.ctx))
	l := f.locker(noPrefix)
	l.take("ours", redlock.WithOwner("me"))

	assert.Equal(t, []string{"ours held me", "theirs held"}, l.listed(""))
	for _, key := range []string{"config:flags", "session:1", "user:7"} {
		assert.Error(t, l.ForceRelease(f.ctx, key), "%s is not free afterwards", key)
		for i := range f.Servers {
			assert.EqualValues(t, 1, f.admin(i).Exists(f.ctx, key).Val(), "%s on node %d", key, i)
		}
	}
	for _, name := range []string{"ours", "theirs"} {
		require.NoError(t, l.ForceRelease(f.ctx, name))
		f.locker(noPrefix).take(name, redlock.WithMaxWait(soon))
	}
}
