package script_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// onBothLuas runs a test on Redis, and on miniredis, whose Lua differs after a caught error.
func onBothLuas(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("Redis", func(t *testing.T) { test(t, newRig(t, 1)) })
	t.Run("miniredis", func(t *testing.T) {
		client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr(), ReadTimeout: time.Minute})
		defer client.Close()
		test(t, rigOn(t, client))
	})
}

func TestAnUnknownOperationIsAnError(t *testing.T) {
	onBothLuas(t, func(t *testing.T, g *rig) {
		g.tamper = func(call *script.Call) { call.Args[slices.Index(call.Args, "release")] = "borrow" }
		assert.ErrorContains(t, g.run(0, request(script.Release, "value")).Failure.Err, "unknown operation borrow")
	})
}

func TestAnErrorOfSeveralLinesFailsOneRequest(t *testing.T) {
	onBothLuas(t, func(t *testing.T, g *rig) {
		g.mutate("function founding.probe(run)", `function founding.probe(run) error('first\n1', 0)`)
		got := g.runBatch(0, probe, request(script.Acquire, "value")).Replies
		require.Equal(t, script.Failed, got[0].Answer)
		assert.ErrorContains(t, got[0].Failure.Err, "first 1")
		assert.Equal(t, script.Yes, got[1].Answer)
	})
}

func TestABadRequestFailsAlone(t *testing.T) {
	onBothLuas(t, func(t *testing.T, g *rig) {
		g.do(0, "HSET", "lock:bad", "not", "a string")
		bad := request(script.Acquire, "value")
		bad.Key = "lock:bad"
		got := g.runBatch(0, bad, request(script.Acquire, "value")).Replies
		assert.Equal(t, []script.Answer{script.Failed, script.Yes}, []script.Answer{got[0].Answer, got[1].Answer})
	})
}

// The client names the marker that it saw, and the node must not take its word for it.
func TestWhatAnAcquireMakesOfTheMarker(t *testing.T) {
	t.Parallel()
	set := func(field string, value any) func(*rig) {
		return func(g *rig) { g.do(0, "HSET", metaKey, field, value) }
	}
	restart := func(g *rig) {
		require.NoError(g.t, g.fleet.Servers[0].Snapshot(g.t.Context()))
		g.fleet.Restart(servers.FromSnapshot, 0)
	}
	promote := func(g *rig) {
		g.follow(0)
		g.do(0, "REPLICAOF", "NO", "ONE")
	}
	for name, c := range map[string]struct {
		happens func(*rig)
		want    string
	}{
		"nothing":                       {func(*rig) {}, "admitted"},
		"a backup":                      {set("replid", strings.Repeat("a", 40)), "admitted"},
		"INFO is denied":                {func(g *rig) { g.do(0, "ACL", "SETUSER", "default", "-info") }, "NOINFO"},
		"a flush":                       {(*rig).flushAll, "blank"},
		"a restart":                     {restart, "stale"},
		"a marker stamped without INFO": {func(g *rig) { set("run", "")(g); set("id", "other")(g) }, "stale"},
		"a promotion":                   {promote, "stale"},
		"a newer format":                {set("format", 2), "NEWFORMAT"},
		"a replica that takes writes":   {func(g *rig) { g.do(0, "CONFIG", "SET", "replica-read-only", "no"); g.follow(0) }, "READONLY"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, 1)
			g.found()
			seen := g.marker(0).Stamp
			c.happens(g)
			switch got := g.send(0, script.Batch{Requests: []*script.Request{request(script.Acquire, "value")}, Seen: seen}); {
			case got.Failure != nil:
				assert.ErrorContains(t, got.Failure.Err, c.want)
				assert.Zero(t, g.nodes[0].Exists(t.Context(), key).Val())
			case got.Replies[0].Failure != nil:
				assert.ErrorContains(t, got.Replies[0].Failure.Err, c.want)
				assert.Zero(t, g.nodes[0].Exists(t.Context(), key).Val())
			default:
				assert.Equal(t, c.want == "admitted", got.Replies[0].Answer == script.Yes)
				assert.Equal(t, c.want == "admitted", g.nodes[0].Exists(t.Context(), key).Val() == 1)
				assert.Equal(t, c.want == "admitted", got.Marker.Admitted)
				assert.Equal(t, c.want == "stale", got.Marker.Cause == script.Stale)
				assert.Equal(t, got.Marker.ID, g.marker(0).ID, "it is stamped once")
			}
		})
	}
}

// The names and fields are stored format.
func TestWhatANodeStores(t *testing.T) {
	t.Parallel()
	g, ctx := newRig(t, 1), t.Context()
	g.found()
	acquire, waiter := request(script.Acquire, "value"), waiting(0)
	acquire.Mark = 2965
	token := g.run(0, acquire).Value
	g.run(0, waiter)

	const ticket = "1000000000000000" + locker
	assert.ElementsMatch(t, []string{"lock:name", "lock:__redlock__", "lock:__redlock__:line:lock:name", "lock:__redlock__:ticket:" + ticket + ":lock:name"},
		g.nodes[0].Keys(ctx, "*").Val())
	assert.Equal(t, []string{ticket}, g.nodes[0].ZRange(ctx, "lock:__redlock__:line:lock:name", 0, -1).Val())
	for field, want := range map[string]string{
		"format": "1", "id": "[0-9a-f]{24}", "since": `\d{16}`, "kind": "blank", "run": "[0-9a-f]{40}", "replid": "[0-9a-f]{40}",
		"roster": "roster", "size": "1", "admitted": "1",
		"=lock:name": `\d{13} \d{13} 3600000 0 0 \d{16} value`, "settings": `30000000  \d{16}`, "lists": `1:\d{16}`,
	} {
		assert.Regexp(t, "^"+want+"$", g.nodes[0].HGet(ctx, "lock:__redlock__", field).Val(), field)
	}
	mark, err := g.nodes[0].HGet(ctx, "lock:__redlock__", "2965").Int64()
	require.NoError(t, err)
	assert.Equal(t, token, mark)
}

