package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// The limits of a TTL, which package redlock enforces.
const minTTL, maxTTL = 10 * ms, 24 * time.Hour

func drawDuration(t *rapid.T, least, most time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(int64(least), int64(most)).Draw(t, "duration"))
}

// A lease granted just before a node forgot it is over before that node counts again,
// even if the node's clock runs as fast as the factor allows.
func TestQuarantineOutlastsEveryForgottenLease(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := Config{Nodes: 5, RejoinDelay: drawDuration(t, minTTL, maxTTL), DriftFactor: rapid.Float64Range(0, 0.5).Draw(t, "factor")}
		age := time.Duration(float64(c.voteEnd(0)) * (1 + c.DriftFactor))
		require.Less(t, age, c.Quarantine())
	})
}

func TestALongLeaseIsValidForOneRejoinDelayAtATime(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{TTL: 10 * time.Minute, NoRenewal: true})
	for s.State == Holding {
		require.LessOrEqual(t, s.ValidUntil.Sub(g.time), g.RejoinDelay)
		g.sleep(time.Second)
	}
	assert.Equal(t, g.ValidUntil(s.Start, 10*time.Minute), s.ValidUntil)
	for _, check := range g.fleet[0].all(script.Renew) {
		assert.Equal(t, s.Start.Add(10*time.Minute), check.at.Add(check.TTL), "a check must not move the key's end")
	}
}

func TestAVoteEndsARejoinDelayAfterItsMasterWasConfirmed(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{TTL: time.Hour})
	cut := g.time
	for _, n := range g.fleet {
		n.unconfirmed = errDown
	}
	g.awaitEnd(s)
	assert.Less(t, g.since(cut), g.RejoinDelay)
	assert.True(t, s.OutlastedVotes)
}

// A renewal that rests on the same confirmation as the last one cannot move the lease's end.
func TestARenewalThatGainsNoTimeIsRepeatedSoon(t *testing.T) {
	for _, delay := range []time.Duration{100 * ms, 500 * ms, 2 * time.Second, 30 * time.Second} {
		g := newRig(t, func(c *Config) { c.RejoinDelay = delay })
		s := g.hold(LeaseOptions{TTL: 2 * delay})
		leastLeft := delay
		for range 2000 {
			g.sleep(delay / 500)
			leastLeft = min(leastLeft, s.LapsesAt().Sub(g.time))
		}
		assert.Greater(t, leastLeft, delay*2/5, "with a rejoin delay of %s", delay)
	}
}

func TestServersAreToldApartByMarkerAndByProcess(t *testing.T) {
	first := []tally.Ballot{{Marker: &script.Marker{Stamp: &script.Stamp{ID: "a", Run: "x"}}}, {}}
	for other, want := range map[script.Stamp]uint8{
		{ID: "a"}:           0, // under two names
		{ID: "b", Run: "x"}: 0, // as two databases
		{ID: "b", Run: "y"}: 1,
		{ID: "b"}:           1,
	} {
		assert.Equal(t, want, tally.ServerOf(first, 1, &script.Marker{Stamp: &other}), "%+v", other)
	}
}

func TestAWaiterGetsInWhenTheQuarantineEnds(t *testing.T) {
	g := newRig(t)
	g.fleet[0].down = true
	g.forget(1)
	start := g.time
	g.granted(g.start(key, LeaseOptions{}))
	assert.InDelta(t, 30302*ms+pollTick/2, g.since(start), float64(pollTick/2))
}

// A quarantine runs from first contact, so a locker must not wait for its next acquire.
func TestAnIdleLockerTouchesItsNodes(t *testing.T) {
	g := newRig(t)
	g.release(g.hold(LeaseOptions{}))
	g.sleep(time.Minute + time.Second)
	assert.Len(t, g.fleet[0].all(script.Sweep), 12, "one in each sixth of the rejoin delay, and the first pause is longer")
}
