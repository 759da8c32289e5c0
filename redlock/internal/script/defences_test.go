package script_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// A defence is a piece of the Lua and the fault that it is there for. Each is played twice,
// on three real servers: the fault must do no harm, and must do harm once the piece is gone.
type defence struct {
	name     string
	weakened edits
	// harmed plays the fault.
	harmed func(g *rig) bool
}

// edits are pairs of a piece and what replaces it.
type edits []string

func TestEachDefenceIsNeededAndEnough(t *testing.T) {
	t.Parallel()
	for _, d := range slices.Concat(lockDefences, quarantineDefences, foundingDefences, fencingDefences) {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, 3)
			assert.False(t, d.harmed(g), "the fault did harm")
			g.flushAll()
			g.mutate(d.weakened...)
			assert.True(t, d.harmed(g), "the fault does no harm without the defence, so it proves nothing")
		})
	}
}

// secondHolder holds the lock on nodes 0 and 1, harms node 1, and tries on nodes 1 and 2.
func secondHolder(g *rig, harm func()) bool {
	g.mustTake(0, 0, 1)
	harm()
	_, token := g.take(0, 1, 2)
	return token != 0
}

func refusesItsOwnValue(ticket script.Ticket) func(*rig) bool {
	return func(g *rig) bool {
		acquire := request(script.Acquire, "value")
		acquire.Ticket = ticket
		g.run(0, acquire)
		return g.run(0, acquire).Answer != script.Yes
	}
}

func resume(value, sender string) *script.Request {
	r := request(script.Resume, value)
	r.Sender = &script.Sender{Value: sender, Revocation: longTTL}
	return r
}

var lockDefences = []defence{
	{"a late release spares the next holder", edits{"if held[i] == ARGV[arg] then", "if held[i] then"}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() { g.free("earlier") })
	}},
	{"a repeated acquire is a grant", edits{" or call('GET', key) == value", ""}, refusesItsOwnValue(0)},
	{"a waiter's repeated acquire is a grant", edits{"granted = held == value or ", "granted = "}, refusesItsOwnValue(script.FirstTicket)},
	{"an acquire that was held up sets no key", edits{"if SENT == 0 or", "if true or"}, func(g *rig) bool {
		g.send(0, script.Batch{Requests: []*script.Request{request(script.Acquire, "value")}, Sent: nowMicros() - 2*g.config.NodeTimeout.Microseconds()})
		return g.nodes[0].Exists(g.t.Context(), key).Val() == 1
	}},
	{"a renewal never shortens", edits{"if call('PTTL', key) < ms then", "if true then"}, func(g *rig) bool {
		g.run(0, request(script.Acquire, "value"))
		renewal := request(script.Renew, "value")
		renewal.TTL = time.Minute
		g.run(0, renewal)
		return g.nodes[0].PTTL(g.t.Context(), key).Val() <= time.Minute
	}},
	{"a late renewal spares the next holder", edits{"elseif not held[i + 1] and ", "elseif ", "pcall('SET', key, value, 'NX', ", "pcall('SET', key, value, "}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() {
			g.run(1, request(script.Renew, "earlier"))
			g.free("earlier")
		})
	}},
	{"a forced lease cannot take the key back", edits{" and call('EXISTS', KEYS[run.key_at + 2 * i + 1]) == 0", ""}, func(g *rig) bool {
		g.run(0, request(script.Acquire, "value"))
		g.run(0, request(script.Revoke, script.Digest("value")))
		g.run(0, request(script.Renew, "value")) // its reply is lost
		return g.run(0, request(script.Renew, "value")).Answer == script.Yes
	}},
	{"a late acquire does not revive a handle", edits{"elseif call('EXISTS', KEYS[key + 1]) == 1 then", "elseif false then"}, func(g *rig) bool {
		g.run(0, request(script.Acquire, "sender"))
		require.Equal(g.t, script.Yes, g.run(0, resume("first", "sender")).Answer)
		require.Equal(g.t, script.Yes, g.run(0, resume("first", "sender")).Answer, "the same request again")
		g.free("first")
		g.run(0, request(script.Acquire, "sender"))
		return g.run(0, resume("second", "sender")).Answer == script.Yes
	}},
}

