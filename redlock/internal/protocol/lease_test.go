package protocol

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func TestALeaseEndsInTimeWhileRenewalHangs(t *testing.T) {
	g := newRig(t, patient)
	s := g.hold(LeaseOptions{})
	until := s.ValidUntil
	g.slow(hang)
	g.awaitEnd(s)
	assert.Equal(t, 5*ms, until.Sub(g.time))
	assert.Equal(t, Lapsed, s.State)
}

func TestALapseIsFinal(t *testing.T) {
	g := newRig(t, patient)
	s := g.hold(LeaseOptions{NoRenewal: true})
	g.timersStopped = true
	g.sleep(9 * time.Second)
	g.slow(2 * time.Second)
	g.extend(s)
	assert.Equal(t, "acquire renew", g.fleet[0].ops())
	assert.Equal(t, Lapsed, s.State)
	assert.Less(t, s.ValidUntil, g.time)
}

func TestRenewalComesEveryThirdOfTheValidity(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{TTL: 3 * time.Second})
	g.sleep(5500 * ms)
	g.release(s)
	g.sleep(time.Minute)
	assert.Equal(t, "acquire renew renew renew renew renew release", g.fleet[0].ops())
}

func TestARetryPassesARenewalThatHangs(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{TTL: 600 * ms})
	g.slow(hang)
	g.sleep(250 * ms)
	g.slow(0)
	g.sleep(5 * time.Second)
	assert.Equal(t, Holding, s.State)
}

func TestMaxHoldStopsRenewal(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{TTL: 3 * time.Second, MaxHold: 4500 * ms})
	g.sleep(4500 * ms)
	assert.Equal(t, &Failure{Kind: PastMaxHold}, g.extend(s))
	g.awaitEnd(s)
	const validity = 2968 * ms
	assert.Equal(t, validity/3*4+validity, s.ValidUntil.Sub(s.Start), "the fourth renewal was the last")
	assert.Equal(t, LapsedAtMaxHold, s.State)
}

func TestValidityEndsBeforeTheKeysOfALapsedLeaseGo(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{NoRenewal: true})
	g.awaitEnd(s)
	require.Greater(t, s.ValidUntil, g.time)
	g.begin(g.Release, s)
	assert.Equal(t, g.time, s.ValidUntil)
	assert.Equal(t, Lapsed, s.State)
}

func TestALostLeaseKeepsItsKeysUntilItIsGivenBack(t *testing.T) {
	for name, giveBack := range map[string]func(*rig, *Lease){
		"Release": (*rig).release,
		"Close":   func(g *rig, _ *Lease) { g.close() },
	} {
		g := newRig(t)
		s := g.hold(LeaseOptions{})
		g.fleet[1].answers[script.Renew], g.fleet[2].answers[script.Renew] = no, no
		g.awaitEnd(s)
		require.Equal(t, Refused, s.State)
		g.sleep(5 * time.Second)
		require.Equal(t, "acquire renew", g.fleet[0].ops())
		giveBack(g, s)
		assert.Equal(t, "acquire renew release", g.fleet[0].ops(), name)
	}
}

// A renewal may take the key on a node that refused the acquire.
func TestARenewedLeaseIsReleasedOnEveryNode(t *testing.T) {
	g := newRig(t)
	refuser := g.fleet[0]
	refuser.answers[script.Acquire], refuser.delay = no, 100*ms
	s := g.hold(LeaseOptions{})
	require.Nil(t, g.extend(s))
	g.sleep(50 * ms)
	g.release(s)
	g.sleep(time.Second)
	assert.Equal(t, "acquire renew release", refuser.ops())
}

// A lease takes its key again on a wiped node. That must not stand in for the node's vote.
func TestAQuarantinedNodeKeepsNoLeaseAlive(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{})
	until := s.ValidUntil
	g.sleep(time.Second)
	g.forget(1, 2)
	require.NotNil(t, g.extend(s))
	assert.Equal(t, NoQuorum, s.Trouble.Kind)
	assert.Equal(t, until, s.ValidUntil)

	h, ok := g.HandOver(g.clock(), s)
	require.True(t, ok)
	g.requireFailure(g.resume(h), NoQuorum)
}

