package redlock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// State is what is known of a lock, on one node or on the fleet.
type State string

// A node is free, held or unknown. Only a fleet can be partial.
const (
	StateFree    State = "free"    // a quorum answered, and none of them has the key
	StateHeld    State = "held"    // a quorum has the same value
	StatePartial State = "partial" // some nodes have the key, too few to be a holder
	StateUnknown State = "unknown" // the nodes that did not answer, or are in quarantine, would decide it
)

// Status is a glimpse of a lock. It may be out of date by the time it is read.
type Status struct {
	Name  string
	State State
	// Owner is the holder's label. It is empty for another library's lock.
	Owner string
	// TimeLeft is how long a quorum keeps the key unless it is renewed, or negative for ever.
	TimeLeft time.Duration
	// Waiters is the number of lockers in line. The goroutines of one locker count once.
	Waiters int
	// Permits is the n of [WithPermits] while a permit is held, and PermitsHeld is how many are.
	Permits, PermitsHeld int
	// DoneLeft is how long the job of this name stays done for [Locker.Once], or 0 if it is not.
	DoneLeft time.Duration
	// Nodes is in the order of the locker's nodes.
	Nodes []NodeStatus
}

// NodeStatus is one node's part of a [Status].
type NodeStatus struct {
	Node     string
	State    State
	Owner    string
	TimeLeft time.Duration
	// Err is the cause of [StateUnknown].
	Err error
}

// Inspect says who holds the lock, node by node, and writes nothing. Once a quorum agrees, it
// waits for the other nodes for a tenth of the node timeout. Nodes that fail are part of the
// answer, not an error.
//
// A name is held while any of its permits is. [Locker.List] shows who has them.
func (l *Locker) Inspect(ctx context.Context, name string) (Status, error) {
	if err := checkName(name); err != nil {
		return Status{}, err
	}
	if ctx.Err() != nil {
		return Status{}, contextError(ctx)
	}
	lock, permits := l.newCall(ctx, name, 0), l.newCall(ctx, name, 0)
	l.driver.Do(func(core *protocol.Core, now protocol.Now) {
		core.Inspect(now, lock.core(), l.prefix+name)
		core.Survey(now, permits.core(), script.Stem(l.prefix, name))
	})
	l.driver.Await(ctx, &lock.Call)
	l.driver.Await(ctx, &permits.Call)
	if err := cmp.Or(l.interrupted(ctx), l.callError(ctx, lock), l.callError(ctx, permits)); err != nil {
		return Status{}, err
	}
	status := l.status(name, lock.Sightings)
	status.addPermits(permits.Sightings)
	return status, nil
}

// addPermits counts those that a quorum has with the same value.
func (s *Status) addPermits(seen []protocol.Sighting) {
	nodes := map[script.HeldPermit]int{}
	for _, sighting := range seen {
		if sighting.Stored == nil {
			continue
		}
		census := sighting.Stored.Census
		for _, permit := range census.Held {
			nodes[permit]++
			if nodes[permit] != tally.Quorum(len(seen)) {
				continue
			}
			s.Permits = max(s.Permits, census.Permits)
			s.PermitsHeld++
			if s.State != StateHeld {
				s.State, s.TimeLeft = StateHeld, census.Left
			}
		}
	}
}

func (l *Locker) status(name string, seen []protocol.Sighting) Status {
	var (
		status = Status{Name: name, Nodes: make([]NodeStatus, len(seen))}
		silent int
		// most has the keys of the value that most nodes have.
		most    []*script.Sighting
		holders = map[string][]*script.Sighting{}
		waiters = make([]int, len(seen))
	)
	for i, s := range seen {
		node, stored := &status.Nodes[i], s.Stored
		node.Node, node.State = l.nodes[i].Label, StateFree
		if stored == nil {
			node.State, node.Err = StateUnknown, cmp.Or(l.vote(s.Vote).Err, errNoAnswerYet)
			silent++
			continue
		}
		waiters[i], status.DoneLeft = stored.Waiters, longer(status.DoneLeft, stored.DoneAtMost)
		if s.Forgetful && !stored.Held {
			node.State, node.Err = StateUnknown, errors.New(strings.TrimPrefix(l.vote(s.Vote).String(), node.Node+": "))
			silent++
		}
		if stored.Held {
			node.State, node.Owner, node.TimeLeft = StateHeld, stored.Owner, stored.Left
			holders[stored.Digest] = append(holders[stored.Digest], stored)
			if len(holders[stored.Digest]) > len(most) {
				most = holders[stored.Digest]
			}
		}
	}
	q := tally.Quorum(len(seen))
	// A waiter is in line on a quorum. Fewer nodes may still have the ticket of one that has left.
	slices.Sort(waiters)
	status.Waiters = waiters[len(waiters)-q]
	switch {
	case len(most) >= q:
		slices.SortFunc(most, func(a, b *script.Sighting) int { return cmp.Compare(uint64(b.Left), uint64(a.Left)) })
		status.State, status.Owner, status.TimeLeft = StateHeld, most[0].Owner, most[q-1].Left
	case len(most)+silent >= q, len(seen)-silent < q:
		status.State = StateUnknown
	case len(most) > 0:
		status.State = StatePartial
	default:
		status.State = StateFree
	}
	return status
}

var errNoAnswerYet = errors.New("no answer yet")

// longer compares unsigned, so that a key without expiry lasts longest.
func longer(a, b time.Duration) time.Duration { return time.Duration(max(uint64(a), uint64(b))) }

// quorumSaw reports whether a quorum answered a call that looks.
func (l *Locker) quorumSaw(c *call) bool {
	saw := 0
	for _, s := range c.Sightings {
		if s.Stored != nil {
			saw++
		}
	}
	return saw >= tally.Quorum(len(l.nodes))
}

// lookError says why no quorum did.
func (l *Locker) lookError(ctx context.Context, name string, c *call) error {
	if stop := l.interrupted(ctx); stop != nil {
		return stop
	}
	e := &QuorumError{Name: name}
	for _, s := range c.Sightings {
		e.Votes = append(e.Votes, l.vote(s.Vote))
	}
	return e
}

// ForceRelease takes the lock from whoever has it, and every permit of the name too. It is
// for operators, and breaks exclusion: a holder works on until its next renewal, which fails
// and cannot take the key back. Fencing tokens still hold. It returns [ErrNoQuorum] if too
// few nodes answered.
func (l *Locker) ForceRelease(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	c := l.newCall(ctx, name, 0)
	return l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) {
		core.ForceRelease(now, c.core(), l.prefix+name, script.Stem(l.prefix, name), defaultTTL)
	})
}
