package lock

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

// listed returns each entry as "name state owner", with "done" for a job that is.
func (l *locker) listed(prefix string) (lines []string) {
	l.f.t.Helper()
	list, err := l.List(l.f.ctx, prefix)
	require.NoError(l.f.t, err)
	for _, s := range list {
		line := strings.TrimSpace(fmt.Sprintf("%s %s %s", s.Name, s.State, s.Owner))
		if s.DoneLeft > 0 {
			line += " done"
		}
		lines = append(lines, line)
	}
	return lines
}

// showListing fills an empty fleet with one of everything, and checks what List makes of it.
func (l *locker) showListing() {
	t, me := l.f.t, redlock.WithOwner("me")
	assert.Empty(t, l.listed(""))
	for _, name := range []string{"b", "a*", "a[1]", "a1", `a\`, "{tag}x", "_"} {
		l.take(name, me)
	}
	require.True(t, l.once("a-job"))
	l.take("a", oneOfTwo, me)
	l.take("a", oneOfTwo, me)
	l.queue(l.f.ctx, "a", oneOfTwo, redlock.WithOwner("next"))

	assert.Equal(t, []string{
		"_ held me", "a held next (waiting for a permit)", "a held me (permit 0)", "a held me (permit 1)",
		"a* held me", "a-job free done", "a1 held me", "a[1] held me", `a\ held me`, "b held me", "{tag}x held me",
	}, l.listed(""))
	assert.Len(t, l.listed("a"), 8)
	for _, text := range []string{"a*", "a[", `a\`, "a-", "{", "_"} {
		assert.Len(t, l.listed(text), 1, text)
	}
	for _, text := range []string{"*", "a?", "a:", "__redlock__"} {
		assert.Empty(t, l.listed(text), text)
	}
}

func TestListShowsLocksPermitsAndJobs(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.plant("remnant", "x", 0)
	f.run([]any{"SET", "other:key", "x"})
	f.run([]any{"HSET", prefix + "hash", "x", "y"})
	f.locker().showListing()
}

func TestListNeedsOnlyAQuorum(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker(redlock.WithNodeTimeout(2 * time.Second))
	planted := []any{"MSET"}
	for _, name := range numbered(5000) { // 40 pages, which must not each wait for the frozen node
		planted = append(planted, prefix+name, "x")
	}
	f.run(planted)
	f.plant("perhaps", "x", 0, 1)
	f.Pause(0)
	got := l.listed("")
	require.Len(t, got, 5001)
	assert.Equal(t, []string{"n4999 held", "perhaps unknown"}, got[4999:])

	f.Kill(0, 1)
	_, err := l.List(f.ctx, "")
	requireNoQuorum(t, err)
}

func TestListAndRepairEndWithTheirCaller(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	f.Pause(0, 1, 2)
	for name, call := range map[string]func(context.Context) error{
		"List":   func(ctx context.Context) error { _, err := l.List(ctx, ""); return err },
		"Repair": func(ctx context.Context) error { _, err := l.Repair(ctx); return err },
	} {
		ctx, cancel := context.WithTimeout(f.ctx, glance)
		assert.Less(t, timed(func() { assert.ErrorIs(t, call(ctx), context.DeadlineExceeded, name) }), soon, name)
		cancel()
	}
	f.heal()
	require.NoError(t, l.Close())
	_, err := l.List(f.ctx, "")
	assert.ErrorIs(t, err, redlock.ErrClosed)
}

func TestListAndRepairNameTheMissingPermission(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.lockerAs([]any{"allkeys", "allchannels", "+@all", "-scan"})
	_, err := l.List(f.ctx, "")
	assert.ErrorContains(t, err, "+scan")
	_, err = l.Repair(f.ctx)
	assert.ErrorContains(t, err, "+scan")
}

func TestManyNamesAndManyHoldersOnACluster(t *testing.T) {
	t.Parallel()
	c := testfleet.StartCluster(t, testfleet.WithShape(3, 0))
	on := func(t *testing.T, keyPrefix string) (*fleet, func() *locker) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		t.Cleanup(cancel)
		testlock.Init(t, []redis.UniversalClient{c.Client()}, redlock.WithPrefix(keyPrefix))
		f := &fleet{Fleet: c.Fleet, t: t, ctx: ctx}
		return f, func() *locker { return f.lockerOn([]redis.UniversalClient{c.Client()}, redlock.WithPrefix(keyPrefix)) }
	}
	t.Run("DoAll", func(t *testing.T) {
		f, open := on(t, "names:")
		shuffleNames(f.ctx, t, open().Locker, open().Locker)
		open().requireFree(numbered(1024)...)
	})
	t.Run("permits", func(t *testing.T) {
		f, open := on(t, "permits:")
		crowd(f.ctx, t, open().Locker, open().Locker)
		l := open()
		lease := l.take("pool", oneOfTwo, shortTTL)
		require.NoError(t, l.ForceRelease(f.ctx, "pool"))
		assert.ErrorContains(t, awaitLoss(t, lease), "forced open")
	})
	t.Run("List", func(t *testing.T) {
		_, open := on(t, "list:")
		open().showListing()
	})
	t.Run("Repair and Forget", func(t *testing.T) {
		f, open := on(t, "jobs:")
		l, ids := open(), append(numbered(20), "{tag}*")
		for _, id := range ids {
			require.True(t, l.once(id))
		}
		records := func(node int) []string { return f.admin(node).Keys(f.ctx, "jobs:*:done:*").Val() }
		f.awaitOn(nil, "every record is stored", func(i int) bool { return len(records(i)) == len(ids) })
		lost := slices.Sorted(slices.Values(records(0)))
		ledger := f.admin(0).Keys(f.ctx, "jobs:*:records").Val()
		require.NoError(t, f.admin(0).Del(f.ctx, slices.Concat(lost, ledger)...).Err())
		assert.Equal(t, len(ids), l.repair())
		assert.ElementsMatch(t, lost, records(0))
		require.NoError(t, l.Forget(f.ctx, "{tag}*"))
		assert.True(t, l.once("{tag}*"))
	})
}
