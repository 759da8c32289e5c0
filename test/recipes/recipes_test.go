package recipes

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

// hosts returns a fleet and three lockers on it that share nothing else.
func hosts(t *testing.T, opts ...redlock.Option) (*testfleet.Fleet, []*redlock.Locker) {
	fleet := testfleet.Start(t, 3)
	testlock.Init(t, fleet.Clients(), opts...)
	lockers := make([]*redlock.Locker, 3)
	for i := range lockers {
		locker, err := redlock.Open(fleet.Addrs, append(opts, redlock.WithNodeTimeout(10*time.Second))...)
		require.NoError(t, err)
		t.Cleanup(func() { locker.Close() })
		lockers[i] = locker
	}
	return fleet, lockers
}

// together makes n calls at once, spread over the lockers.
func together(n int, lockers []*redlock.Locker, call func(*redlock.Locker)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			call(lockers[i%len(lockers)])
		})
	}
	close(start)
	wg.Wait()
}

// counted returns work that is slow enough for unguarded callers to overlap.
func counted(runs *atomic.Int64) func(context.Context) error {
	return func(context.Context) error {
		runs.Add(1)
		time.Sleep(2 * time.Millisecond)
		return nil
	}
}

type slowShop struct{ stock atomic.Int64 }

func (s *slowShop) Stock(context.Context, string) (int, error) {
	defer time.Sleep(time.Millisecond)
	return int(s.stock.Load()), nil
}

func (s *slowShop) SetStock(_ context.Context, _ string, n int) error {
	s.stock.Store(int64(n))
	return nil
}

func TestHundredBuyersGetTenItems(t *testing.T) {
	_, lockers := hosts(t)
	var shop slowShop
	shop.stock.Store(10)
	var sold atomic.Int64
	together(100, lockers, func(locker *redlock.Locker) {
		if err := buy(t.Context(), locker, &shop, "phone"); err == nil {
			sold.Add(1)
		} else {
			assert.ErrorIs(t, err, errSoldOut)
		}
	})
	assert.EqualValues(t, 10, sold.Load())
	assert.Zero(t, shop.stock.Load())
}

func TestHundredCallbacksMakeOnePayment(t *testing.T) {
	_, lockers := hosts(t)
	declined := errors.New("declined")
	require.ErrorIs(t, onCallback(t.Context(), lockers[0], "42", func(context.Context) error { return declined }), declined)

	var payments atomic.Int64
	together(100, lockers, func(locker *redlock.Locker) {
		assert.NoError(t, onCallback(t.Context(), locker, "42", counted(&payments)))
	})
	assert.EqualValues(t, 1, payments.Load())
}

func TestAnUnrecordedPaymentInvitesNoRetry(t *testing.T) {
	fleet, lockers := hosts(t)
	assert.NoError(t, onCallback(t.Context(), lockers[0], "42", func(context.Context) error {
		fleet.Kill(0, 1, 2)
		return nil
	}))
}

// The hosts' clocks are up to 25 s apart, and their schedulers fire up to 2 s late.
func TestThreeHostsRunEachOfHundredTicksOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet, start := redlocktest.New(t), time.Now()
		skews := []time.Duration{0, 10 * time.Second, 25 * time.Second}
		var (
			runs [100]atomic.Int64
			all  sync.WaitGroup
		)
		for host := range skews {
			locker := fleet.Locker()
			all.Go(func() {
				for tick := range runs {
					late := skews[host] + time.Duration(tick%3)*time.Second
					time.Sleep(time.Until(start.Add(time.Duration(tick)*time.Minute + late)))
					assert.NoError(t, onTick(t.Context(), locker, time.Minute, counted(&runs[tick])))
				}
			})
		}
		all.Wait()
		for tick := range runs {
			assert.EqualValues(t, 1, runs[tick].Load(), "tick %d", tick)
		}
	})
}

func TestASecondSubmissionGets429(t *testing.T) {
	fleet, lockers := hosts(t)
	submit := func(locker *redlock.Locker, id string, meanwhile func()) int {
		reply, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		request.SetPathValue("id", id)
		submitForm(locker, func(context.Context) error { meanwhile(); return nil })(reply, request)
		return reply.Code
	}
	never := func() { t.Error("saved without the lock") }
	assert.Equal(t, http.StatusOK, submit(lockers[0], "7", func() {
		assert.Equal(t, http.StatusTooManyRequests, submit(lockers[0], "7", never))
		assert.Equal(t, http.StatusTooManyRequests, submit(lockers[1], "7", never))
		assert.Equal(t, http.StatusOK, submit(lockers[1], "8", func() {}))
	}))
	fleet.Kill(0, 1)
	assert.Equal(t, http.StatusServiceUnavailable, submit(lockers[0], "9", never))
}

func TestADeposedLeaderStopsAndStandsAgain(t *testing.T) {
	_, lockers := hosts(t)
	ctx, shutDown := context.WithTimeout(t.Context(), time.Minute)
	defer shutDown()
	var terms []int64
	err := lead(ctx, lockers[0], func(ctx context.Context, lease *redlock.Lease) error {
		if terms = append(terms, lease.Token()); len(terms) == 1 {
			require.NoError(t, lockers[1].ForceRelease(ctx, "leader"))
			require.ErrorIs(t, lease.Extend(ctx), redlock.ErrLost) // rather than wait for the next renewal
		} else {
			shutDown()
		}
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, terms, 2)
	assert.Greater(t, terms[1], terms[0])
}

func TestAFormerHolderCannotDeposit(t *testing.T) {
	ctx := t.Context()
	_, lockers := hosts(t)
	store := testfleet.Start(t, 1).Servers[0].Client()
	former, err := lockers[0].Acquire(ctx, "account")
	require.NoError(t, err)
	require.NoError(t, deposit(ctx, former, store, "account", 100))

	require.NoError(t, lockers[1].ForceRelease(ctx, "account"))
	current, err := lockers[1].Acquire(ctx, "account")
	require.NoError(t, err)
	require.NoError(t, deposit(ctx, current, store, "account", 20))
	require.ErrorIs(t, deposit(ctx, former, store, "account", 3), redlock.ErrFenced)
	assert.Equal(t, "120", store.HGet(ctx, "account", "value").Val())
}

func TestAHandleWorksOnce(t *testing.T) {
	ctx := t.Context()
	_, lockers := hosts(t)
	var handle string
	enqueue := func(h string) error { handle = h; return nil }
	require.NoError(t, startExport(ctx, lockers[0], enqueue))
	require.NoError(t, lockers[0].Close())
	require.ErrorIs(t, startExport(ctx, lockers[2], enqueue), errExportRunning)

	var exports atomic.Int64
	require.NoError(t, finishExport(ctx, lockers[1], handle, counted(&exports)))
	require.ErrorIs(t, finishExport(ctx, lockers[2], handle, counted(&exports)), errStaleHandle)
	assert.EqualValues(t, 1, exports.Load())
}
