package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A lock is a plain key with one value and an expiry, and it keeps others out until its release.
func TestAcquireExcludesUntilRelease(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	alice, bob := f.locker(), f.locker()

	first := alice.hold("job", redlock.WithOwner("alice"))
	assert.Equal(t, "job", first.Name())
	assert.Len(t, slices.Compact(f.values("job")), 1)
	assert.Regexp(t, `^[0-9a-f]{32}:alice$`, f.value("job", 0))
	assert.InDelta(t, long, f.admin(0).PTTL(f.ctx, prefix+"job").Val(), float64(patience))

	requireHeld(t, bob.refusal("job"))
	requireHeld(t, alice.refusal("job"))
	bob.take("another job")

	require.NoError(t, first.Release(f.ctx))
	assert.Greater(t, bob.take("job").Token(), first.Token())
}

// Validity runs from before the request, not from the reply, and gives up the drift.
func TestValidityCountsFromTheStartOfTheAttempt(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	l := f.locker(redlock.WithDriftFactor(0.1), longDelay).warm()
	const validity = long - long/10 - 2*time.Millisecond

	f.links(holdRequests)
	asked := time.Now()
	waiter := l.start(f.ctx, "job")
	f.awaitCaught()
	sent := time.Now()
	f.heal()

	assert.WithinRange(t, f.granted(waiter).ValidUntil(), asked.Add(validity), sent.Add(validity))
}

// Grants that arrive after the TTL has passed are no lease.
func TestGrantsSlowerThanTheTTLFail(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	f.links(func(l *link.Link) { l.Apply(link.Effect{Direction: link.Replies, Delay: 100 * time.Millisecond}) })

	err := f.locker().refusal("job", redlock.WithTTL(50*time.Millisecond))
	requireNoQuorum(t, err)
	assert.ErrorContains(t, err, "50ms")
}

// Half of the nodes is no majority, and the grants of the failed attempt are taken back.
func TestEvenSplitIsRefusedAndRolledBack(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 4)
	l := f.locker()
	f.plant("job", "rival", 0, 1)

	assert.Less(t, timed(func() { requireHeld(t, l.refusal("job", longTTL)) }), soon)
	require.NoError(t, l.Close())
	assert.Equal(t, []string{"rival", "rival", "", ""}, f.values("job"))
}

// Two refusals of four settle a round, so it does not wait for a frozen node.
func TestEvenSplitIsDecidedWithoutTheLastNode(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 4)
	f.plant("job", "rival", 0, 1)
	f.Pause(3)

	assert.Less(t, timed(func() { requireHeld(t, f.locker().refusal("job")) }), soon)
}

// Another client's leftovers on a minority neither block the lock nor get deleted with it.
func TestMinorityRemnantIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	f.plant("job", "rival", 0, 1)

	lease, err := f.locker().TryAcquire(f.ctx, "job")
	require.NoError(t, err)
	require.NoError(t, lease.Extend(f.ctx))
	require.NoError(t, lease.Release(f.ctx))
	f.awaitNoKey("job", 2, 3, 4)
	assert.Equal(t, []string{"rival", "rival", "", "", ""}, f.values("job"))
}

// Many goroutines of several lockers never overlap, and see their tokens rise.
func TestContendersNeverOverlap(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	var (
		section   criticalSection
		lastToken atomic.Int64
		group     errgroup.Group
	)
	work := func(_ context.Context, lease *redlock.Lease) error {
		assert.Greater(t, lease.Token(), lastToken.Swap(lease.Token()))
		return section.pass()
	}
	for range 4 {
		l := f.locker()
		for range 4 {
			group.Go(func() error { return repeat(8, func() error { return l.Do(f.ctx, "job", work, longTTL) }) })
		}
	}
	require.NoError(t, group.Wait())
	assert.EqualValues(t, 4*4*8, section.passes.Load())
	f.awaitOnlyMarker()
}

type criticalSection struct{ inside, passes atomic.Int32 }

// pass stays inside long enough for a second holder to be seen.
func (c *criticalSection) pass() error {
	defer c.inside.Add(-1)
	if c.inside.Add(1) > 1 {
		return errors.New("two holders at once")
	}
	time.Sleep(time.Millisecond)
	c.passes.Add(1)
	return nil
}

func repeat(n int, fn func() error) error {
	for range n {
		if err := fn(); err != nil {
			return err
		}
	}
	return nil
}

// Any bytes are a name, on every path that carries one: key, line, wake-up, handle and record.
func TestAnyBytesAreAName(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	alice, bob := f.locker(), f.locker()
	for _, name := range []string{
		"\x00", "\xff\xfe\x00\r\n", " two words ", "库存:42", "{tag}*?[a]", "%s%d%", "0",
		`'); redis.call("FLUSHALL") --`, strings.Repeat("\x80", 1024),
	} {
		first := alice.hold(name, redlock.WithOwner(name[:min(len(name), 256)]))
		status, err := bob.Inspect(f.ctx, name)
		require.NoError(t, err)
		assert.Equal(t, name[:min(len(name), 256)], status.Owner)

		first, err = alice.Resume(f.ctx, handOver(t, first))
		require.NoError(t, err)
		waiter := bob.queue(f.ctx, name)
		require.NoError(t, first.Release(f.ctx))
		second := f.granted(waiter)
		assert.Equal(t, name, second.Name())
		require.NoError(t, second.Release(f.ctx))

		assert.True(t, alice.once(name))
		assert.False(t, bob.once(name))
	}
}

// Prefixes are separate worlds, and a locker writes nothing outside its own.
func TestPrefixesDoNotMeet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	for _, own := range []redlock.Option{redlock.WithPrefix("a:"), redlock.WithPrefix("b:")} {
		f.init(own).locker(own).take("job")
	}

	assert.ElementsMatch(t, []string{"a:job", "a:__redlock__", "b:job", "b:__redlock__"}, f.admin(0).Keys(f.ctx, "*").Val())
}

// However many names are used, one hash of bounded size is all that stays.
func TestNothingStaysBehindPerName(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()
	var group errgroup.Group
	group.SetLimit(128)
	for i := range 6000 {
		group.Go(func() error { return l.Do(f.ctx, fmt.Sprint("order:", i), nothing, longTTL) })
	}
	require.NoError(t, group.Wait())

	f.awaitOnlyMarker()
	assert.Less(t, f.admin(0).HLen(f.ctx, metaKey).Val(), int64(4096+32), "the marks and the marker's fields")
}
