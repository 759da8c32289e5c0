package script

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A batch is one script call:
//
//	KEYS: the meta hash, then the keys of each request
//	ARGV: locker, the text that lua/parts/caller.lua reads, the time of day in ms,
//	      the node's time at the sending, the node timeout and the token window in µs,
//	      the id and the master_replid of the marker that was seen, then each run
//	run:  op, number of requests, keys and arguments per request, TTL in ms, ticket,
//	      an acquire's value and proposal, permits, then the arguments of each request
//
// A run is neighbouring requests that differ only in their keys and arguments, so that the
// Lua can serve them with a few commands in all.
//
// Every key that bears on safety is in KEYS. Proxies route by them, and while a Cluster moves
// a slot, an undeclared key could be set on the new master although the old one has it.

// Client is what a locker tells one node with every call.
type Client struct {
	Keyspace
	// Locker tells this locker's tickets and wake-ups from those of others.
	Locker                   string
	RejoinDelay, NodeTimeout time.Duration
	// Quarantine is the rejoin delay with its drift, or 0 for a client that has turned it off.
	Quarantine time.Duration
	// Strict trusts no founding.
	Strict bool
	// ListSize is the number of nodes that the locker lists.
	ListSize int
	// Slots has the hash slots that it votes with, if this node is one of them.
	Slots string
	// AsksSentinels is set if a majority of a group's Sentinels confirm this node's master.
	AsksSentinels bool
}

// TokenWindow is how far from its own clock a node lets a first proposal be.
func TokenWindow(rejoinDelay time.Duration) time.Duration { return rejoinDelay / 4 }

// Batch is the requests of one call, in the order that they run.
type Batch struct {
	Requests []*Request
	// Node is the index of the node in the locker's list.
	Node int
	// Sent is the most that the node's clock showed when they left, in microseconds, or 0 if unknown.
	Sent int64
	// Wall is the client's time of day in microseconds. DoubtsWall is set for a while after that has jumped.
	Wall       int64
	DoubtsWall bool
	// Master is the server that was last confirmed.
	Master Confirmation
	// Known is the id of the last marker that the client saw on the node.
	Known string
	// Seen, if set, lets the node skip its check for as long as it has this marker.
	Seen *Stamp
}

// caller is all of the text for lua/parts/caller.lua that changes during a locker's life.
type caller struct {
	client     *Client
	doubtsWall bool
	master     Confirmation
	known      string
}

func (c caller) String() string {
	return fmt.Sprintf("%d %d %d %s %s %s %s %s %s %s", c.client.RejoinDelay.Microseconds(), ceilMillis(c.client.Quarantine), c.client.ListSize,
		flag(c.client.Strict), c.client.Slots, flag(c.client.AsksSentinels), flag(!c.doubtsWall), c.master.Run, c.master.ReplID, c.known)
}

