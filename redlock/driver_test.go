package redlock

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The core's tests have its timing. These are about what the driver makes of it.

func mustAcquire(t *testing.T, l *Locker, opts ...LockOption) *Lease {
	t.Helper()
	lease, err := l.TryAcquire(t.Context(), "name", opts...)
	require.NoError(t, err)
	return lease
}

func TestGrantsThatUseUpTheValidityAreNoQuorum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, fleet := newFakeFleet(t)
		fleet.slow(98 * time.Millisecond)
		_, err := l.TryAcquire(t.Context(), "name", WithTTL(100*time.Millisecond))
		require.ErrorIs(t, err, ErrNoQuorum)
		require.ErrorContains(t, err, "TTL of 100ms")
	})
}

func TestTheContextEndsInTimeWhileRenewalHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, fleet := newFakeFleet(t, WithNodeTimeout(time.Minute))
		fleet.slow(300 * time.Millisecond)
		lease := mustAcquire(t, l)
		until := lease.ValidUntil()
		assert.Equal(t, 9598*time.Millisecond, time.Until(until))
		fleet.slow(time.Hour)
		<-lease.Context().Done()
		assert.Equal(t, 5*time.Millisecond, time.Until(until))
		require.ErrorIs(t, context.Cause(lease.Context()), ErrLost)
		require.ErrorIs(t, lease.Extend(t.Context()), ErrLost)
	})
}

func TestErrSeesALapseBeforeTheTimerDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newFakeFleet(t)
		err := l.Do(t.Context(), "name", func(ctx context.Context, _ *Lease) error {
			synctest.Wait()
			l.driver.Suspend(10 * time.Second)
			require.False(t, closed(ctx.Done()), "a timer ran")
			assert.Error(t, ctx.Err())
			return nil
		})
		require.ErrorIs(t, err, ErrLost)
	})
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestALapseAtMaxHoldSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newFakeFleet(t)
		start := time.Now()
		lease := mustAcquire(t, l, WithTTL(3*time.Second), WithMaxHold(4500*time.Millisecond))
		<-lease.Context().Done()
		const validity = 2968 * time.Millisecond
		assert.Equal(t, validity/3*4+validity, lease.ValidUntil().Sub(start), "the fourth renewal was the last")
		require.ErrorContains(t, context.Cause(lease.Context()), "max hold")
	})
}

func TestCallersThatWaitTogetherShareACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, fleet := newFakeFleet(t)
		fleet.slow(100 * time.Microsecond)
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				_, err := l.TryAcquire(t.Context(), strconv.Itoa(i))
				assert.NoError(t, err)
			})
		}
		callers.Wait()
		synctest.Wait()
		assert.LessOrEqual(t, fleet[0].calls.Load(), int64(2))
	})
}

func TestAFarNodeHasSeveralSenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, fleet := newFakeFleet(t)
		const roundTrip = 5 * time.Millisecond
		fleet.slow(roundTrip)
		mustAcquire(t, l)
		var callers sync.WaitGroup
		for i := range 4 {
			time.Sleep(time.Millisecond)
			callers.Go(func() {
				start := time.Now()
				_, err := l.TryAcquire(t.Context(), strconv.Itoa(i))
				assert.NoError(t, err)
				assert.Equal(t, roundTrip, time.Since(start))
			})
		}
		callers.Wait()
	})
}

func TestCloseWaitsForAReleaseUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, fleet := newFakeFleet(t)
		lease := mustAcquire(t, l)
		synctest.Wait()
		fleet.slow(100 * time.Millisecond)
		released := make(chan error)
		go func() { released <- lease.Release(t.Context()) }()
		<-lease.Context().Done()
		require.NoError(t, l.Close())
		assert.EqualValues(t, 1, fleet[0].releases.Load())
		require.NoError(t, <-released)
	})
}

func TestDoWaitsForANestedDoThatStillRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newFakeFleet(t)
		nested := make(chan error)
		require.NoError(t, l.Do(t.Context(), "name", func(ctx context.Context, _ *Lease) error {
			go func() {
				nested <- l.Do(ctx, "name", func(ctx context.Context, _ *Lease) error {
					<-ctx.Done()
					time.Sleep(time.Second)
					return nil
				})
			}()
			synctest.Wait()
			return nil
		}))
		require.NoError(t, <-nested, "the lease lasted until it returned")
	})
}

func TestValidityEndsBeforeTheKeysOfALapsedLeaseGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newFakeFleet(t)
		lease := mustAcquire(t, l, WithoutRenewal())
		<-lease.Context().Done()
		require.ErrorIs(t, lease.Release(t.Context()), ErrLost)
		assert.False(t, lease.ValidUntil().After(time.Now()))
	})
}
