package script_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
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
	for _, d := range slices.Concat(lockDefences, ledgerDefences, quarantineDefences, foundingDefences, fencingDefences) {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, 3)
			assert.False(t, d.harmed(g), "the fault did harm")
			g.flushAll()
			g.config.NoQuarantine = true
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
	{"a late release spares the next holder", edits{"if held[i] == ARGV[first + i * step] then", "if held[i] then"}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() { g.free("earlier") })
	}},
	{"a repeated acquire is a grant", edits{"own = holder == run.value", "own = false"}, refusesItsOwnValue(0)},
	{"a waiter's repeated acquire is a grant", edits{"own = holder == run.value", "own = false"}, refusesItsOwnValue(script.FirstTicket)},
	{"an acquire that was held up sets no key", edits{" and sent > 0 and", " and false and"}, func(g *rig) bool {
		g.send(0, script.Batch{Requests: []*script.Request{request(script.Acquire, "value")}, Sent: nowMicros() - 2*g.config.NodeTimeout.Microseconds()})
		return g.nodes[0].Exists(g.t.Context(), key).Val() == 1
	}},
	{"a renewal never shortens", edits{"run.ttl, 'GT')", "run.ttl)"}, func(g *rig) bool {
		g.run(0, request(script.Acquire, "value"))
		renewal := request(script.Renew, "value")
		renewal.TTL = time.Minute
		g.run(0, renewal)
		return g.nodes[0].PTTL(g.t.Context(), key).Val() <= time.Minute
	}},
	{"a late renewal spares the next holder", edits{
		"elseif held or ledger.exists", "elseif ledger.exists", "if holder and holder ~= value then", "if false then",
		"pcall('SET', key, value, 'NX', ", "pcall('SET', key, value, ",
	}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() {
			g.run(1, request(script.Renew, "earlier"))
			g.free("earlier")
		})
	}},
	{"a forced lease cannot take the key back", edits{"elseif held or ledger.exists(KEYS[key_at + 1]) then", "elseif held then"}, func(g *rig) bool {
		g.run(0, request(script.Acquire, "value"))
		g.run(0, request(script.Revoke, script.Digest("value")))
		g.run(0, request(script.Renew, "value")) // its reply is lost
		return g.run(0, request(script.Renew, "value")).Answer == script.Yes
	}},
	{"a late acquire does not revive a handle", edits{"elseif ledger.exists(revocation) then", "elseif false then"}, func(g *rig) bool {
		g.run(0, request(script.Acquire, "sender"))
		require.Equal(g.t, script.Yes, g.run(0, resume("first", "sender")).Answer)
		require.Equal(g.t, script.Yes, g.run(0, resume("first", "sender")).Answer, "the same request again")
		g.free("first")
		g.run(0, request(script.Acquire, "sender"))
		return g.run(0, resume("second", "sender")).Answer == script.Yes
	}},
}

func (g *rig) acquires(value string) bool {
	return g.run(0, request(script.Acquire, value)).Answer == script.Yes
}

// wipedUnderHolder flushes a node that has the key of "holder", and returns that holder's renewal.
func wipedUnderHolder(g *rig) *script.Request {
	g.found()
	renewal := request(script.Renew, "holder")
	renewal.Token, renewal.Reclaim = g.run(0, request(script.Acquire, "holder")).Value, 1
	g.do(0, "FLUSHALL")
	return renewal
}

func (g *rig) reclaims(renewal *script.Request) bool {
	return g.run(0, renewal).Value == script.Reclaimed
}

var ledgerDefences = []defence{
	{"an entry stands for a key that is gone", edits{" or entry and ledger.holder(key, entry, ledger.DOUBT)", ""}, func(g *rig) bool {
		require.True(g.t, g.acquires("holder"))
		g.do(0, "DEL", key)
		return g.acquires("rival")
	}},
	{"a release takes the entry along", edits{"use('ledger').remove_own(keys[i], ARGV[first + i * step])", ""}, func(g *rig) bool {
		require.True(g.t, g.acquires("holder"))
		g.do(0, "DEL", key)
		g.free("holder")
		return !g.acquires("next")
	}},
	{"an entry is blanked where HDEL is denied", edits{"use('ledger').blank(META, fields)", ""}, func(g *rig) bool {
		g.do(0, "ACL", "SETUSER", "default", "-hdel")
		require.True(g.t, g.acquires("holder"))
		g.free("holder")
		return !g.acquires("next")
	}},
	{"the entry of a revoked value is void", edits{" and not ledger.exists(ledger.revocation_key(key, entry.value))", ""}, func(g *rig) bool {
		require.True(g.t, g.acquires("holder"))
		g.do(0, "DEL", key) // as a client without a ledger forces it
		g.do(0, "SET", metaKey+":revoked:"+script.Digest("holder")+":"+key, "")
		return !g.acquires("next")
	}},
	{"a reclaim yields to a higher token", edits{"token < own_token or", "true or"}, func(g *rig) bool {
		earlier := wipedUnderHolder(g)
		later := *earlier
		later.Value, later.Token = "later", earlier.Token+1
		require.True(g.t, g.reclaims(earlier))
		require.True(g.t, g.reclaims(&later))
		return g.reclaims(earlier)
	}},
	{"a reclaim yields to a later hand-over", edits{"entry.hops < claim.hops", "true"}, func(g *rig) bool {
		sender := wipedUnderHolder(g)
		receiver := *sender
		receiver.Value, receiver.Hops = "receiver", 1
		require.True(g.t, g.reclaims(sender))
		require.True(g.t, g.reclaims(&receiver))
		return g.reclaims(sender)
	}},
	{"a force in quarantine bars a reclaim", edits{"ledger.note(forced_key(key), use('caller').quarantine)", ""}, func(g *rig) bool {
		renewal := wipedUnderHolder(g)
		g.run(0, request(script.Revoke, ""))
		return g.reclaims(renewal)
	}},
}