var quarantineDefences = []defence{
	{"an empty restart", edits{"'', '0', '0', true", "'', '3', '1', true"}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() { g.fleet.Restart(servers.Empty, 1) })
	}},
	{"a flush", edits{"24), digits(now), kind", "24), '0', kind"}, func(g *rig) bool {
		for node := range g.nodes { // long in service
			g.marker(node)
			g.do(node, "HSET", metaKey, "since", 1)
		}
		return secondHolder(g, func() { g.do(1, "FLUSHALL") })
	}},
	{"a restart from a stale snapshot", edits{"run ~= '' and m.run ~= run", "false"}, func(g *rig) bool {
		g.found()
		require.NoError(g.t, g.fleet.Servers[1].Snapshot(g.t.Context()))
		return secondHolder(g, func() { g.fleet.Restart(servers.FromSnapshot, 1) })
	}},
	{"a master that was a replica for a while", edits{"replid ~= '' and m.replid ~= replid", "false"}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() {
			// The process stays the same, and comes back with its own marker but without the key.
			g.follow(1)
			g.do(1, "REPLICAOF", "NO", "ONE")
			g.do(1, "DEL", key)
		})
	}},
	{"a clock that steps back does not prolong a quarantine", edits{"elseif tonumber(m.since) > now then", "elseif false then"}, func(g *rig) bool {
		g.marker(0)
		g.do(0, "HSET", metaKey, "since", nowMicros()+time.Hour.Microseconds())
		return g.marker(0).Age() < 0
	}},
	{"a repeated request stamps a new id", edits{"NONCE .. run .. digits(now)", "NONCE .. run"}, func(g *rig) bool {
		before := g.marker(0).ID
		g.do(0, "FLUSHALL")
		return g.marker(0).ID == before
	}},
}

// lateFounding repeats both founding requests on a node that was wiped under a held lock.
func lateFounding(g *rig) bool {
	seal, admit := g.found()
	return secondHolder(g, func() {
		g.do(1, "FLUSHALL")
		g.runBatch(1, seal, admit)
	})
}

// sealsAfter reports whether a node accepts a seal that names it, after a field of its marker changed.
func sealsAfter(field, value string) func(*rig) bool {
	return func(g *rig) bool {
		seal, _ := g.foundingRequests()
		g.do(0, "HSET", metaKey, field, value)
		return g.run(0, seal).Answer == script.Yes
	}
}

var foundingDefences = []defence{
	{"seal names the node", edits{"if not (listed and", "if not (true and"}, lateFounding},
	{"admit needs the seal", edits{"if m.roster ~= ARGV[arg] then", "m.size = '3' if false then"}, lateFounding},
	{"seal refuses a stale node", edits{" and m.kind == 'blank'", ""}, sealsAfter("kind", "stale")},
	{"seal refuses an old node", edits{" and m.now - m.since < REJOIN_DELAY", ""}, sealsAfter("since", "1")},
	{"seal refuses another fleet's node", edits{"m.roster == '' and ", ""}, sealsAfter("roster", "other")},
}

// fallsAfterDataLoss issues a token, wipes every node, and issues another.
func fallsAfterDataLoss(firstSkew, secondSkew time.Duration) func(*rig) bool {
	return func(g *rig) bool {
		g.config.RejoinDelay = 200 * time.Millisecond
		g.config.NoQuarantine = true // the wait below stands in for it: the rig's TTL is an hour
		_, first := g.mustTake(firstSkew, 0, 1, 2)
		g.flushAll()
		require.Eventually(g.t, func() bool { return g.marker(0).Age() >= g.config.RejoinDelay }, time.Minute, 10*time.Millisecond)
		_, second := g.mustTake(secondSkew, 0, 1, 2)
		return second <= first
	}
}

var fencingDefences = []defence{
	{"marks order tokens across quorums", edits{"if token <= mark then", "if false then"}, func(g *rig) bool {
		g.found()
		value, first := g.mustTake(5*time.Second, 0, 1)
		g.free(value)
		_, second := g.mustTake(-5*time.Second, 1, 2)
		return second <= first
	}},
	{"a proposal at the mark is raised", edits{"if token <= mark then", "if token < mark then"}, func(g *rig) bool {
		acquire := request(script.Acquire, "value")
		first := g.run(0, acquire).Value
		return g.run(0, acquire).Value <= first
	}},
	{"a fast client clock is capped", edits{"proposal > most and most or ", ""}, fallsAfterDataLoss(time.Hour, 0)},
	{"a slow client clock is raised", edits{"proposal < least and least or ", ""}, fallsAfterDataLoss(0, -time.Hour)},
	{"marks keep all 16 digits", edits{"slot, text\n", "slot, tostring(token)\n"}, func(g *rig) bool {
		g.do(0, "HSET", metaKey, script.SlotOf(key), (nowMicros()+time.Hour.Microseconds())/100*100+10)
		first := g.run(0, request(script.Acquire, "value")).Value
		return g.run(0, request(script.Acquire, "value")).Value <= first
	}},
	{"names that share a mark in one batch", edits{"raised[slot] or ", ""}, func(g *rig) bool {
		high, low := request(script.Acquire, "value"), request(script.Acquire, "value")
		high.Proposal, low.Key = high.Proposal+5e6, "lock:low"
		first := g.runBatch(0, high, low).Replies[0].Value
		high.Proposal = low.Proposal
		return g.run(0, high).Value <= first
	}},
	{"tokens stop below 2^53", edits{"if token >= MAX_TOKEN then", "if false then"}, func(g *rig) bool {
		g.do(0, "HSET", metaKey, script.SlotOf(key), protocol.MaxToken-1)
		return g.run(0, request(script.Acquire, "value")).Answer != script.Failed
	}},
}
