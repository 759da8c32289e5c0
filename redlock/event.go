package redlock

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// EventKind says what an [Event] reports. Later releases may add kinds.
type EventKind string

// Every lease begins with one EventAcquired, and ends with one EventReleased or EventLost.
const (
	EventAcquired      EventKind = "acquired"       // also by Resume
	EventRefused       EventKind = "refused"        // an attempt failed, or a goroutine joined a line
	EventRenewed       EventKind = "renewed"        // also by Extend
	EventRenewalFailed EventKind = "renewal-failed" // the lease goes on, and renewal is tried again
	EventLost          EventKind = "lost"
	EventReleased      EventKind = "released" // also by HandOver and Close
)

// Event is what the function given to [WithObserver] receives. It may gain fields.
type Event struct {
	Kind EventKind
	// Context has the values of the context that the lock was asked for with.
	Context context.Context
	Name    string
	// Token is 0 for a refusal.
	Token int64
	// Start is when the attempt or renewal began. For the end of a lease, it is when the lease began.
	Start time.Time
	// Elapsed is the time since Start.
	Elapsed time.Duration
	// Waited is the time since the caller asked, for EventAcquired and EventRefused.
	Waited time.Duration
	// For EventAcquired and EventRenewed, ValidUntil = Start + TTL - Drift, or sooner where
	// the rejoin delay ends the votes first.
	TTL, Drift time.Duration
	ValidUntil time.Time
	// Votes has each node's answer, if the event comes from a round.
	Votes []Vote
	// Err is the cause of a refusal, a failed renewal or a loss.
	Err error
}

var eventKinds = [...]EventKind{
	protocol.EventAcquired: EventAcquired, protocol.EventRefused: EventRefused, protocol.EventRenewed: EventRenewed,
	protocol.EventRenewalFailed: EventRenewalFailed, protocol.EventLost: EventLost, protocol.EventReleased: EventReleased,
}

func (l *Locker) event(from *protocol.Event) Event {
	now := l.driver.Now()
	e := Event{Kind: eventKinds[from.Kind], Start: l.driver.Real(from.Start), Elapsed: now.Sub(from.Start), Votes: l.votes(from.Votes)}
	if from.Call != nil {
		c := callOf(from.Call)
		e.Context, e.TTL, e.Waited = c.values, c.ttl, now.Sub(c.Began)
	}
	if from.Key != "" {
		e.Name, _ = l.nameOf(from.Key)
	}
	if from.Lease != nil {
		s := leaseOf(from.Lease)
		e.Context, e.Name, e.TTL, e.Token, e.ValidUntil = s.values, s.name, s.core.TTL, s.Token(), e.Start.Add(from.ValidUntil.Sub(from.Start))
		if from.Kind == protocol.EventLost {
			_, e.Err = s.outcome()
		}
	}
	e.Drift = l.rules.Drift(e.TTL)
	if from.Failure != nil {
		e.Err = l.failureError(e.Name, e.TTL, from.Failure)
	}
	return e
}
