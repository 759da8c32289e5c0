package recipes

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestHundredMissesMakeOneLoadAndOneContenderPerHost(t *testing.T) {
	type callerKey struct{}
	var (
		mu         sync.Mutex
		contenders = map[any]bool{}
		loads      atomic.Int64
	)
	contending := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(contenders)
	}
	_, lockers := hosts(t, redlock.WithObserver(func(e redlock.Event) {
		mu.Lock()
		defer mu.Unlock()
		contenders[e.Context.Value(callerKey{})] = true
	}))
	store := testfleet.Start(t, 1).Servers[0].Client()
	load := func(ctx context.Context, _ string) (string, error) {
		// Finish only when every caller has missed, this one twice, and every host has asked for the lock.
		assert.Eventually(t, func() bool {
			misses, _ := strconv.Atoi(store.InfoMap(ctx, "stats").Item("Stats", "keyspace_misses"))
			return misses > 100 && contending() >= len(lockers)
		}, time.Minute, 5*time.Millisecond)
		loads.Add(1)
		return "page", nil
	}
	caches := map[*redlock.Locker]*cache{}
	for _, locker := range lockers {
		caches[locker] = &cache{locker: locker, store: store, load: load}
	}
	var callers atomic.Int64
	together(100, lockers, func(locker *redlock.Locker) {
		value, err := caches[locker].get(context.WithValue(t.Context(), callerKey{}, callers.Add(1)), "home")
		assert.NoError(t, err)
		assert.Equal(t, "page", value)
	})
	assert.EqualValues(t, 1, loads.Load())
	// A caller that missed, and was then slow to join its flight, starts another. Without flights all 100 contend.
	assert.Less(t, contending(), 20)
}

func TestARebuildOutlivesTheCallerThatBeganIt(t *testing.T) {
	fleet, lockers := hosts(t)
	first, giveUp := context.WithCancel(t.Context())
	gone := make(chan struct{})
	c := &cache{locker: lockers[0], store: fleet.Servers[0].Client(), load: func(ctx context.Context, _ string) (string, error) {
		giveUp()
		<-gone
		assert.NoError(t, ctx.Err())
		return "page", nil
	}}
	_, err := c.get(first, "home")
	require.ErrorIs(t, err, context.Canceled)
	close(gone)
	value, err := c.get(t.Context(), "home")
	require.NoError(t, err)
	assert.Equal(t, "page", value)
}
