// Package history holds the record of one harness run: its events, what the servers
// stored, and what package check found in it.
//
// Every instant is a time.Duration since the start of the run, on the monotonic
// clock. In JSON it is a number of nanoseconds.
package history

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
)

// Kind says what an Event records. More kinds may be added.
type Kind string

// The kinds of event. A critical section runs from a client's Acquired to its
// next Left or Lost.
const (
	Note   Kind = "note"   // set-up or an observation; the checker ignores it
	Fault  Kind = "fault"  // the harness harmed Lane
	Repair Kind = "repair" // the harness promoted, healed or resumed Lane

	Acquired  Kind = "acquired"  // the client took the lock and entered its critical section
	Stillborn Kind = "stillborn" // the client was granted a lease that was over already, and stayed out
	Refused   Kind = "refused"   // an attempt failed; like refusals that follow it are left out
	GaveUp    Kind = "gave-up"   // the client tried for longer than a free lock may take, in vain
	Renewed   Kind = "renewed"   // the lease was extended
	Left      Kind = "left"      // the client left its critical section, or died in it
	Lost      Kind = "lost"      // the client left because its lock said that the lease was over

	Read   Kind = "read"   // the client read Value from the shared counter
	Sent   Kind = "sent"   // the client sent a write of Value, which may take effect without an answer
	Write  Kind = "write"  // the counter accepted Value
	Fenced Kind = "fenced" // the counter refused the client, having seen a higher token
)

// Event is one thing that happened.
type Event struct {
	At   time.Duration `json:"at_ns"`
	Lane string        `json:"lane"` // the Lane's name; empty for a note on the whole run
	Kind Kind          `json:"kind"`
	// Text is a clause whose subject is the lane, such as "takes the lock".
	Text string `json:"text"`
	// Cause is the fault that a Fault event begins, or that a Repair event ends or completes.
	Cause faults.Kind `json:"fault,omitempty"`

	Token int64 `json:"token,omitempty"` // the client's fencing token, if its lock has any
	Value int64 `json:"value,omitempty"` // Read, Write, Fenced
	// Permits is how many the name has, if the client took one of them or, with AllPermits, all.
	Permits    int  `json:"permits,omitempty"`
	AllPermits bool `json:"all_permits,omitempty"`
	// Held is set on Refused and GaveUp when the lock answered "somebody has it",
	// as opposed to "too few servers could vote".
	Held bool `json:"held,omitempty"`
	// ValidUntil is when the client believes its lease ends, on Acquired, Renewed,
	// Left and Lost. It is zero for a lock that keeps no track.
	ValidUntil time.Duration `json:"valid_until_ns,omitempty"`
	Votes      []Vote        `json:"votes,omitempty"`    // Acquired, Refused
	Validity   *Validity     `json:"validity,omitempty"` // Acquired, Refused; nil if the lock does no such sum
}

// Vote is one node's answer to one attempt.
type Vote struct {
	Node string `json:"node"` // in an Event, the name of the node's Lane
	// Outcome is "granted", "held", "quarantined", "failed", or "pending" when the
	// attempt was decided without this node.
	Outcome string `json:"outcome"`
	Detail  string `json:"detail,omitempty"`
}

// Validity is the sum by which a lock decides how long a grant can be trusted.
type Validity struct {
	TTL     time.Duration `json:"ttl_ns"`
	Elapsed time.Duration `json:"elapsed_ns"` // spent collecting votes
	Drift   time.Duration `json:"drift_ns"`   // allowed for clocks that run at different rates
}

// Left is TTL - Elapsed - Drift. A grant with nothing left is worthless.
func (v Validity) Left() time.Duration { return v.TTL - v.Elapsed - v.Drift }

// Lane is one actor of a run, and one row of its timeline.
type Lane struct {
	Name   string `json:"name"`   // "A", "node 1", "replica"; at most 10 characters
	Client bool   `json:"client"` // false for a server
}
