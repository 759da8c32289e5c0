// Package protocol makes every decision of the lock, and does nothing else: it has no
// goroutine, no clock, no randomness of its own and no connection. So the same code runs
// under redlock.Locker and under the simulator.
//
// A driver hands a [Core] one event at a time, each with the current time:
//
//	a call      Acquire, Release, Extend, Resume, ..., and Cancel
//	a reply     Deliver, Confirmed
//	a wake-up   WakeUp, Listening
//	a due time  Tick
//
// After each it reads what the core wants: [Core.Output] has the outcomes, [Core.Take] the
// next batch for a node, and [Core.NextTick] the next due time. The core never calls out.
//
// Inside, a step that needs the nodes is c.ask(call, round, purpose), which returns at once. When
// the replies have decided the round, the switch in act (round.go) takes the next step. A timer
// that is due goes through the switch in timers.go.
// Two things come from aside: a node that calls a waiter (turnCame, waiting.go), and the parts of
// a call that takes several locks, whose news Output works off first (composite.go).
//
// Each word has one meaning:
//
//	call         one use of the API, such as an Acquire
//	acquisition  the state of a call of Acquire, over all its attempts
//	attempt      one try for the lock, with a value of its own
//	round        one request, put to the nodes, and their ballots
//	ballot       one node's answer in a round; it is a vote if it counts
//	batch        the requests that go to one node together, as one script call
//	run          neighbouring requests of a batch that the Lua serves together
//	marker       what a node stores about who it is; to stamp it is to write a new one
//	token mark   the highest token that a node has given to a group of keys
//	entry        what a node's ledger has beside a key that it could forget
//	record       the note that a run-once job has succeeded
//	ticket       a waiter's place in a node's line
//	slot         a hash slot of a Cluster
//	part         one of the plain locks of a call that takes several
//
// Start with attempt.go, which is Redlock itself. Every other file adds one thing to it.
package protocol

import (
	"encoding/binary"
	"io"
	"math/bits"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/nodeclock"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/timeline"
)

// Now is the time of an event.
type Now struct {
	Time Time
	// Wall is in microseconds since 1970. It proposes tokens and orders waiters, and may be wrong.
	Wall int64
	// Jumps counts the times that Wall has been seen to jump.
	Jumps int
}

type nodeSet uint32

const allNodes = ^nodeSet(0)

func only(node int) nodeSet { return 1 << node }

func (s nodeSet) size() int { return bits.OnesCount32(uint32(s)) }

func (s nodeSet) has(node int) bool { return s&only(node) != 0 }

// Config is the same for all leases of a locker.
type Config struct {
	Nodes       int
	DriftFactor float64
	NodeTimeout time.Duration
	RejoinDelay time.Duration
	// Strict trusts no founding. NoQuarantine trusts everything.
	Strict, NoQuarantine bool
	// Cluster is set if some of the nodes are hash slots.
	Cluster bool
	// Observed asks for refusal events, and for the votes of every event.
	Observed bool
}

// LeaseOptions are what a caller asks of one lease.
type LeaseOptions struct {
	TTL time.Duration
	// MaxWait counts only with LimitsWait. MaxHold is 0 for no limit.
	MaxWait, MaxHold time.Duration
	Owner            string
	// Period is set for a job of Every, in place of Once.
	Period     time.Duration
	LimitsWait bool
	NoRenewal  bool
	// Once makes the acquire look for the job's record.
	Once bool
	// Attended says that the caller gives the lease back when its work has stopped, even after Close.
	Attended bool

	// The rest is for the parts of a composite. noRetry takes a split vote for a refusal.
	noRetry bool
	// permits is set for a key that is one of so many.
	permits int
	// tokenAbove is a number that the token must exceed.
	tokenAbove int64
}

// Terms are the options that still matter once the lease is held. A locker may hold very many.
type Terms struct {
	TTL, MaxHold        time.Duration
	NoRenewal, Attended bool
	periodic            bool
}

func (o *LeaseOptions) terms() Terms {
	return Terms{TTL: o.TTL, MaxHold: o.MaxHold, NoRenewal: o.NoRenewal, Attended: o.Attended, periodic: o.Period > 0}
}

// Waits reports whether the caller waits for a lock that is held.
func (o *LeaseOptions) Waits() bool { return !o.LimitsWait || o.MaxWait > 0 }

