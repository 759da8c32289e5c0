package script_test

import (
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

const (
	// longTTL keeps expiry, and the end of a quarantine, out of a test.
	longTTL = time.Hour
	key     = "lock:name"
	metaKey = "lock:__redlock__"
)

// rig plays the network: it runs the Lua on real servers, one call on one node at a time,
// in whatever order and as often as a test likes.
type rig struct {
	t      *testing.T
	fleet  *testfleet.Fleet
	nodes  []*redis.Client
	config protocol.Config
	// edit changes the Lua, and tamper the call.
	edit   *strings.Replacer
	tamper func(*script.Call)
}

func newRig(t *testing.T, nodes int) *rig {
	fleet := testfleet.Start(t, nodes)
	g := rigOn(t)
	for _, s := range fleet.Servers {
		g.nodes = append(g.nodes, s.Client())
	}
	g.fleet, g.config.Nodes = fleet, nodes
	return g
}

func rigOn(t *testing.T, nodes ...*redis.Client) *rig {
	return &rig{
		t: t, nodes: nodes, edit: strings.NewReplacer(), tamper: func(*script.Call) {},
		config: protocol.Config{Nodes: len(nodes), DriftFactor: 0.01, NodeTimeout: time.Minute, RejoinDelay: 30 * time.Second, NoQuarantine: true},
	}
}

func (g *rig) do(node int, args ...any) {
	g.t.Helper()
	require.NoError(g.t, g.nodes[node].Do(g.t.Context(), args...).Err())
}

func (g *rig) flushAll() {
	for node := range g.nodes {
		g.do(node, "FLUSHALL")
	}
}

// follow makes a node a replica that keeps its data.
func (g *rig) follow(node int) {
	host, port, err := net.SplitHostPort(g.fleet.Addrs[0])
	require.NoError(g.t, err)
	g.do(0, "ACL", "SETUSER", "default", "-psync", "-sync")
	g.do(node, "REPLICAOF", host, port)
}

const locker = "0123456789abcdef"

func (g *rig) encode(b script.Batch) *script.Call {
	client := script.Client{Keyspace: script.NewKeyspace("lock:"), Locker: locker, RejoinDelay: g.config.RejoinDelay, NodeTimeout: g.config.NodeTimeout}
	client.Quarantine, client.ListSize = g.config.Quarantine(), g.config.Nodes
	call := &script.Call{}
	client.Encode(call, b)
	g.tamper(call)
	return call
}

// mutate replaces pieces of the Lua, given in pairs of old and new.
func (g *rig) mutate(pairs ...string) {
	g.t.Helper()
	source := g.encode(script.Batch{Requests: []*script.Request{probe}}).Script.Source
	for pair := range slices.Chunk(pairs, 2) {
		require.Equal(g.t, 1, strings.Count(source, pair[0]), "occurrences of %q in the script", pair[0])
	}
	g.edit = strings.NewReplacer(pairs...)
}

func (g *rig) confirm(node int) script.Confirmation {
	info := g.nodes[node].InfoMap(g.t.Context(), "server", "replication")
	return script.Confirmation{Run: info.Item("Server", "run_id"), ReplID: info.Item("Replication", "master_replid")}
}

// send fills in the time of day and the master, unless the batch has them.
func (g *rig) send(node int, b script.Batch) *script.Result {
	if b.Wall == 0 {
		b.Wall = nowMicros()
	}
	if b.Master.Run == "" && !g.config.NoQuarantine {
		b.Master = g.confirm(node)
	}
	call, result := g.encode(b), &script.Result{}
	if text, err := g.nodes[node].Eval(g.t.Context(), g.edit.Replace(call.Script.Source), call.Keys, call.Args).Text(); err != nil {
		result.Fail(&script.Failure{Err: err})
	} else {
		result.Decode(text, b)
	}
	return result
}

// runBatch requires that the call as a whole succeeds.
func (g *rig) runBatch(node int, requests ...*script.Request) *script.Result {
	g.t.Helper()
	result := g.send(node, script.Batch{Requests: requests})
	if result.Failure != nil {
		require.NoError(g.t, result.Failure.Err)
	}
	return result
}

func (g *rig) run(node int, r *script.Request) script.Reply {
	g.t.Helper()
	return g.runBatch(node, r).Replies[0]
}

var probe = &script.Request{Op: script.Probe}

func (g *rig) marker(node int) *script.Marker { return g.runBatch(node, probe).Marker }

func nowMicros() int64 { return time.Now().UnixMicro() }

func request(op script.Op, value string) *script.Request {
	return &script.Request{Op: op, Key: key, Mark: script.MarkOf(key), Value: value, TTL: longTTL, Proposal: nowMicros()}
}

// take has a new client, whose clock is ahead by skew, try for the lock on some nodes.
// Its calls to the others fail. The token is 0 if it got no lease.
func (g *rig) take(skew time.Duration, nodes ...int) (value string, token int64) {
	core, call := protocol.New(g.config, rand.Reader), &protocol.Call{}
	now := protocol.Now{Time: 1, Wall: nowMicros() + skew.Microseconds()}
	core.Acquire(now, call, key, protocol.LeaseOptions{TTL: longTTL, LimitsWait: true})
	for finished, sent := false, true; sent || !finished; {
		if !sent {
			now.Time, _ = core.NextTick()
			core.Tick(now)
		}
		sent = false
		for node := range g.nodes {
			var b protocol.Batch
			if !core.Take(now, node, &b) {
				continue
			}
			result := &script.Result{Failure: &script.Failure{Err: errors.New("cut off")}}
			if sent = true; slices.Contains(nodes, node) {
				result = g.send(node, b.Batch)
			}
			core.Deliver(now, &b, result)
		}
		out := core.Output()
		finished = finished || len(out.Finished) > 0
		for _, node := range slices.Clone(out.Confirm) {
			core.Confirmed(now, node, g.confirm(node))
			sent = true
		}
	}
	if call.Lease == nil {
		return "", 0
	}
	return g.nodes[nodes[0]].Get(g.t.Context(), key).Val(), call.Lease.Token
}

func (g *rig) mustTake(skew time.Duration, nodes ...int) (value string, token int64) {
	g.t.Helper()
	value, token = g.take(skew, nodes...)
	require.NotZero(g.t, token, "the lock on nodes %v", nodes)
	return value, token
}

func (g *rig) free(value string) {
	for node := range g.nodes {
		g.run(node, request(script.Release, value))
	}
}

// foundingRequests turns quarantine on, and returns the seal and the admit for the nodes as they are now.
func (g *rig) foundingRequests() (seal, admit *script.Request) {
	g.config.NoQuarantine = false
	roster := &script.Roster{Hash: "roster"}
	for node := range g.nodes {
		roster.IDs = append(roster.IDs, g.marker(node).ID)
	}
	return &script.Request{Op: script.Seal, Roster: roster}, &script.Request{Op: script.Admit, Roster: roster}
}

func (g *rig) found() (seal, admit *script.Request) {
	seal, admit = g.foundingRequests()
	for node := range g.nodes {
		require.True(g.t, g.runBatch(node, seal, admit).Marker.Admitted)
	}
	return seal, admit
}
