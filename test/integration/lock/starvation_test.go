package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
)

// cutOffWaiters is enough of them that one is always at work on the node that they reach.
const cutOffWaiters = 8

// requireTurns takes the free lock several times, since once might be luck.
func (l *locker) requireTurns() {
	l.f.t.Helper()
	for range 3 {
		require.NoError(l.f.t, l.Do(l.f.ctx, "job", nothing, redlock.WithMaxWait(soon)), "the client that reaches a quorum")
	}
}

// With node 2 out, a lock needs node 0. Older waiters that reach nothing else must leave it free.
func TestCutOffWaitersDoNotStarveOthers(t *testing.T) {
	t.Parallel()
	down := func(f *fleet) { f.Kill(2) }
	for name, c := range map[string]struct {
		loseNode2 func(*fleet)
		wait      lockCall
	}{
		"node down":        {down, callAcquire},
		"node quarantined": {func(f *fleet) { f.Restart(servers.Empty, 2) }, callAcquire},
		"waiters in Once":  {down, callOnce},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			island := f.ownLinks()
			c.loseNode2(f)
			island.links(partition, 1, 2)
			var waiters []*locker
			for range cutOffWaiters {
				l := island.locker(redlock.WithNodeTimeout(time.Second))
				background(func() error { return c.wait(f.ctx, l, nothing) })
				waiters = append(waiters, l)
			}
			for _, l := range waiters {
				requireNoQuorum(t, l.awaitEvents("job", redlock.EventRefused, 1).Err)
			}

			f.locker().requireTurns()
		})
	}
}

// Waiters that are cut off while in line give up their places, and are served after the partition.
func TestWaitersCutOffInLineDoNotStarveOthers(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	island, healthy := f.ownLinks(), f.locker()
	holder := healthy.hold("job")
	f.Kill(2)
	var served []<-chan error
	for range cutOffWaiters {
		l := island.locker(redlock.WithNodeTimeout(time.Second))
		served = append(served, background(func() error { return l.Do(f.ctx, "job", nothing) }))
		l.awaitEvents("job", redlock.EventRefused, 2)
	}

	island.links(partition, 1)
	require.NoError(t, holder.Release(f.ctx))
	healthy.requireTurns()

	island.heal()
	for _, result := range served {
		assert.NoError(t, receive(t, result))
	}
}