func flag(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// Call is a script and its input. Encoding into it again reuses its storage.
type Call struct {
	Script     *Script
	Keys, Args []string
	// text backs the strings that are made for the call, to save an allocation for each.
	text strings.Builder
	// callerText is kept for as long as caller stays the same.
	caller     caller
	callerText string
	// digested is the last value whose digest was needed. Leases that began together share one.
	digested, digest string
}

func (c *Call) join(parts ...string) string {
	const chunk = 4096
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if c.text.Cap()-c.text.Len() < size {
		c.text.Reset()
		c.text.Grow(max(size, chunk))
	}
	for _, part := range parts {
		c.text.WriteString(part)
	}
	return c.text.String()[c.text.Len()-size:]
}

func (c *Call) number(n int64) string {
	var digits [20]byte
	return c.join(string(strconv.AppendInt(digits[:0], n, 10)))
}

// ceilMillis rounds up: a key must not expire before the lease that it stands for.
func ceilMillis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

func (c *Call) millis(d time.Duration) string { return c.number(ceilMillis(d)) }

func (c *Client) begin(call *Call, s *Script, b Batch) {
	if from := (caller{c, b.DoubtsWall, b.Master, b.Known}); from != call.caller {
		call.caller, call.callerText = from, from.String()
	}
	seenID, seenReplID := "", ""
	if b.Seen != nil {
		seenID, seenReplID = b.Seen.ID, b.Seen.ReplID
	}
	call.Script = s
	call.Keys = append(call.Keys[:0], c.meta)
	call.Args = append(call.Args[:0], c.Locker, call.callerText, call.number(b.Wall/1000), call.number(b.Sent),
		call.number(c.NodeTimeout.Microseconds()), call.number(TokenWindow(c.RejoinDelay).Microseconds()), seenID, seenReplID)
}

// sharesRun reports whether next differs from r only in its keys and arguments.
func (r *Request) sharesRun(next *Request) bool {
	sameAttempt := !r.Op.Acquires() || next.Value == r.Value && next.Proposal == r.Proposal
	return next.Op == r.Op && next.TTL == r.TTL && next.Ticket == r.Ticket && next.Permits == r.Permits && sameAttempt
}

// Encode makes call run the batch.
func (c *Client) Encode(call *Call, b Batch) {
	c.begin(call, batchScript, b)
	for rest := b.Requests; len(rest) > 0; {
		first, count := rest[0], 1
		for count < len(rest) && first.sharesRun(rest[count]) {
			count++
		}
		op, value, proposal := &ops[first.Op], "", ""
		if first.Op.Acquires() {
			value, proposal = first.Value, call.number(first.Proposal)
		}
		call.Args = append(call.Args, op.name, call.number(int64(count)), strconv.Itoa(keyCount[op.keys]), strconv.Itoa(op.args),
			call.millis(first.TTL), call.number(int64(first.Ticket)), value, proposal, call.number(int64(first.Permits)))
		for _, r := range rest[:count] {
			c.addKeys(call, r)
			c.addArgs(call, r, b.Node)
		}
		rest = rest[count:]
	}
}

func (c *Client) addKeys(call *Call, r *Request) {
	switch ops[r.Op].keys {
	case lockOnly:
		call.Keys = append(call.Keys, c.lockKey(call, r))
	case lockAndRevocation:
		key := c.lockKey(call, r)
		call.Keys = append(call.Keys, key, call.join(c.meta, ":revoked:", call.revokedDigest(r), ":", key))
	case lockAndRecord:
		call.Keys = append(call.Keys, c.lockKey(call, r), c.Record(r.Key), c.Records())
	case lockAndStem:
		call.Keys = append(call.Keys, c.lockKey(call, r), c.Lock(r.Value))
	case recordsOnly:
		call.Keys = append(call.Keys, c.Records())
	}
}

// lockKey is [Keyspace.Lock] without an allocation.
func (c *Client) lockKey(call *Call, r *Request) string {
	if !c.tagged() {
		return r.Key
	}
	return call.join(c.base, r.Key[len(c.prefix):])
}

func (c *Call) revokedDigest(r *Request) string {
	switch r.Op {
	case Revoke:
		return r.Value
	case Resume:
		return Digest(r.Sender.Value)
	}
	if c.digest == "" || c.digested != r.Value {
		c.digested, c.digest = r.Value, Digest(r.Value)
	}
	return c.digest
}

func (c *Client) addArgs(call *Call, r *Request, node int) {
	switch r.Op {
	case Acquire, Once, Raise, Lift:
		call.Args = append(call.Args, call.number(int64(r.Mark)))
	case Renew:
		call.Args = append(call.Args, r.Value, call.number(r.Token), strconv.Itoa(r.Hops), flag(r.Reclaim&(1<<node) != 0))
	case Release, BackOff, Revoke:
		call.Args = append(call.Args, r.Value)
	case Resume:
		call.Args = append(call.Args, r.Value, call.number(r.Token), r.Sender.Value, call.millis(r.Sender.Revocation))
	case PassOn:
		call.Args = append(call.Args, r.Value, call.number(int64(r.Waiter)))
	case Record:
		call.Args = append(call.Args, r.Value, call.number(r.Deadline))
	case Copy:
		call.Args = append(call.Args, r.Value, call.number(r.Deadline), call.number(r.ArriveBy))
	case Forget:
		// Another node may run the forget a node timeout later, and show its record until then.
		call.Args = append(call.Args, call.number(r.Deadline), call.millis(2*(CopyWindow+c.NodeTimeout)))
	case Glance, GlanceOnce:
		call.Args = append(call.Args, call.number(int64(r.Waiter)), flag(r.Front))
	case Count:
		call.Args = append(call.Args, flag(r.All))
	case Seal:
		call.Args = append(call.Args, r.Roster.Hash, strings.Join(r.Roster.IDs, ","), strconv.Itoa(len(r.Roster.IDs)))
	case Admit:
		call.Args = append(call.Args, r.Roster.Hash)
	}
}

// EncodeCheck makes call examine the node, at the client's time of day. [DecodeCheck] reads the reply.
func (c *Client) EncodeCheck(call *Call, wall int64) {
	c.begin(call, checkScript, Batch{Wall: wall})
	call.Keys = append(call.Keys, c.base+"check", c.meta+":check")
	call.Args = append(call.Args, c.Channel(c.Locker))
}
