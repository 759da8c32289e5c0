package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/model"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// server is a Redis process. It has one node, unless a slot has moved.
type server struct {
	model.Identity
	clock                  clock
	downUntil, frozenUntil moment
}

// node is one vote: a server's keys, or those of one slot.
type node struct {
	index  int
	server *server
	redis  model.Redis
	space  script.Keyspace

	// The rest is for the checks.
	troubledUntil moment
	// changes counts the times that it lost data or got another clock.
	changes int
	// standing is that of its marker, if that is current. A slot that moves back with no call in
	// between has lost nothing, and gets that of beforeMove again.
	standing
	beforeMove standing
	// rosters has all that it was ever sealed to.
	rosters []string
	// droppedAt is when it last lost keys but kept its marker, and jumpedAt when its clock last jumped.
	droppedAt, jumpedAt moment
	// inDoubtAt is when a caller's time of day last kept it in quarantine. That begins with the first such call.
	inDoubtAt moment
	// lostAt is when it last lost data.
	lostAt moment
	// deposed is set on the old master that a promotion has left running.
	deposed bool
	// held is the last value of each name, and since when it has been there without a gap.
	held [len(keys)]struct {
		value string
		since moment
	}
}

// standing is a marker's id, when it was stamped, and when it became part of a new fleet.
type standing struct {
	stamp                 string
	stampedAt, admittedAt moment
}

const prefix = "lock:"

// keys are the plain names, of which the first two share a token mark, and then a name with permits.
var keys = [...]string{prefix + "a", prefix + "b2511", prefix + "c", prefix + "pool", stem + "0", stem + "1"}

var stem = script.Stem(prefix, "pool")

// These are indexes of keys.
const gate, firstPermit = 3, 4

var noReplID = strings.Repeat("0", 40)

func (w *world) newID() string { return fmt.Sprintf("%016x", w.random.Uint64()) }

// boot gives the server a new process, which has run for so long.
func (w *world) boot(s *server, uptime time.Duration) {
	s.Identity = model.Identity{RunID: w.newID(), ReplID: w.newID(), FormerReplID: noReplID, Backlog: w.Setup.Replicated}
	s.Started = s.clock.wall(w.now - uptime)
	if w.Setup.AllKeys {
		s.Policy = "allkeys-lru"
	}
}

func (w *world) addNode(index int) {
	s := &server{clock: w.newClock(w.Setup.NodeSkew)}
	var uptime time.Duration
	if w.Setup.InUse || w.Setup.Aged {
		uptime = 2 * time.Hour
	}
	w.boot(s, uptime)
	n := &node{index: index, server: s, redis: model.Redis{Keys: model.Keys{}}, space: script.NewKeyspace(prefix)}
	n.troubledUntil, n.stampedAt, n.admittedAt, n.droppedAt, n.jumpedAt = longAgo, never, never, longAgo, longAgo
	n.lostAt, n.inDoubtAt = longAgo, longAgo
	w.servers, w.nodes = append(w.servers, s), append(w.nodes, n)
	if w.Setup.InUse {
		w.now = -time.Hour
		founder := &client{config: w.config}
		w.execute(n, founder, "founder", script.Batch{
			Requests: []*script.Request{{Op: script.Probe}}, Wall: founder.day.wall(-2 * time.Hour),
			Master: script.Confirmation{Run: s.RunID, ReplID: s.ReplID},
		})
		w.now = 0
	}
}

// stored returns the node as it is now.
func (w *world) stored(n *node) *model.Redis {
	n.redis.Identity, n.redis.Clock = &n.server.Identity, n.server.clock.wall(w.now)
	n.redis.Blind = n.index < w.Setup.Blind && w.now >= 0
	return &n.redis
}

// execute runs a locker's batch on the node, and returns the script's reply.
func (w *world) execute(n *node, c *client, locker string, b script.Batch) string {
	from := script.Client{
		Keyspace: n.space, Locker: locker, RejoinDelay: c.config.RejoinDelay, NodeTimeout: c.config.NodeTimeout,
		ListSize: c.config.Nodes, Quarantine: c.config.Quarantine(), Strict: c.config.Strict,
	}
	redis := w.stored(n)
	// toCaller also has the values whose entries are over by the node's clock, but not by the time of day at the sending.
	var before, toCaller [len(keys)]string
	for i, key := range keys {
		before[i] = w.holder(n, key)
		toCaller[i] = before[i]
		e, ok := n.entry(n.space.Meta(), key)
		if !ok || redis.Text(key) != "" || n.server.clock.reads(e.ends+1) > w.now {
			continue
		}
		if e.wall >= b.Wall/1000 {
			toCaller[i] = e.value
		} else {
			n.held[i].since = w.now // it has run out, whatever a slower clock might say
		}
	}
	from.Encode(&w.call, b)
	text, err := w.lua.Eval(redis, &w.call)
	w.digest.Write([]byte(text))
	meant := strings.Count(text, "!the request arrived too late")
	if w.Setup.StrayDelay != 0 {
		meant += strings.Count(text, "!SETTINGS")
	}
	if n.redis.Blind {
		meant += strings.Count(text, "!NOINFO")
	}
	if w.Setup.AllKeys {
		meant += strings.Count(text, "!EVICTS")
	}
	if err != nil || strings.Count(text, "!") != meant {
		w.violate(NoError, "the script failed on node %d: %q %v", n.index, text, err)
	}
	for i, key := range keys {
		if value := w.holder(n, key); value != before[i] || value != n.held[i].value {
			n.held[i].value, n.held[i].since = value, w.now
		}
	}
	w.noteMarker(n)
	w.noteRequests(n, b.Requests, strings.Split(text, "\n"), toCaller)
	w.checkInvariants()
	for _, message := range redis.Published {
		w.publish(n, message)
	}
	redis.Published = redis.Published[:0]
	return text
}

// entry is a ledger entry, as lua/parts/ledger.lua stores it.
type entry struct {
	ends, wall int64
	value      string
}

func (n *node) entry(hash, key string) (e entry, ok bool) {
	fields := n.redis.Keys[hash]
	if fields == nil || fields.Fields[script.EntryHead+key] == "" {
		return e, false
	}
	parts := strings.SplitN(fields.Fields[script.EntryHead+key], " ", 7)
	e.ends, _ = strconv.ParseInt(parts[0], 10, 64)
	e.wall, _ = strconv.ParseInt(parts[1], 10, 64)
	e.value = parts[6]
	return e, true
}

// holder returns the value that the node has for a key, or has an entry for and has dropped too soon.
func (w *world) holder(n *node, key string) string {
	if value := w.stored(n).Text(key); value != "" {
		return value
	}
	e, ok := n.entry(n.space.Meta(), key)
	jumped := n.jumpedAt > longAgo || w.wallSkew() > 0
	if ok && (n.server.clock.reads(e.ends+1) > w.now || jumped) {
		return e.value
	}
	return ""
}
