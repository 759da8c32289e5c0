package redlock

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// Lease is a lock that is held until a known time. It is safe for concurrent use.
//
// The zero Lease is for test doubles: it has no name or token, and its context never ends.
type Lease struct {
	locker *Locker
	// core is guarded by the driver's mutex, but for what never changes.
	core   *protocol.Lease
	name   string
	values context.Context
	share  share
	// lapsesAt lets a context check the time without the driver's mutex.
	lapsesAt atomic.Int64
	// nested are the turns of the outermost reentrant calls.
	nested turns

	// mu is taken after the driver's mutex.
	mu    sync.Mutex
	state protocol.State
	// cause is set if the lease ended against its holder's will.
	cause error
	// contexts end with the lease. ctx, the lease's own, is made on first use.
	contexts []*leaseContext
	ctx      *leaseContext
}

// leaseOf returns nil for nil.
func leaseOf(core *protocol.Lease) *Lease {
	if core == nil {
		return nil
	}
	s, _ := core.Tag.(*Lease)
	return s
}

func (s *Lease) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.cause = s.core.State, s.locker.lossError(s.name, s.core)
	for _, c := range s.contexts {
		c.cancel(s.cause)
	}
	s.lapsesAt.Store(math.MaxInt64)
}

// lapseIfDue ends a lease whose time is up. After a pause, its holder may run before the timer does.
func (s *Lease) lapseIfDue() {
	if d := s.locker.driver; d.Now() >= protocol.Time(s.lapsesAt.Load()) {
		d.Lapse(s.core)
	}
}

func (s *Lease) outcome() (protocol.State, error) {
	s.lapseIfDue()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, s.cause
}

// over returns an error that matches ErrLost if the lease has ended in any way.
func (s *Lease) over() error {
	switch state, cause := s.outcome(); state {
	case protocol.Released:
		return fmt.Errorf("%w: %q was released", ErrLost, s.name)
	case protocol.HandedOver:
		return fmt.Errorf("%w: %q was handed over", ErrLost, s.name)
	default:
		return cause
	}
}

// Name returns the lock's name, without the prefix.
func (s *Lease) Name() string { return s.name }

// Token returns the fencing token, which is higher than that of every earlier lease on the
// name. A resource must record it when the holder first reads, and refuse lower ones from
// then on; see [FencedGet]. It is below 2^53, and not consecutive.
func (s *Lease) Token() int64 {
	if s.locker == nil {
		return 0
	}
	return s.core.Token
}

// ValidUntil returns the time before which nobody else can hold the lock.
// It is never more than the rejoin delay away. Renewal moves it forward; a release or a sudden loss moves it back to that moment.
func (s *Lease) ValidUntil() time.Time {
	l := s.locker
	if l == nil {
		return time.Time{}
	}
	return l.driver.ValidUntil(s.core)
}

// Context returns a context that ends when the lease does: at release, or with a cause
// that matches [ErrLost] no later than [Lease.ValidUntil]. It has the values of the context
// that the lock was asked for with, but not its deadline.
func (s *Lease) Context() context.Context {
	if s.locker == nil {
		return context.Background()
	}
	s.lapseIfDue()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx == nil {
		s.ctx = s.bind(context.WithCancelCause(borrowedValues{s.values}))
	}
	return s.ctx
}

// Extend renews the lease now, for its TTL. It is needed only with [WithoutRenewal].
// It returns [ErrLost] if the lease is over. After any other error, such as [ErrNoQuorum],
// the lease still holds until [Lease.ValidUntil].
func (s *Lease) Extend(ctx context.Context) error {
	l := s.locker
	if l == nil {
		return nil
	}
	c := l.newCall(ctx, s.name, s.core.TTL)
	err := l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) { core.Extend(now, c.core(), s.core) })
	if over := s.over(); over != nil {
		return over
	}
	if c.Failure != nil && c.Failure.Kind == protocol.PastMaxHold {
		return fmt.Errorf("redlock: %q is past its max hold of %s", s.name, s.core.MaxHold)
	}
	return err
}

// Release gives the lock up. It waits until a quorum is without the key, or for the node
// timeout, even if ctx has ended. [Locker.Close] waits for the other nodes, so call that before
// the program exits. Release is safe to call twice or on nil. Call it after a loss too: a lost lease keeps
// others out until its work has stopped, which Release tells it, or its keys expire.
//
// It returns [ErrLost] if the lease had been lost before the call, and [ErrNoQuorum] if too
// few nodes answered, in which case the keys may stay for one TTL. The lease is over either way.
func (s *Lease) Release(ctx context.Context) error {
	if s == nil || s.locker == nil {
		return nil
	}
	l, c := s.locker, s.locker.newCall(ctx, s.name, s.core.TTL)
	err := l.runCall(context.Background(), c, func(core *protocol.Core, now protocol.Now) { core.Release(now, c.core(), s.core) })
	if state, cause := s.outcome(); state.Lost() {
		return cause
	}
	return err
}
