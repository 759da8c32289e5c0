package supervise

import (
	"context"
	"time"
)

// lostGrace caps the time between TERM and KILL once the lease is lost
// outright, as after a forced release: the next holder may be running already.
const lostGrace = time.Second

// An action is what the state of the lease calls for, in rising order of force.
type action int

const (
	carryOn action = iota
	terminate
	kill
)

// A guard turns the time left on a lease into actions.
type guard struct {
	lease  Lease
	votes  *Votes
	lostAt time.Time
}

// timeLeft returns how long the job may run before TERM, and before KILL, unless the lease is renewed or lost.
func (g *guard) timeLeft() (toTerm, toKill time.Duration) {
	until, validity := g.votes.last()
	left := Until(until)
	toTerm = left - validity/3
	toKill = left - validity/10
	if g.lease.Context().Err() == nil {
		return toTerm, toKill
	}
	if g.lostAt.IsZero() {
		g.lostAt = time.Now()
	}
	return 0, min(toKill, lostGrace-time.Since(g.lostAt))
}

// check returns the action that is due, and how long that answer holds unless the lease is lost.
func (g *guard) check() (due action, next time.Duration) {
	switch toTerm, toKill := g.timeLeft(); {
	case toKill <= 0:
		return kill, leftoverPoll
	case toTerm <= 0:
		return terminate, toKill
	default:
		return carryOn, toTerm
	}
}

// Until is [time.Until] for the end of a lease. It also counts the time that the machine
// has slept, during which the monotonic clock stands still.
func Until(end time.Time) time.Duration {
	byWallClock := end.Round(0)
	return min(time.Until(end), time.Until(byWallClock))
}

// Watch is for work that this process cannot end by itself. It closes the
// channel at the moment when [Run] would send TERM, unless ctx ends first.
func Watch(ctx context.Context, lease Lease, votes *Votes) <-chan struct{} {
	stop := make(chan struct{})
	go func() {
		g := guard{lease: lease, votes: votes}
		for due, next := g.check(); due == carryOn; due, next = g.check() {
			select {
			case <-time.After(next):
			case <-lease.Context().Done():
			case <-ctx.Done():
				return
			}
		}
		close(stop)
	}()
	return stop
}
