package lock

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/redlock"
)

func (l *locker) repair() int {
	l.f.t.Helper()
	copied, err := l.Repair(l.f.ctx)
	require.NoError(l.f.t, err)
	return copied
}

// runs calls Once for all ids side by side, and counts the jobs that ran.
func (l *locker) runs(ids []string) int {
	l.f.t.Helper()
	var (
		group errgroup.Group
		runs  atomic.Int32
	)
	job := func(context.Context, *redlock.Lease) error { runs.Add(1); return nil }
	for _, id := range ids {
		group.Go(func() error { _, err := l.Once(l.f.ctx, id, long, job, longTTL); return err })
	}
	require.NoError(l.f.t, group.Wait())
	return int(runs.Load())
}

// With a repair after each node, every record outlives a rolling restart, and gains no time.
func TestRollingRestartWithRepairKeepsEveryRecord(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker(briefDelay)
	ids := []string{"with * and [", "with\x00any\nbytes", "lock:nested"}
	for i := range 50 { // more than one page of a default SCAN
		ids = append(ids, fmt.Sprint("job", i))
	}
	require.Equal(t, len(ids), l.runs(ids))
	for _, id := range ids {
		f.awaitRecord(id)
	}
	recorded := time.Now()

	l.rollingRestart(func() { assert.Equal(t, len(ids), l.repair()) })
	assert.Zero(t, l.repair(), "with nothing missing")
	for i := range f.Servers {
		left := long - time.Since(recorded)
		assert.InDelta(t, left-patience/2, f.admin(i).PTTL(f.ctx, recordKey("job0")).Val(), float64(patience/2+glance))
	}
	assert.Zero(t, l.runs(ids), "jobs that ran again")
}

// A prefix is text, not a pattern: Repair copies its own records and no other fleet's.
func TestRepairKeepsToItsPrefix(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3).init(redlock.WithPrefix("[ab]*:")).init(redlock.WithPrefix("a:"))
	own, other := f.locker(redlock.WithPrefix("[ab]*:")), f.locker(redlock.WithPrefix("a:"))
	require.True(t, own.once("job"))
	require.True(t, other.once("job"))
	records := func() []string { return f.admin(0).Keys(f.ctx, "*:done:*").Val() }
	await(t, "node 0 has both records", func() bool { return len(records()) == 2 })
	f.run([]any{"FLUSHALL"}, 0)

	own.repair()
	assert.Equal(t, []string{"[ab]*:__redlock__:done:[ab]*:job"}, records())
}
