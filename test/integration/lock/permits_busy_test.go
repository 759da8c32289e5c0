package lock

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// A free permit goes to the longest waiter within a few round trips, which are counted by
// taking a free lock meanwhile. A waiter that polled, and was not woken, would let far more pass.
func TestPermitsStayBusyAndNobodyWaitsLong(t *testing.T) {
	t.Parallel()
	const permits, waiters = 5, 15
	f := usedFleet(t, 3)
	onePermit, metronome := redlock.WithPermits(permits), f.locker().warm()
	var holders []*redlock.Lease
	for range permits {
		holders = append(holders, metronome.take("pool", onePermit))
	}
	var line []<-chan acquired
	for range waiters {
		line = append(line, f.locker().queue(f.ctx, "pool", onePermit))
	}

	cycles := 0
	for i, waiter := range line {
		require.NoError(t, holders[i].Release(f.ctx))
		for len(waiter) == 0 {
			require.NoError(t, metronome.Do(f.ctx, "free", nothing))
			cycles++
		}
		holders = append(holders, f.granted(waiter))
	}
	t.Logf("%d cycles of a free lock for %d turns", cycles, waiters)
	assert.Less(t, cycles/waiters, 12)
}
