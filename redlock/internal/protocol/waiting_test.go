package protocol

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

var nearTheFront = script.Reply{Answer: script.Yes, Value: script.AtTheFront}

// queue starts a waiter for a lock that somebody else has. Its glances get the answer place.
func (g *rig) queue(place script.Reply, subscribed bool) *Call {
	g.answer(script.Acquire, no)
	g.answer(script.Glance, place)
	for i := range g.fleet {
		g.Listening(g.clock(), i, subscribed)
	}
	call := g.start(key, LeaseOptions{})
	g.sleep(ms)
	return call
}

func (g *rig) ticket() script.Ticket { return g.fleet[0].all(script.Acquire)[1].Ticket }

func (g *rig) free() {
	g.grant()
	g.answer(script.Glance, yes)
}

func TestASilentEndIsNoticedInTime(t *testing.T) {
	for name, c := range map[string]struct {
		place      script.Reply
		subscribed bool
		harm       func(*fakeNode)
		bound      time.Duration
	}{
		"at the front":                   {place: nearTheFront, subscribed: true, bound: 250 * ms},
		"at the front, not subscribed":   {place: nearTheFront, bound: 250 * ms},
		"far back, not subscribed":       {place: no, bound: 250 * ms},
		"far back":                       {place: no, subscribed: true, bound: 750 * ms}, // a called ticket lives for 1 s
		"far back in a line that stalls": {place: script.Reply{Answer: script.Yes, Value: script.Stalled}, subscribed: true, bound: 250 * ms},
		"a node is down":                 {place: nearTheFront, harm: func(n *fakeNode) { n.down = true }, bound: 250 * ms},
		"a node freezes":                 {place: nearTheFront, harm: func(n *fakeNode) { n.delay = hang }, bound: 500 * ms},
	} {
		var worst time.Duration
		for held := time.Duration(0); held < 7*time.Second; held += 37 * ms {
			g := newRig(t)
			call := g.queue(c.place, c.subscribed)
			if c.harm != nil {
				c.harm(g.fleet[0])
			}
			g.sleep(held)
			g.free()
			freed := g.time
			g.granted(call)
			worst = max(worst, g.since(freed))
		}
		assert.LessOrEqual(t, worst, c.bound, name)
	}
}

// The lock is then free, and those ahead may be dead. Nothing announces the end of their tickets.
func TestAWaiterThatWasCalledInVainIsNoLongerFarBack(t *testing.T) {
	for name, call := range map[string]func(*rig){
		"by a wake-up": func(g *rig) { g.WakeUp(g.clock(), key, g.ticket()) },
		"by a glance":  func(g *rig) { g.answer(script.Glance, yes) },
	} {
		g := newRig(t)
		waiter := g.queue(no, true)
		g.sleep(1100 * ms)
		attempts := len(g.fleet[0].all(script.Acquire))
		for call(g); len(g.fleet[0].all(script.Acquire)) == attempts; {
			g.sleep(ms)
		}
		g.free()
		freed := g.time
		g.granted(waiter)
		assert.LessOrEqual(t, g.since(freed), 250*ms, name)
	}
}

func TestAWakeUpIsAnsweredAtOnce(t *testing.T) {
	g := newRig(t)
	call := g.queue(no, true)
	g.sleep(1100 * ms)
	g.free()
	g.WakeUp(g.clock(), key, g.ticket()+1)
	g.sleep(0)
	require.Nil(t, call.Lease, "that was another ticket's call")
	g.WakeUp(g.clock(), key, g.ticket())
	g.sleep(0)
	assert.NotNil(t, call.Lease)
}

func TestAWakeUpDuringAnAttemptIsNotLost(t *testing.T) {
	g := newRig(t)
	call := g.queue(no, true)
	g.sleep(1100 * ms)
	g.slow(10 * ms)
	g.WakeUp(g.clock(), key, g.ticket())
	g.sleep(5 * ms)
	g.WakeUp(g.clock(), key, g.ticket())
	g.sleep(5 * ms)
	g.free()
	g.sleep(10 * ms)
	assert.NotNil(t, call.Lease)
}

func TestAWaiterKeepsOneTicketAliveAndLittleElse(t *testing.T) {
	g := newRig(t)
	g.queue(nearTheFront, true)
	for range 100 {
		g.start(key, LeaseOptions{})
	}
	g.sleep(time.Minute)
	attempts := g.fleet[0].all(script.Acquire)[1:]
	for i, r := range attempts[1:] {
		assert.Equal(t, g.ticket(), r.Ticket)
		assert.LessOrEqual(t, r.at.Sub(attempts[i].at), script.TicketLife/2)
	}
	assert.InDelta(t, 25, len(attempts), 5)
	glances := 0
	for _, n := range g.fleet {
		glances += len(n.all(script.Glance))
	}
	assert.LessOrEqual(t, glances, 4*60, "four a second, to one node at a time")
}

func TestWaitersForManyNamesShareTheirCalls(t *testing.T) {
	g := newRig(t)
	g.queue(nearTheFront, true)
	for i := range 100 {
		g.sleep(7 * ms)
		g.start(strconv.Itoa(i), LeaseOptions{})
	}
	g.sleep(time.Second)
	before := g.fleet[0].calls
	g.sleep(10 * time.Second)
	assert.LessOrEqual(t, g.fleet[0].calls-before, 2*4*10)
}

