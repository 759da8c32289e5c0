package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func TestValidityArithmetic(t *testing.T) {
	c := defaults(5)
	require.Equal(t, Time(9898*ms), c.ValidUntil(0, 10*time.Second))

	// A node that sets the key no earlier than the start, on a clock as fast as the factor
	// allows and rounding down by a millisecond, still has it at ValidUntil.
	rapid.Check(t, func(t *rapid.T) {
		c.DriftFactor = rapid.Float64Range(0, 0.5).Draw(t, "factor")
		ttl := drawDuration(t, minTTL, maxTTL)
		require.Less(t, c.ValidUntil(0, ttl), Time(float64(ttl-ms)/(1+c.DriftFactor)))
		require.Positive(t, c.ValidUntil(0, ttl))
	})
}

func TestValidityRunsFromTheRequestNotTheReply(t *testing.T) {
	g := newRig(t)
	g.slow(300 * ms)
	s := g.hold(LeaseOptions{NoRenewal: true})
	assert.Equal(t, 9598*ms, s.ValidUntil.Sub(g.time))
	g.sleep(5 * time.Second)
	require.Nil(t, g.extend(s))
	assert.Equal(t, 9598*ms, s.ValidUntil.Sub(g.time))
}

func TestGrantsThatUseUpTheValidityAreRolledBack(t *testing.T) {
	g := newRig(t)
	g.slow(98 * ms) // inside the TTL, but not inside the drift allowance
	g.requireFailure(g.try(key, LeaseOptions{TTL: 100 * ms}), TooSlow)
	g.sleep(time.Second)
	assert.Equal(t, "acquire release", g.fleet[0].ops())
}

func TestOnlyANodeThatMayHaveTheKeyGetsItsDelete(t *testing.T) {
	g := newRig(t)
	g.answer(script.Acquire, no)
	g.fleet[1].resent = true // the first copy may yet arrive, and find the lock free
	g.requireFailure(g.try(key, LeaseOptions{}), Held)
	g.sleep(time.Second)
	assert.Equal(t, "acquire", g.fleet[0].ops())
	assert.Equal(t, "acquire release", g.fleet[1].ops())
}

func TestEveryAttemptHasAValueOfItsOwn(t *testing.T) {
	g := newRig(t)
	g.fleet[1].answers[script.Acquire], g.fleet[2].answers[script.Acquire] = no, no
	g.requireFailure(g.try(key, LeaseOptions{Owner: "web-1"}), Held)
	values := map[string]bool{}
	for _, r := range g.fleet[0].all(script.Acquire) {
		assert.Regexp(t, `^[0-9a-f]{32}:web-1$`, r.Value)
		values[r.Value] = true
	}
	assert.Len(t, values, 1+maxSplitRetries)
}

// The maximum of one quorum's answers may be known to one node only.
func TestATokenIsOneThatAQuorumReturned(t *testing.T) {
	g := newRig(t)
	const ahead = epoch + 5e6
	g.fleet[0].answers[script.Acquire] = script.Reply{Answer: script.Yes, Value: ahead}
	g.fleet[2].down = true
	token := g.hold(LeaseOptions{}).Token
	require.Equal(t, "acquire raise", g.fleet[1].ops())
	assert.Equal(t, g.fleet[1].all(script.Raise)[0].Proposal, token)
	assert.Greater(t, token, int64(ahead))
	assert.LessOrEqual(t, token, int64(ahead)+tokenJitter.Microseconds())
}

func TestAFrozenMajorityCostsOneNodeTimeout(t *testing.T) {
	g := newRig(t)
	g.fleet[0].delay, g.fleet[1].delay = hang, hang
	start := g.time
	g.requireFailure(g.try(key, LeaseOptions{TTL: time.Hour}), NoQuorum)
	assert.Equal(t, g.NodeTimeout, g.since(start))
}

// warmRig has five nodes, all of which have been seen to vote.
func warmRig(t *testing.T) *rig {
	g := newRig(t, func(c *Config) { c.Nodes = 5 })
	g.release(g.hold(LeaseOptions{}))
	g.sleep(ms)
	for _, n := range g.fleet {
		n.ran = nil
	}
	return g
}

func TestAShortLeaseCostsOnlyAQuorum(t *testing.T) {
	g := warmRig(t)
	g.release(g.hold(LeaseOptions{}))
	g.sleep(time.Second)
	for i, want := range []string{"acquire release", "acquire release", "acquire release", "", ""} {
		assert.Equal(t, want, g.fleet[i].ops())
	}
}

func TestAReleaseEndsWhenAQuorumIsWithoutTheValue(t *testing.T) {
	for name, c := range map[string]struct {
		held     time.Duration
		sick     []int
		waitsFor time.Duration
	}{
		"two nodes never had it":       {waitsFor: ms},
		"one of them would grant none": {sick: []int{4}, waitsFor: 2 * ms},
		"all nodes have it":            {held: 2 * sparesAfter, waitsFor: 3 * ms},
	} {
		g := warmRig(t)
		s := g.hold(LeaseOptions{})
		g.sleep(c.held)
		for i, n := range g.fleet {
			n.delay = time.Duration(i+1) * ms
		}
		for _, i := range c.sick {
			g.nodes[i].pace.Fail(g.time, errDown)
		}
		start := g.time
		g.release(s)
		assert.Equal(t, c.waitsFor, g.since(start), name)
		g.close()
		for _, n := range g.fleet[:3] {
			assert.Equal(t, "acquire release", n.ops(), name)
		}
	}
}

func TestAReleaseThatNoHolderOfTheValueAnswersFails(t *testing.T) {
	g := warmRig(t)
	s := g.hold(LeaseOptions{})
	for _, n := range g.fleet[:3] {
		n.down = true
	}
	g.requireFailure(g.begin(g.Release, s), NoQuorum)
}

// The last holder's deletes may still be on their way to two nodes when its Release returns.
func TestALeaseThatWonPastRefusalsTakesThoseNodesSoon(t *testing.T) {
	for name, wait := range map[string]func(*rig, *Lease){
		"by itself":          func(g *rig, _ *Lease) { g.sleep(settleTime) },
		"before a hand-over": func(g *rig, s *Lease) { g.await(g.begin(g.Spread, s)) },
	} {
		g := warmRig(t)
		g.fleet[1].answers[script.Acquire], g.fleet[2].answers[script.Acquire] = no, no
		wait(g, g.hold(LeaseOptions{}))
		assert.Equal(t, "acquire renew", g.fleet[1].ops(), name)
	}
}

func TestALeaseThatLastsTakesEveryNode(t *testing.T) {
	g := warmRig(t)
	s := g.hold(LeaseOptions{NoRenewal: true})
	g.sleep(sparesAfter)
	g.release(s)
	g.sleep(ms)
	for _, n := range g.fleet {
		assert.Equal(t, "acquire release", n.ops())
	}
}

func TestSparesStepInForNodesThatHangOrFail(t *testing.T) {
	g := warmRig(t)
	g.fleet[0].delay, g.fleet[1].down = hang, true
	start := g.time
	g.release(g.hold(LeaseOptions{}))
	assert.LessOrEqual(t, g.since(start), outbox.StallTime)
}

// A waiter's ticket keeps an acquire off a free node, but not a renewal.
func TestALeaseThatItsSparesRefuseRenewsSoon(t *testing.T) {
	g := warmRig(t)
	g.hold(LeaseOptions{})
	g.answer(script.Acquire, no)
	g.sleep(settleTime)
	assert.Equal(t, "acquire renew", g.fleet[4].ops())
}
