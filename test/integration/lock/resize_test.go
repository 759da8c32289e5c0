package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

// This follows "Growing and shrinking" in docs/operations.md. The fleet shrinks by its oldest
// nodes, so that what they knew has to reach the new ones.
func TestFleetGrowsAndShrinksUnderLoad(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5)
	testlock.Init(t, f.Clients()[:3])
	work := &load{t: t, ttl: shortTTL}
	type client struct {
		*locker
		leave func()
	}
	deploy := func(from, to int) client {
		l := f.lockerOn(f.Clients()[from:to], listDelay)
		return client{l, work.join(l)}
	}
	retire := func(c client) {
		c.leave()
		require.NoError(t, c.Close())
	}

	clients := []client{deploy(0, 3), deploy(0, 3)}
	work.awaitProgress()
	seldom := clients[0].take("seldom", shortTTL)
	require.NoError(t, seldom.Release(f.ctx))
	time.Sleep(listMemory + glance) // the fleet is older than the rejoin delay

	for _, list := range []struct{ from, to int }{{0, 4}, {0, 5}, {1, 5}, {2, 5}} {
		// Roll the list out. For a while both are in use, and each respects the other's locks.
		old := clients[1]
		retire(clients[0])
		clients[0] = deploy(list.from, list.to)
		for _, pair := range [][2]client{{old, clients[0]}, {clients[0], old}} {
			lease := pair[0].take("across", shortTTL)
			requireHeld(t, pair[1].refusal("across", shortTTL))
			require.NoError(t, lease.Release(f.ctx))
		}
		work.awaitProgress()
		retire(old)
		clients[1] = deploy(list.from, list.to)
		rolledOut := time.Now()

		_, err := clients[0].Repair(f.ctx)
		require.NoError(t, err)
		await(t, "the rejoin delay has passed", func() bool { return time.Since(rolledOut) > listMemory })
		for _, finding := range clients[0].check().Findings {
			assert.False(t, finding.Unsafe, finding.Problem)
		}
		if list.from > 0 {
			f.Kill(list.from - 1)
		}
		work.awaitProgress()
	}

	// Only the nodes that joined are left to tell.
	f.Kill(2)
	work.awaitProgress()
	retire(clients[1])
	clients[0].leave()
	work.askAgain(clients[0].locker)
	assert.Greater(t, clients[0].take("seldom", shortTTL, redlock.WithMaxWait(soon)).Token(), seldom.Token())
}
