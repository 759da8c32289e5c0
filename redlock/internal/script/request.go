package script

import "time"

// Op is what a request asks of a node. The Lua function of the same name says what it does.
type Op uint8

// The comments name the fields of [Request] that an op reads, besides Key.
const (
	Acquire Op = iota + 1 // Value, TTL, Mark, Proposal, Ticket
	Once                  // as Acquire
	Raise                 // as Acquire
	Lift                  // as Raise, for a key that is held
	Renew                 // Value, TTL, Token, Hops, Reclaim
	Resume                // Value, TTL, Token, Sender
	Release               // Value, Ticket
	BackOff               // a Release that keeps its place in line: Value, Ticket
	PassOn                // Value, Ticket, Waiter
	Record                // Value, Ticket, TTL, Deadline
	Copy                  // as Record; ArriveBy
	Forget                // TTL, Deadline
	Revoke                // Value, which is a [Digest]; TTL
	Find
	Inspect
	Glance     // Waiter, Front
	GlanceOnce // as Glance
	Count      // Key is a stem; Permits, All, Ticket
	Survey     // Key is a stem; Permits
	WasCalled  // Key is a stem; Ticket
	Peek       // Value is the stem
	Probe      // no Key
	Sweep      // no Key
	Seal       // no Key; Roster
	Admit      // no Key; Roster
)

// keySet is the keys that a request declares.
type keySet uint8

const (
	noKeys keySet = iota
	lockOnly
	lockAndRevocation
	// lockAndRecord ends with the hash of all records' ledger entries.
	lockAndRecord
	lockAndStem
	recordsOnly
)

var keyCount = [...]int{lockOnly: 1, lockAndRevocation: 2, lockAndRecord: 3, lockAndStem: 2, recordsOnly: 1}

// contact is how much an op has to do with the node's marker.
type contact uint8

const (
	ignoresMarker contact = iota
	readsMarker
	// needsMaster also stamps the node, and runs only on the confirmed master.
	needsMaster
)

var ops = [...]struct {
	name    string
	keys    keySet
	args    int
	contact contact
}{
	Acquire:    {"acquire", lockOnly, 1, needsMaster},
	Once:       {"once", lockAndRecord, 1, needsMaster},
	Raise:      {"raise", lockOnly, 1, needsMaster},
	Lift:       {"lift", lockOnly, 1, needsMaster},
	Renew:      {"renew", lockAndRevocation, 4, needsMaster},
	Resume:     {"resume", lockAndRevocation, 4, needsMaster},
	Release:    {"release", lockOnly, 1, ignoresMarker},
	BackOff:    {"back_off", lockOnly, 1, ignoresMarker},
	PassOn:     {"pass_on", lockOnly, 2, ignoresMarker},
	Record:     {"record", lockAndRecord, 2, ignoresMarker},
	Copy:       {"copy", lockAndRecord, 3, ignoresMarker},
	Forget:     {"forget", lockAndRecord, 2, ignoresMarker},
	Revoke:     {"revoke", lockAndRevocation, 1, ignoresMarker},
	Find:       {"find", lockAndRecord, 0, needsMaster},
	Inspect:    {"inspect", lockAndRecord, 0, readsMarker},
	Glance:     {"glance", lockOnly, 2, ignoresMarker},
	GlanceOnce: {"glance", lockAndRecord, 2, ignoresMarker},
	Count:      {"census", lockOnly, 1, needsMaster},
	Survey:     {"survey", lockOnly, 0, readsMarker},
	WasCalled:  {"was_called", lockOnly, 0, ignoresMarker},
	Peek:       {"peek", lockAndStem, 0, ignoresMarker},
	Probe:      {"probe", noKeys, 0, needsMaster},
	Sweep:      {"sweep", recordsOnly, 0, needsMaster},
	Seal:       {"seal", noKeys, 3, needsMaster},
	Admit:      {"admit", noKeys, 1, needsMaster},
}

func (o Op) String() string { return ops[o].name }

// Acquires reports an op that takes the key and answers with a token.
func (o Op) Acquires() bool { return o >= Acquire && o <= Lift }

// Releases reports an op that deletes the key if it has the request's value.
func (o Op) Releases() bool { return o >= Release && o <= Copy }

// ReadsMarker reports an op whose reply comes with the node's marker.
func (o Op) ReadsMarker() bool { return ops[o].contact >= readsMarker }

// NeedsMaster reports an op that only the confirmed master runs.
func (o Op) NeedsMaster() bool { return ops[o].contact == needsMaster }

const (
	// MaxNodes lets a set of nodes fit in 32 bits.
	MaxNodes = 31
	// MaxToken is where Lua's numbers, and JSON's, stop being exact.
	MaxToken = 1 << 53
	// MaxOwner is the longest label of an owner, in bytes.
	MaxOwner = 256
	// ValueDigits is the number of random hex digits in a value. A colon and the owner's label follow.
	ValueDigits = 32
)

// Ticket is a waiter's arrival time in microseconds, or 0 for none.
type Ticket int64

// FirstTicket is the lowest one. Tickets sort as text, so each has exactly 16 digits, even
// on a clock set to 1970.
const FirstTicket Ticket = 1e15

// TicketLife is TICKET_LIFE of lua/parts/line.lua.
const TicketLife = 6 * time.Second

// CopyWindow is how long after a record was seen a copy of it may still arrive.
const CopyWindow = 10 * time.Second

// Request is one operation on one key. It must not change once it has been sent.
type Request struct {
	Op Op
	// Front is set for a waiter that knows that it is near the head of its line.
	Front bool
	// All is set for a caller of all permits. Permits is the number of them, for a key that is one or their stem.
	All     bool
	Permits int
	// Mark is the number of the key's token mark.
	Mark uint16
	// Reclaim has a bit for each node on which a renewal may reclaim the key.
	Reclaim uint32
	// Key is the prefix and the lock's name. The node's [Keyspace] may add a hash tag.
	Key, Value string
	TTL        time.Duration
	Proposal   int64
	// Token and Hops, the count of hand-overs, are those of a lease that is held.
	Token int64
	Hops  int
	// Ticket is the requester's own, and Waiter that of whom the request is about.
	Ticket, Waiter Ticket
	// Deadline and ArriveBy are in microseconds on the node's clock.
	Deadline, ArriveBy int64
	Sender             *Sender
	Roster             *Roster
}

// Sender is the value that a resume replaces, and how long it stays revoked.
type Sender struct {
	Value      string
	Revocation time.Duration
}

// Roster is the set of markers that make up a new fleet.
type Roster struct {
	Hash string
	IDs  []string
}