func waiting(place int) *script.Request {
	r := request(script.Acquire, "waiter")
	r.Ticket = script.FirstTicket + script.Ticket(place)
	return r
}

const dead = 20

// deadLine has a free lock, whose first waiter has just been called. miniredis keeps time
// still, so the lives of tickets are exact.
func deadLine(t *testing.T) (*rig, *miniredis.Miniredis) {
	mini := miniredis.RunT(t)
	client := redis.NewClient(&redis.Options{Addr: mini.Addr(), ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = client.Close() })
	g := rigOn(t, client)
	g.run(0, request(script.Acquire, "holder"))
	for place := range dead + 1 {
		require.Equal(t, script.No, g.run(0, waiting(place)).Answer)
	}
	require.EqualValues(t, script.FirstTicket, g.run(0, request(script.Release, "holder")).Value, "the first is called")
	require.Equal(t, script.No, g.run(0, request(script.Acquire, "newcomer")).Answer)
	return g, mini
}

func TestTheLineLosesItsDeadWithinASecond(t *testing.T) {
	t.Parallel()
	g, mini := deadLine(t)
	for _, ms := range []time.Duration{301, 698} { // the first is overdue; it has a moment left
		mini.FastForward(ms * time.Millisecond)
		require.Equal(t, script.No, g.run(0, waiting(dead)).Answer)
	}
	mini.FastForward(2 * time.Millisecond)
	require.Equal(t, script.Yes, g.run(0, waiting(dead)).Answer)
	assert.Equal(t, []string{metaKey, key}, mini.Keys())
}

func TestACallerThatSeldomTriesGetsPastTheDead(t *testing.T) {
	t.Parallel()
	g, mini := deadLine(t)
	for _, want := range []script.Answer{script.No, script.Yes} {
		mini.FastForward(1100 * time.Millisecond)
		require.Equal(t, want, g.run(0, request(script.Acquire, "newcomer")).Answer)
	}
}

func TestAGlanceSaysWhereAWaiterStands(t *testing.T) {
	onBothLuas(t, func(t *testing.T, g *rig) {
		glance := func(place int) script.Reply {
			return g.run(0, &script.Request{Op: script.Glance, Key: key, Waiter: waiting(place).Ticket})
		}
		try, atTheFront := script.Reply{Answer: script.Yes, Value: 1}, script.Reply{Answer: script.Yes, Value: script.AtTheFront}
		g.run(0, request(script.Acquire, "holder"))
		g.runBatch(0, waiting(0), waiting(1), waiting(2), waiting(3), waiting(4))
		assert.Equal(t, atTheFront, glance(3))
		assert.Equal(t, script.Reply{Answer: script.No}, glance(4))
		assert.Equal(t, try, glance(5), "it has no place")
		g.do(0, "DEL", key)
		assert.Equal(t, try, glance(4), "nobody has been called")
		g.run(0, waiting(4))
		g.do(0, "PEXPIRE", metaKey+":ticket:1000000000000000"+locker+":"+key, 899)
		if got := glance(4); got != try { // on a stalled machine the first may have lost its place
			assert.Equal(t, script.Reply{Answer: script.Yes, Value: script.Stalled}, got, "the first does not come")
		}
	})
}

func TestOnlyOnceLooksForTheRecord(t *testing.T) {
	onBothLuas(t, func(t *testing.T, g *rig) {
		g.do(0, "SET", metaKey+":done:"+key, "1")
		assert.Equal(t, script.Done, g.run(0, request(script.Once, "value")).Answer)
		assert.Zero(t, g.nodes[0].Exists(t.Context(), key).Val())
		assert.Equal(t, script.Yes, g.run(0, request(script.Acquire, "value")).Answer)
	})
}

func TestATokenNeedsAgreementNotAMaximum(t *testing.T) {
	t.Parallel()
	g := newRig(t, 3)
	g.found()
	ahead := nowMicros() + 5e6
	g.do(0, "HSET", metaKey, script.MarkOf(key), ahead)
	value, first := g.mustTake(0, 0, 1)
	require.Greater(t, first, ahead)
	g.free(value)
	_, second := g.mustTake(0, 1, 2)
	require.Greater(t, second, first)
}

// A sweep that could not store its place would be asked for again at once, for ever.
func TestAFullNodeAsksForNoMoreSweeps(t *testing.T) {
	t.Parallel()
	g := newRig(t, 1)
	g.found()
	marks := []any{"HSET", metaKey}
	for mark := range script.Marks {
		marks = append(marks, mark, 1)
	}
	g.do(0, marks...)
	sweep := &script.Request{Op: script.Sweep}
	require.EqualValues(t, script.MoreToSweep, g.run(0, sweep).Value)
	g.do(0, "CONFIG", "SET", "maxmemory", 1)
	assert.Equal(t, script.Reply{Answer: script.Yes, Value: 1}, g.run(0, sweep))
}

func TestARenewalGivesAKeyItsExpiryBack(t *testing.T) {
	onBothLuas(t, func(t *testing.T, g *rig) {
		g.run(0, request(script.Acquire, "value"))
		g.do(0, "PERSIST", key)
		require.Equal(t, script.Yes, g.run(0, request(script.Renew, "value")).Answer)
		assert.Positive(t, g.nodes[0].PTTL(t.Context(), key).Val())
	})
}
