package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
)

// These tests have a TTL that is longer than the rejoin delay.

// lockerWithoutNode has a brief rejoin delay, and cannot reach the node.
func (f *fleet) lockerWithoutNode(node int) *locker {
	clients := f.Clients()
	clients[node].Close()
	return f.lockerOn(clients, briefDelay)
}

func TestShortTTLDoesNotPassALongOneAfterARestart(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	lease := f.lockerWithoutNode(2).take("job", redlock.WithTTL(3*short), redlock.WithoutRenewal())
	f.Restart(servers.Empty, 0)
	f.locker(briefDelay).takeAfter(lease, shortTTL)
}

func TestRestartStopsLongLocksForTheRejoinDelayOnly(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	f.Restart(servers.Empty, 0, 1)
	lease := f.locker(briefDelay).take("job", redlock.WithTTL(30*time.Minute), redlock.WithMaxWait(short+soon))

	assert.WithinDuration(t, time.Now(), lease.ValidUntil(), short, "no promise outlasts a quarantine")
	left := max(f.admin(0).PTTL(f.ctx, prefix+"job").Val(), f.admin(1).PTTL(f.ctx, prefix+"job").Val())
	assert.InDelta(t, 30*time.Minute, left, float64(patience))
}

// Nodes 0 and 1 take the first Resume, and node 1 forgets that. With node 2 it is a quorum that
// still has the sender's value, and that answers before node 0 does.
func TestHandleWorksOnceDespiteARestartFromASnapshot(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	handle := handOver(t, f.locker(briefDelay).hold("job"))
	require.NoError(t, f.Servers[1].Snapshot(f.ctx))
	first, err := f.lockerWithoutNode(2).Resume(f.ctx, handle, shortTTL)
	require.NoError(t, err)
	require.NoError(t, first.Release(f.ctx))

	f.Restart(servers.FromSnapshot, 1)
	f.lockerWithoutNode(0).take("once node 1 votes", shortTTL)
	route := f.ownLinks()
	route.Links[0].Apply(link.Effect{Direction: link.Both, Delay: glance / 3})
	_, err = route.locker(briefDelay).Resume(f.ctx, handle, shortTTL)
	assert.ErrorIs(t, err, redlock.ErrLost)
}

func TestHandleOutlastsTheRejoinDelay(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3)
	lease := f.locker(briefDelay).hold("job")
	handle := handOver(t, lease)
	time.Sleep(short + glance)

	resumed, err := f.locker(briefDelay).Resume(f.ctx, handle)
	require.NoError(t, err)
	assert.Equal(t, lease.Token(), resumed.Token())
}

func TestLeaseWithoutRenewalLastsItsTTL(t *testing.T) {
	t.Parallel()
	const ttl = 3 * short
	f := usedFleet(t, 3)
	l := f.locker(briefDelay)
	asked := time.Now()
	lease := l.take("job", redlock.WithTTL(ttl), redlock.WithoutRenewal())
	granted := time.Now()

	_ = awaitLoss(t, lease)
	assert.WithinRange(t, lease.ValidUntil(), asked.Add(ttl*9/10), granted.Add(ttl))
	f.locker(briefDelay).take("job", shortTTL, redlock.WithMaxWait(soon))
}

func TestLeaseThatLapsesAtTheRejoinDelaySaysSo(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	lease := f.locker(briefDelay).take("job", redlock.WithTTL(2*soon))
	f.Kill(0)
	assert.ErrorContains(t, awaitLoss(t, lease), "rejoin delay")
}