var quarantineDefences = []defence{
	{"an empty restart", edits{"= '', '0', '0'", "= '', '3', '1'"}, func(g *rig) bool {
		g.found()
		return secondHolder(g, func() { g.fleet.Restart(servers.Empty, 1) })
	}},
	{"a flush", edits{"= digits(node.now), kind, run", "= '0', kind, run"}, func(g *rig) bool {
		g.config.NoQuarantine = false
		for node := range g.nodes { // long in service
			g.marker(node)
			g.do(node, "HSET", metaKey, "since", 1, "wait:30000000", "")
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
			g.do(1, "HDEL", metaKey, script.EntryHead+key)
		})
	}},
	{"a clock that steps back does not prolong a quarantine", edits{"elseif m.since + 0 > node.now then", "elseif false then"}, func(g *rig) bool {
		g.marker(0)
		g.do(0, "HSET", metaKey, "since", nowMicros()+time.Hour.Microseconds())
		g.config.NoQuarantine = false
		return g.marker(0).Quarantine > time.Minute
	}},
	{"a repeated request stamps a new id", edits{"ARGV[3] .. run .. digits(node.now)", "run"}, func(g *rig) bool {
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
	{"seal refuses a stale node", edits{"return m.kind == 'blank' and", "return"}, sealsAfter("kind", "stale")},
	{"seal refuses an old node", edits{" and node.now - m.since < caller.rejoin_delay", ""}, sealsAfter("since", "1")},
	{"seal refuses another fleet's node", edits{"m.roster == '' and node.now", "node.now"}, sealsAfter("roster", "other")},
}

// fallsAfterDataLoss issues a token, wipes every node, and issues another.
func fallsAfterDataLoss(firstSkew, secondSkew time.Duration) func(*rig) bool {
	return func(g *rig) bool {
		g.config.RejoinDelay = 200 * time.Millisecond
		_, first := g.mustTake(firstSkew, 0, 1, 2)
		g.flushAll()
		wiped := time.Now() // the wait stands in for the quarantine
		require.Eventually(g.t, func() bool { return time.Since(wiped) >= g.config.RejoinDelay }, time.Minute, 10*time.Millisecond)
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
	{"a fast client clock is capped", edits{"math.min(proposal, node.now + window)", "proposal"}, fallsAfterDataLoss(time.Hour, 0)},
	{"a slow client clock is raised", edits{"math.max(node.now - window, ", "("}, fallsAfterDataLoss(0, -time.Hour)},
	{"marks keep all 16 digits", edits{"fields[2 * i], text\n", "fields[2 * i], tostring(token)\n"}, func(g *rig) bool {
		g.do(0, "HSET", metaKey, script.MarkOf(key), (nowMicros()+time.Hour.Microseconds())/100*100+10)
		first := g.run(0, request(script.Acquire, "value")).Value
		return g.run(0, request(script.Acquire, "value")).Value <= first
	}},
	{"names that share a mark in one batch", edits{"(stored[2 * i] or 0) + 0", "0"}, func(g *rig) bool {
		high, low := request(script.Acquire, "value"), request(script.Acquire, "value")
		high.Proposal, low.Key = high.Proposal+5e6, "lock:low"
		first := g.runBatch(0, high, low).Replies[0].Value
		high.Proposal = low.Proposal
		return g.run(0, high).Value <= first
	}},
	{"tokens stop below 2^53", edits{"if token >= MAX_TOKEN then", "if false then"}, func(g *rig) bool {
		g.do(0, "HSET", metaKey, script.MarkOf(key), script.MaxToken-1)
		return g.run(0, request(script.Acquire, "value")).Answer != script.Failed
	}},
}
