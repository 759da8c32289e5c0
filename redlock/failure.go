package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// This file puts what the core reports into words.

func (l *Locker) callError(ctx context.Context, c *call) error {
	var stop error
	switch c.Stop {
	case protocol.Closed:
		return ErrClosed
	case protocol.Overloaded:
		return fmt.Errorf("%w: the limit is %d per locker", ErrOverloaded, protocol.MaxAcquiring)
	case protocol.Cancelled:
		stop = contextError(ctx)
		if errors.Is(ctx.Err(), context.Canceled) && c.Failure != nil && c.Failure.Blameless() {
			return stop
		}
	case protocol.WaitOver:
		stop = context.DeadlineExceeded
	}
	if c.Failure == nil {
		return stop
	}
	err := l.failureError(l.failedName(c), c.ttl, c.Failure)
	if c.Failure.Kind == protocol.NoPermit {
		err = fmt.Errorf("%w (%s)", err, c.share.shortage())
	}
	if stop == nil {
		return err
	}
	return gaveUp(err, l.driver.Now().Sub(c.Began), stop)
}

func (l *Locker) failedName(c *call) string {
	if c.FailedKey == "" {
		return c.name
	}
	name, _ := l.nameOf(c.FailedKey)
	return name
}

func gaveUp(reason error, after time.Duration, stop error) error {
	if errors.Is(reason, stop) {
		return reason
	}
	return fmt.Errorf("%w; gave up after %s: %w", reason, after.Round(time.Millisecond), stop)
}

func contextError(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w (%w)", ctx.Err(), cause)
	}
	return ctx.Err()
}

// interrupted returns why a call that goes round the core has to stop, if it has to.
func (l *Locker) interrupted(ctx context.Context) error {
	switch {
	case l.lifetime.Err() != nil:
		return ErrClosed
	case ctx.Err() != nil:
		return contextError(ctx)
	}
	return nil
}

func (l *Locker) failureError(name string, ttl time.Duration, f *protocol.Failure) error {
	switch f.Kind {
	case protocol.HeldHere:
		return fmt.Errorf("%w: %q, by another goroutine of this process", ErrHeld, name)
	case protocol.Slipped: // no ErrLost, which tells a caller that its work ran
		return fmt.Errorf("%w: %q could not be kept until the rest was taken: %s", ErrNoQuorum, name, fmt.Sprint(l.lossError(name, f.Lost)))
	case protocol.NoLock:
		return fmt.Errorf("redlock: the key %q does not look like a lock, and with an empty prefix it may be an application's; nothing was deleted", name)
	case protocol.Unanswered:
		return fmt.Errorf("%w: %q: the nodes have not answered yet", ErrNoQuorum, name)
	}
	e := &QuorumError{Name: name, Votes: l.votes(f.Votes), held: f.Kind == protocol.Held || f.Kind == protocol.NoPermit}
	if !e.held {
		e.advice = l.quarantineAdvice(f.Votes)
	}
	obstacles := slices.DeleteFunc(slices.Clone(f.Obstacles), func(v protocol.Vote) bool {
		return slices.ContainsFunc(f.Votes, func(told protocol.Vote) bool { return told.Node == v.Node && told.Outcome == protocol.Duplicate })
	})
	if len(obstacles) > 0 {
		e.advice += fmt.Sprintf(". A new fleet needs all %d nodes to answer, but %s", len(l.nodes), joinVotes(l.votes(obstacles)))
	}
	if f.Kind == protocol.TooSlow {
		e.advice = fmt.Sprintf("The grants took %s, which leaves nothing of %s", f.Took.Round(time.Millisecond), l.shorterLimit(ttl))
	}
	return e
}

// shorterLimit names what bounds the validity of a lease.
func (l *Locker) shorterLimit(ttl time.Duration) string {
	if ttl > l.rules.RejoinDelay && !l.rules.NoQuarantine {
		return fmt.Sprintf("the rejoin delay of %s", l.rules.RejoinDelay)
	}
	return fmt.Sprintf("the TTL of %s", ttl)
}

