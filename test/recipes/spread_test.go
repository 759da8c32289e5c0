package recipes

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

func TestSpreadUsesEveryMasterAndStillExcludes(t *testing.T) {
	t.Parallel()
	cluster := testfleet.StartCluster(t, testfleet.WithShape(6, 0))
	for _, slots := range slotGroups {
		testlock.Init(t, []redis.UniversalClient{cluster.Client()}, redlock.WithClusterSlots(slots...))
	}
	var processes [2]spread
	for i := range processes {
		var err error
		processes[i], err = newSpread(cluster.Client())
		require.NoError(t, err)
		for _, locker := range processes[i] {
			t.Cleanup(func() { locker.Close() })
		}
	}

	const names = 40
	for i := range names {
		name := fmt.Sprint("order:", i)
		_, err := processes[0].lockerFor(name).Acquire(t.Context(), name, redlock.WithTTL(time.Hour), redlock.WithMaxWait(time.Minute))
		require.NoError(t, err)
		_, err = processes[1].lockerFor(name).Acquire(t.Context(), name, redlock.WithMaxWait(0))
		require.ErrorIs(t, err, redlock.ErrHeld)
	}
	for _, master := range cluster.Servers {
		assert.InDelta(t, names/2, master.Client().DBSize(t.Context()).Val(), names/4, "keys on %s", master.Addr())
	}
}
