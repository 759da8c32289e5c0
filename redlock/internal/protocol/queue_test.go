package protocol

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func TestADeleteNeverOvertakesItsAcquire(t *testing.T) {
	g := newRig(t)
	g.fleet[0].delay = 500 * ms
	s := g.hold(LeaseOptions{})
	g.fleet[0].delay = 0
	g.release(s)
	g.sleep(time.Second)
	assert.Equal(t, "acquire release", g.fleet[0].ops())
}

func TestADeleteOutlastsAnOutage(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{})
	g.fleet[0].down = true
	g.release(s)
	g.sleep(5 * time.Second)
	assert.LessOrEqual(t, g.fleet[0].calls, 2+int(5*time.Second/outbox.FailurePause))
	g.fleet[0].down = false
	g.sleep(time.Second)
	assert.Equal(t, "acquire release", g.fleet[0].ops())
}

func TestAHungNodeCostsNoTimeAndBoundedMemory(t *testing.T) {
	g := newRig(t)
	g.slow(ms)
	g.fleet[0].delay = hang
	start := g.time
	const cycles = 3000
	for i := range cycles {
		g.release(g.granted(g.try(strconv.Itoa(i), LeaseOptions{})))
	}
	assert.Equal(t, cycles*2*ms, g.since(start))
	assert.LessOrEqual(t, g.nodes[0].queues.Len(), outbox.MinTidy)
}

func TestRequestsThatWaitTogetherShareACall(t *testing.T) {
	g := newRig(t)
	g.slow(100 * time.Microsecond)
	for i := range 200 {
		g.start(strconv.Itoa(i), LeaseOptions{})
		g.obey()
	}
	g.sleep(ms)
	assert.Len(t, g.fleet[0].all(script.Acquire), 200)
	assert.Equal(t, 2, g.fleet[0].calls)
}

func TestAFarNodeHasSeveralCallsInFlight(t *testing.T) {
	g := newRig(t)
	const roundTrip = 5 * ms
	g.slow(roundTrip)
	g.hold(LeaseOptions{})
	var calls []*Call
	for i := range 4 {
		g.sleep(ms)
		calls = append(calls, g.start(strconv.Itoa(i), LeaseOptions{}))
	}
	for _, call := range calls {
		g.granted(call)
		assert.Equal(t, roundTrip, g.since(call.Began))
	}
}

func TestAFloodOfAcquiresGoesBehindRenewalsAndReleases(t *testing.T) {
	g := newRig(t)
	kept, given := g.hold(LeaseOptions{}), g.granted(g.try("other", LeaseOptions{}))
	g.sleep(ms)
	n := g.fleet[0]
	n.ran = nil
	for i := range 4 * outbox.MaxBatch {
		g.start(strconv.Itoa(i), LeaseOptions{})
	}
	g.begin(g.Release, given)
	g.begin(g.Extend, kept)
	g.sleep(ms)
	require.Len(t, n.ran, 2+4*outbox.MaxBatch)
	assert.Equal(t, []script.Op{script.Renew, script.Release}, []script.Op{n.ran[0].Op, n.ran[1].Op})
}

func TestARequestThatCameTooLateIsSentAgain(t *testing.T) {
	g := newRig(t)
	g.slow(ms)
	g.answer(script.Acquire, script.Reply{Answer: script.Late})
	call := g.start(key, LeaseOptions{LimitsWait: true})
	g.sleep(ms)
	g.grant()
	assert.Equal(t, call.Began, g.granted(call).Start)
}

func TestARecordThatArrivesLateDoesNotOutliveItsKeep(t *testing.T) {
	g := newRig(t)
	s := g.hold(LeaseOptions{Once: true})
	g.fleet[0].down = true
	call := &Call{}
	g.Record(g.clock(), call, s, time.Second)
	require.Nil(t, g.await(call).Failure)
	g.sleep(2 * time.Second)
	g.fleet[0].down = false
	g.sleep(time.Second)

	late, prompt := g.fleet[0].all(script.Record), g.fleet[1].all(script.Record)
	require.Len(t, slices.Concat(late, prompt), 2, "the key still has to go")
	assert.Zero(t, late[0].TTL)
	assert.Equal(t, time.Second, prompt[0].TTL)
	assert.InDelta(t, epoch+1e6, prompt[0].Deadline, 2000)
}

func TestAJobWaitsForAFrozenNodeForAThirdOfItsTTL(t *testing.T) {
	g := newRig(t, patient)
	g.fleet[0].delay = hang
	call := g.start(key, LeaseOptions{Once: true, TTL: 3 * time.Second})
	g.granted(call)
	assert.Equal(t, time.Second, g.since(call.Began))
}
