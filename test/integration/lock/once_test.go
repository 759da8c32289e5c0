package lock

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// once runs an empty job that has to end without an error, and reports whether it ran.
func (l *locker) once(id string, opts ...redlock.LockOption) bool {
	l.f.t.Helper()
	ran, err := l.Once(l.f.ctx, id, long, nothing, opts...)
	require.NoError(l.f.t, err)
	return ran
}

type onceResult struct {
	ran bool
	err error
}

// queueOnce is queue for an empty job.
func (l *locker) queueOnce(id string) <-chan onceResult {
	l.f.t.Helper()
	result := background(func() onceResult {
		ran, err := l.Once(l.f.ctx, id, long, nothing)
		return onceResult{ran, err}
	})
	l.awaitEvents(id, redlock.EventRefused, 2)
	return result
}

func recordKey(id string) string { return metaKey + ":done:" + prefix + id }

func (f *fleet) awaitRecord(id string) {
	f.t.Helper()
	f.awaitOn(nil, "the job is recorded", func(i int) bool { return f.admin(i).Exists(f.ctx, recordKey(id)).Val() == 1 })
}

// A quick job runs once, whether hosts fire together or after it has ended.
func TestOnceRunsExactlyOnce(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5)
	hosts := []*locker{f.locker(), f.locker(), f.locker()}
	for tick := range 10 {
		id := fmt.Sprint("tick", tick)
		var runs, reported atomic.Int32
		var all sync.WaitGroup
		for i := range 9 {
			all.Go(func() {
				ran, err := hosts[i%3].Once(f.ctx, id, long, func(context.Context, *redlock.Lease) error { runs.Add(1); return nil }, longTTL)
				assert.NoError(t, err)
				assert.EqualValues(t, 1, runs.Load(), "nobody returns before the job is done")
				if ran {
					reported.Add(1)
				}
			})
		}
		all.Wait()
		assert.EqualValues(t, 1, reported.Load())
		assert.False(t, hosts[tick%3].once(id), "a latecomer")
		f.awaitNoKey(id)
	}
}

// A waiter takes over from a runner that fails, panics or dies, and not from one that succeeds.
func TestOnceTakeOver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end       func(runner *locker) error
		takesOver bool
		want      error
	}{
		"success": {func(*locker) error { return nil }, false, nil},
		"failure": {func(*locker) error { return errWork }, true, errWork},
		"panic":   {func(*locker) error { panic(errWork) }, true, errWork},
		"death":   {func(l *locker) error { l.die(); return nil }, true, redlock.ErrNotRecorded},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			alice, bob := f.locker(), f.locker()
			var waiter <-chan onceResult
			run := func() (err error) {
				defer func() {
					if value := recover(); value != nil {
						err, _ = value.(error)
					}
				}()
				ran, err := alice.Once(f.ctx, "job", long, func(context.Context, *redlock.Lease) error {
					waiter = bob.queueOnce("job")
					return c.end(alice)
				}, shortTTL)
				assert.True(t, ran)
				return err
			}

			require.ErrorIs(t, run(), c.want)
			assert.Equal(t, onceResult{ran: c.takesOver}, receive(t, waiter))
			assert.False(t, bob.once("job"))
		})
	}
}

// A success is recorded even if the lease was lost or the caller cancelled meanwhile.
func TestOnceRecordsDespiteLossAndCancel(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()

	ran, err := f.locker().Once(ctx, "job", long, func(_ context.Context, lease *redlock.Lease) error {
		_ = awaitLoss(t, lease)
		cancel()
		return nil
	}, redlock.WithTTL(glance), redlock.WithoutRenewal())
	assert.True(t, ran)
	assert.ErrorIs(t, err, redlock.ErrLost)
	assert.NotErrorIs(t, err, redlock.ErrNotRecorded)
	assert.False(t, f.locker().once("job"))
}

// One record stops a run although its node answers last, and is copied to the others with the time that it has left.
func TestOnceHearsASlowNodeAndRepairs(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 5, testfleet.WithLinks())
	require.NoError(t, errorOf(f.locker().Once(f.ctx, "job", long/2, nothing)))
	f.awaitRecord("job")
	f.loseRecords(0, 1, 2, 3)
	f.Links[4].Apply(link.Effect{Direction: link.Replies, Delay: glance})

	assert.False(t, f.locker().once("job", longTTL))
	f.awaitRecord("job")
	f.awaitNoKey("job")
	assert.InDelta(t, long/2, f.admin(0).PTTL(f.ctx, recordKey("job")).Val(), float64(patience))
}

// A record is repaired on a node that restarted empty, so it outlives a rolling restart.
func TestOnceRepairsARestartedNode(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()
	require.True(t, l.once("job"))
	for i := range f.Servers {
		f.awaitRecord("job")
		f.Restart(servers.Empty, i)
		require.False(t, l.once("job"))
	}
}

// A frozen node delays a new job by a third of the TTL, not by the node timeout.
func TestOnceDoesNotWaitLongForAFrozenNode(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.Pause(0)

	took := timed(func() { assert.True(t, f.locker().once("job", shortTTL)) })
	assert.GreaterOrEqual(t, took, short/3)
	assert.Less(t, took, soon)
}

// "Ran but not recorded" cannot be mistaken for "did not run".
func TestOnceWithoutAQuorum(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	l := f.locker()

	ran, err := l.Once(f.ctx, "job", long, func(context.Context, *redlock.Lease) error { f.Kill(0, 1); return nil })
	assert.True(t, ran)
	assert.ErrorIs(t, err, redlock.ErrNotRecorded)
	assert.NotErrorIs(t, err, redlock.ErrNoQuorum)

	ran, err = l.Once(f.ctx, "next job", long, nothing, redlock.WithMaxWait(0))
	assert.False(t, ran)
	requireNoQuorum(t, err)
}

// A record lasts for keep, which is bounded, and does not block a plain lock of the same name.
func TestOnceKeep(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()
	const month = 30 * 24 * time.Hour
	once := func(id string, keep time.Duration) bool {
		ran, err := l.Once(f.ctx, id, keep, nothing)
		return assert.NoError(t, err) && ran
	}
	for _, keep := range []time.Duration{-time.Second, 0, month + time.Second} {
		ran, err := l.Once(f.ctx, "job", keep, nothing)
		assert.False(t, ran)
		assert.ErrorContains(t, err, keep.String())
	}

	require.True(t, once("monthly", month))
	assert.InDelta(t, month, f.admin(0).PTTL(f.ctx, recordKey("monthly")).Val(), float64(patience))
	l.take("monthly")

	assert.GreaterOrEqual(t, timed(func() {
		require.True(t, once("frequent", glance))
		await(t, "the job runs again", func() bool { return once("frequent", glance) })
	}), glance-time.Millisecond)
}

// Once inside a Do on the same name would wait for itself, so it says so instead.
func TestOnceUnderItsOwnLock(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	l := f.locker()

	ran, err := l.Once(l.take("job").Context(), "job", long, nothing, redlock.WithMaxWait(soon))
	assert.False(t, ran)
	assert.ErrorContains(t, err, "by the caller itself")
}