func TestEveryLeaseEndsWithOneEvent(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{NoRenewal: true})
	g.awaitEnd(s)
	g.release(s)
	g.release(s)
	g.close()
	g.sleep(time.Minute)
	require.Len(t, g.events, 2)
	assert.Equal(t, []EventKind{EventAcquired, EventLost}, []EventKind{g.events[0].Kind, g.events[1].Kind})
}

func TestCloseWaitsForAReleaseUnderWay(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{})
	g.slow(100 * ms)
	release := g.begin(g.Release, s)
	require.Nil(t, g.close().Failure)
	assert.Equal(t, "acquire release", g.fleet[2].ops())
	assert.Nil(t, g.await(release).Failure)
}

func TestCloseFailsOnlyIfAHeldLockMissedAQuorum(t *testing.T) {
	for frozen, left := range []int{0, 0, 1, 1} {
		g := newRig(t)
		g.hold(LeaseOptions{})
		g.sleep(ms)
		for _, n := range g.fleet[:frozen] {
			n.delay = hang
		}
		start := g.time
		call := g.close()
		assert.Equal(t, left, call.Count, "%d frozen", frozen)
		assert.Equal(t, left > 0, call.Failure != nil, "%d frozen", frozen)
		assert.LessOrEqual(t, g.since(start), g.NodeTimeout)
	}
}

// A queued renewal takes as much memory as its lease.
func TestRenewalsThatTheNodesCannotTakeYetStayUnqueued(t *testing.T) {
	g := newRig(t)
	leases := make([]*Lease, 5*maxQueuedRenewals)
	for i := range leases {
		leases[i] = g.granted(g.start(strconv.Itoa(i), LeaseOptions{}))
	}
	g.sleep(time.Second)
	g.slow(200 * ms)
	longest := 0
	for end := g.time.Add(20 * time.Second); g.step(end); {
		longest = max(longest, g.nodes[0].queues.Len())
	}
	assert.Greater(t, longest, maxQueuedRenewals/2, "the nodes were meant to fall behind")
	assert.Less(t, longest, 2*maxQueuedRenewals)
	for _, s := range leases {
		require.Equal(t, Holding, s.State)
	}
}

func TestASlowNodeHoldsUpNoRenewalAndKeepsFew(t *testing.T) {
	g := newRig(t)
	leases := make([]*Lease, 8*maxQueuedRenewals)
	for i := range leases {
		leases[i] = g.granted(g.start(strconv.Itoa(i), LeaseOptions{}))
	}
	g.fleet[0].delay = 100 * ms
	g.sleep(3500 * ms)
	for _, s := range leases {
		require.EqualValues(t, 1, s.wins)
	}
	assert.LessOrEqual(t, g.nodes[0].queues.Len(), 4*maxQueuedRenewals)
}

// The refusal is still on its way when the lease is handed over.
func TestSpreadReachesANodeThatHasYetToAnswer(t *testing.T) {
	g := newRig(t)
	refuser := g.fleet[2]
	refuser.answers[script.Acquire], refuser.delay = no, 5*ms
	s := g.hold(LeaseOptions{TTL: time.Minute})
	g.await(g.begin(g.Spread, s))
	assert.Equal(t, "acquire renew", refuser.ops())
}

func TestCallsOfExtendCrowdOutNoRenewal(t *testing.T) {
	g := newRig(t, patient)
	quiet := g.hold(LeaseOptions{})
	busy := g.granted(g.start("busy", LeaseOptions{}))
	g.slow(10 * ms)
	extends := make([]*Call, 2*maxQueuedRenewals)
	for end := g.time.Add(11 * time.Second); g.time < end; g.sleep(10 * ms) {
		for i, call := range extends {
			if call == nil || !call.underWay() {
				extends[i] = g.begin(g.Extend, busy)
			}
		}
	}
	assert.Equal(t, Holding, quiet.State)
}
