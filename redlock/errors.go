package redlock

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
)

// Match these with [errors.Is].
var (
	// ErrHeld means busy: enough nodes answered, and somebody else has the lock or is ahead in line.
	ErrHeld = errors.New("redlock: lock is held")
	// ErrNoQuorum means broken: too few nodes could vote. An error never matches both it and [ErrHeld].
	ErrNoQuorum = errors.New("redlock: no quorum")
	// ErrLost means that a lease ended against its holder's will. Somebody else may have the lock.
	ErrLost = errors.New("redlock: lease lost")
	// ErrClosed means that [Locker.Close] was called.
	ErrClosed = errors.New("redlock: locker closed")
	// ErrOverloaded means that the locker already has 16,384 acquires under way.
	ErrOverloaded = errors.New("redlock: too many acquires under way")
	// ErrNotRecorded means that [Locker.Once] ran the job, but too few nodes stored that. It may run again.
	ErrNotRecorded = errors.New("redlock: job ran but was not recorded")
	// ErrBadHandle means that the string given to [Locker.Resume] did not come whole from [Lease.HandOver].
	ErrBadHandle = errors.New("redlock: malformed handle")
	// ErrFenced means that a fenced value has seen a higher token: the lock has had another holder since.
	ErrFenced = errors.New("redlock: token is out of date")
)

// Outcome is what a node's answer came to.
type Outcome string

// The outcomes of a [Vote].
const (
	VoteGranted     Outcome = "granted"     // it stored, kept or deleted the key as asked, or answered a probe
	VoteHeld        Outcome = "held"        // somebody else has the key or is ahead in line
	VoteMissing     Outcome = "missing"     // it no longer had this lease's value
	VoteQuarantined Outcome = "quarantined" // it answered, but may have forgotten a lock
	VoteFailed      Outcome = "failed"      // an error, or no answer in time
	VotePending     Outcome = "pending"     // the round ended before it answered
)

// Vote is one node's answer in one round.
type Vote struct {
	// Node is the address, or "node 2 (Sentinel)" for a Sentinel client, or an address and a slot in a Cluster.
	Node    string
	Outcome Outcome
	// Quarantine is the time until the node's vote counts.
	Quarantine time.Duration
	// Err is the cause of [VoteFailed] and [VoteQuarantined], and of [VotePending] if one is known.
	Err error
}

// String returns the node, its outcome and the cause.
func (v Vote) String() string {
	switch v.Outcome {
	case VoteQuarantined:
		return fmt.Sprintf("%s: quarantined for another %s (%v)", v.Node, roundUp(v.Quarantine), v.Err)
	case VoteFailed:
		return fmt.Sprintf("%s: %v", v.Node, v.Err)
	case VotePending:
		if v.Err != nil {
			return fmt.Sprintf("%s: no answer yet: %v", v.Node, v.Err)
		}
		return v.Node + ": no answer yet"
	default:
		return fmt.Sprintf("%s: %s", v.Node, v.Outcome)
	}
}

func roundUp(d time.Duration) time.Duration {
	const step = 100 * time.Millisecond
	return (d + step - 1).Truncate(step)
}

// QuorumError says how each node voted in a round that failed.
// It matches either [ErrHeld] or [ErrNoQuorum].
type QuorumError struct {
	// Name is the lock's name.
	Name string
	// Votes is in the order of the locker's nodes.
	Votes []Vote

	held   bool
	advice string
}

func joinVotes(votes []Vote) string {
	texts := make([]string, len(votes))
	for i, v := range votes {
		texts[i] = v.String()
	}
	return strings.Join(texts, "; ")
}

func (e *QuorumError) Error() string {
	text := fmt.Sprintf("%v: %q needs %d of %d nodes: %s",
		e.Unwrap(), e.Name, tally.Quorum(len(e.Votes)), len(e.Votes), joinVotes(e.Votes))
	if e.advice != "" {
		text += ". " + e.advice
	}
	return text
}

// Unwrap leaves the nodes' own errors out, so that a node's timeout does not pass for the caller's.
func (e *QuorumError) Unwrap() error {
	if e.held {
		return ErrHeld
	}
	return ErrNoQuorum
}