// Core is the state of one locker. It is not safe for concurrent use.
type Core struct {
	Config
	entropy io.Reader
	random  [randomBytes]byte
	now     Time
	wall    int64
	// jumps is the last [Now.Jumps]. Until doubtsWallUntil, the time of day frees no lock.
	jumps           int
	doubtsWallUntil Time
	cohort          cohort
	out             Output

	nodes []*node
	// expiries end leases, and come before all other timers, so that no backlog delays them.
	// renewals come last, and wait while the nodes' queues have no room for them.
	expiries, timers, renewals timeline.Timers[alarm]

	// calls are under way, and leases may have keys. Close ends them all.
	calls  roll[*Call]
	leases roll[*Lease]
	// acquiring counts the leases that calls under way may end in.
	acquiring int
	lines     map[string]*line
	// lastBusy is the key that a waiter was last refused, until a new line for it begins.
	lastBusy string
	// permitWaiters has the gate's holder that waits for a permit, by the name's stem.
	permitWaiters map[string]*admission
	// news are the composites whose parts have changed.
	news      []*Call
	listening nodeSet
	// cutOff makes attempts probe first, until a probe reaches a quorum. It is set by an attempt
	// that reached none, and in a Cluster at the start and by a node in use with other slots.
	cutOff bool
	// refusedForGood is set while the last attempt met errors that waiting cannot cure.
	refusedForGood bool
	closing        *closing
}

// New returns a core that draws lock values and jitter from entropy, which must never fail.
func New(config Config, entropy io.Reader) *Core {
	c := &Core{Config: config, entropy: entropy, lines: map[string]*line{}, permitWaiters: map[string]*admission{}}
	// Other slots may be in use beside this locker's, which only some of its nodes can tell.
	c.cutOff = config.Cluster && !config.NoQuarantine
	for i := range config.Nodes {
		c.nodes = append(c.nodes, &node{index: i, clock: nodeclock.Clock{DriftFactor: config.DriftFactor}})
	}
	return c
}

func (c *Core) at(now Now) {
	c.now, c.wall = max(c.now, now.Time), now.Wall
	if now.Jumps != c.jumps {
		// A node on the same machine has jumped too, and every lease that it may have dropped ends by then.
		c.jumps, c.doubtsWallUntil = now.Jumps, c.now.Add(c.Quarantine())
	}
}

// Grace is how long a call that has heard from a quorum still waits for the other nodes.
func (c *Config) Grace() time.Duration { return c.NodeTimeout / 10 }

// Quarantine is how long a node that may have forgotten a lock does not vote, on its own clock.
func (c *Config) Quarantine() time.Duration {
	if c.NoQuarantine {
		return 0
	}
	return c.RejoinDelay + c.Drift(c.RejoinDelay)
}

// Output is what has happened since it was last taken.
type Output struct {
	// Events are in order, and precede the ends of the calls that caused them.
	Events   []Event
	Finished []*Call
	// Listen asks for subscriptions to the locker's wake-ups, if there are none yet.
	Listen bool
	// Confirm has the nodes whose master the driver must confirm, each for [Core.Confirmed].
	Confirm []int
	// Ended is set once, when a core that was closed has nothing left to send.
	Ended bool
}

// Output returns slices that are valid until the next event.
func (c *Core) Output() Output {
	c.takeNews()
	out := c.out
	c.out = Output{Events: out.Events[:0], Finished: out.Finished[:0], Confirm: out.Confirm[:0]}
	return out
}

func (c *Core) draw() []byte {
	if _, err := io.ReadFull(c.entropy, c.random[:]); err != nil {
		panic("redlock: no randomness: " + err.Error())
	}
	return c.random[:]
}

func (c *Core) randomIndex(n int) int { return int(c.below(time.Duration(n))) }

// below returns a random duration under d.
func (c *Core) below(d time.Duration) time.Duration {
	return time.Duration(binary.LittleEndian.Uint64(c.draw()) % uint64(d))
}

// roll is a set that is cheap to leave, and has the same order on every run.
type roll[T interface{ place() *int }] []T

func (r *roll[T]) add(member T) {
	*r = append(*r, member)
	*member.place() = len(*r)
}

func (r *roll[T]) remove(member T) {
	place, last := *member.place(), len(*r)-1
	if place == 0 {
		return
	}
	(*r)[place-1] = (*r)[last]
	*(*r)[last].place(), *member.place() = place, 0
	clear((*r)[last:])
	*r = (*r)[:last]
}