func (l *Locker) quarantineAdvice(votes []protocol.Vote) string {
	quarantined := slices.DeleteFunc(slices.Clone(votes), func(v protocol.Vote) bool { return v.Outcome != protocol.Quarantined })
	if len(quarantined) == 0 {
		return ""
	}
	advice := fmt.Sprintf("A node that may have forgotten a lock does not vote for the rejoin delay of %s (WithRejoinDelay)", l.rules.RejoinDelay)
	used := slices.ContainsFunc(quarantined, func(v protocol.Vote) bool { return v.Cause != script.Blank })
	if !used && !l.rules.Strict {
		advice += ". On new servers, `redlock init` (Locker.Init) skips that wait"
	}
	return advice
}

var errClosedUnderLease = fmt.Errorf("%w: %w", ErrLost, ErrClosed)

// lossError is nil for a lease that its holder ended.
func (l *Locker) lossError(name string, s *protocol.Lease) error {
	why := "no renewal succeeded in time"
	switch {
	case s.State == protocol.LockerClosed:
		return errClosedUnderLease
	case !s.State.Lost():
		return nil
	case s.State == protocol.Refused:
		return fmt.Errorf("%w: %q was forced open or forgotten on too many nodes: %s", ErrLost, name, joinVotes(l.votes(s.Trouble.Votes)))
	case s.State == protocol.LapsedAtMaxHold:
		why = fmt.Sprintf("renewal stops after the max hold of %s", s.MaxHold)
	case s.NoRenewal && s.Trouble == nil:
		why = "renewal is off"
	case s.Trouble != nil:
		why = l.failureError(name, s.TTL, s.Trouble).Error()
	}
	if s.OutlastedVotes {
		return fmt.Errorf("%w: %q outlasted its last vote, which is good for at most the rejoin delay of %s (WithRejoinDelay): %s",
			ErrLost, name, l.rules.RejoinDelay, why)
	}
	return fmt.Errorf("%w: %q outlasted its TTL of %s: %s", ErrLost, name, s.TTL, why)
}

func (l *Locker) votes(from []protocol.Vote) []Vote {
	if from == nil {
		return nil
	}
	votes := make([]Vote, len(from))
	for i, v := range from {
		votes[i] = l.vote(v)
	}
	return votes
}

var (
	errBlank = errors.New("it is new, was flushed or restarted empty")
	errWiped = errors.New("it was flushed or restarted empty")
	errStale = errors.New("it restarted from saved data or was promoted")
	errMoved = errors.New("its master restarted from saved data or was promoted, or the slot moved")
)

func (l *Locker) vote(from protocol.Vote) Vote {
	n := l.nodes[from.Node]
	v := Vote{Node: n.Label, Outcome: VoteFailed, Err: from.Err}
	switch from.Outcome {
	case protocol.Pending:
		v.Outcome, v.Err = VotePending, n.Congestion()
	case protocol.Granted:
		v.Outcome = VoteGranted
	case protocol.Denied:
		v.Outcome = VoteHeld
	case protocol.Gone:
		v.Outcome = VoteMissing
	case protocol.Quarantined:
		v.Outcome, v.Quarantine, v.Err = VoteQuarantined, from.Quarantine, l.quarantineCause(from.Node, from.Cause)
	case protocol.Silent:
		v.Err = n.Silence(from.Err)
	case protocol.Duplicate:
		problem, remedy := l.duplicate(from.Node, from.Twin)
		v.Err = fmt.Errorf("%s; %s", problem, remedy)
	}
	return v
}

func (l *Locker) quarantineCause(node int, cause script.Cause) error {
	switch {
	case cause == script.Blank:
		return errBlank
	case cause == script.Wiped:
		return errWiped
	case l.nodes[node].InCluster():
		return errMoved
	}
	return errStale
}

func (l *Locker) duplicate(node, twin int) (problem, remedy string) {
	problem = fmt.Sprintf("the same server as %s, so it votes once", l.nodes[twin].Label)
	switch n, other := l.nodes[node], l.nodes[twin]; {
	case n.InCluster() && other.InCluster() && n.HashSlot == other.HashSlot:
		return problem, "list a Cluster once, with its further members in the query, as addr=host:port"
	case n.InCluster():
		return problem, fmt.Sprintf("move slot %d to a master that has no vote, or, on a Cluster of one or two shards,"+
			" give one slot, such as 0, with WithClusterSlots", n.HashSlot)
	}
	return problem, "list each server once, and add a real one"
}