func TestAWaiterThatLeavesTakesItsTicketAlong(t *testing.T) {
	for name, leave := range map[string]func(*rig, *Call){
		"Cancel": func(g *rig, call *Call) { g.Cancel(g.clock(), call) },
		"Close":  func(g *rig, _ *Call) { g.close() },
	} {
		g := newRig(t)
		leave(g, g.queue(nearTheFront, true))
		g.sleep(time.Minute)
		require.Equal(t, "acquire acquire release", g.fleet[0].ops(), name)
		assert.Equal(t, g.ticket(), g.fleet[0].all(script.Release)[0].Ticket, name)
	}
}

func TestMaxWaitEndsOnTime(t *testing.T) {
	g := newRig(t)
	g.answer(script.Acquire, no)
	g.answer(script.Glance, no)
	call := g.start(key, LeaseOptions{LimitsWait: true, MaxWait: 1234 * ms})
	g.requireFailure(call, Held)
	assert.Equal(t, WaitOver, call.Stop)
	assert.Equal(t, 1234*ms, g.since(call.Began))
}

func TestASuccessorThatGivesUpLeavesTheLine(t *testing.T) {
	g := newRig(t)
	g.slow(ms)
	first, second := g.start(key, LeaseOptions{}), g.start(key, LeaseOptions{})
	s := g.granted(first)
	g.sleep(10 * ms)
	require.Equal(t, "acquire", g.fleet[0].ops(), "a waiter behind a local holder asked the nodes")

	g.begin(g.Release, s)
	g.Cancel(g.clock(), second)
	g.requireFailure(second, HeldHere)
	g.sleep(time.Second)
	require.Equal(t, "acquire pass_on release", g.fleet[0].ops())
	assert.Equal(t, g.fleet[0].all(script.PassOn)[0].Waiter, g.fleet[0].all(script.Release)[0].Ticket)
}

func TestASuccessorTriesAtOnceUnlessLockersAlternate(t *testing.T) {
	g := newRig(t)
	first := g.queue(nearTheFront, true)
	second, third := g.start(key, LeaseOptions{}), g.start(key, LeaseOptions{})
	g.free()
	g.WakeUp(g.clock(), key, g.ticket())
	s := g.granted(first)

	n := g.fleet[0]
	n.ran = nil
	g.release(s)
	g.sleep(ms)
	require.Equal(t, "pass_on", n.ops(), "another locker called the last turn, and is likely next")

	g.turnCame(key, n.all(script.PassOn)[0].Waiter, thisLocker)
	s = g.granted(second)
	calls := n.calls
	g.release(s)
	g.granted(third)
	assert.Equal(t, calls+1, n.calls, "this locker called the last turn, so release and attempt share a call")
}

func TestASuccessorThatIsNeverCalledTriesAllTheSame(t *testing.T) {
	g := newRig(t)
	first := g.queue(nearTheFront, true)
	second := g.start(key, LeaseOptions{})
	g.free()
	g.WakeUp(g.clock(), key, g.ticket())
	g.release(g.granted(first))
	released := g.time
	g.granted(second)
	assert.Equal(t, firstPoll, g.since(released))
}

func TestAWaiterThatIsCalledAsksOnlyAQuorumAndLeavesEveryLine(t *testing.T) {
	g := newRig(t)
	call := g.queue(nearTheFront, true)
	spare := g.fleet[2]
	require.Equal(t, g.ticket(), spare.all(script.Acquire)[1].Ticket, "a ticket belongs on every node")
	spare.ran = nil
	g.free()
	g.WakeUp(g.clock(), key, g.ticket())
	g.release(g.granted(call))
	g.sleep(ms)
	require.Equal(t, "release", spare.ops())
	assert.Equal(t, g.ticket(), spare.all(script.Release)[0].Ticket)
}

func TestAHandOverLeavesTheLine(t *testing.T) {
	g := newRig(t)
	call := g.queue(nearTheFront, true)
	g.free()
	h, ok := g.HandOver(g.clock(), g.granted(call))
	require.True(t, ok)
	g.sleep(time.Second)
	releases := g.fleet[0].all(script.Release)
	require.Len(t, releases, 1)
	assert.Equal(t, g.ticket(), releases[0].Ticket)
	assert.NotEqual(t, h.Value, releases[0].Value, "it deleted the key")
}

func TestACallAfterOneThatWaitedBringsItsTicketAtOnce(t *testing.T) {
	g := newRig(t)
	g.answer(script.Acquire, no)
	waiter := g.start(key, LeaseOptions{})
	g.sleep(10 * ms)
	g.grant()
	g.release(g.granted(waiter))

	bringsTicket := func() bool {
		g.release(g.granted(g.start(key, LeaseOptions{})))
		attempts := g.fleet[0].all(script.Acquire)
		return attempts[len(attempts)-1].Ticket != 0
	}
	assert.True(t, bringsTicket())
	assert.False(t, bringsTicket(), "the name was free the last time")
}

func TestLockersThatStartTogetherKeepUpApart(t *testing.T) {
	secondVisits := map[Time]bool{}
	for seed := range byte(5) {
		g := newRig(t)
		g.entropy = rand.NewChaCha8([32]byte{seed})
		g.release(g.hold(LeaseOptions{}))
		g.sleep(g.RejoinDelay / 3)
		visits := g.fleet[0].all(script.Sweep)
		require.Len(t, visits, 2)
		secondVisits[visits[1].at] = true
	}
	assert.Len(t, secondVisits, 5)
}
