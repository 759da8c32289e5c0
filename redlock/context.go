package redlock

import (
	"context"
	"fmt"
	"slices"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// leaseContext is a context that ends with a lease.
type leaseContext struct {
	context.Context
	lease  *Lease
	cancel context.CancelCauseFunc
	// nested are the turns of reentrant calls that are given this context.
	nested *turns
}

// Err looks at the clock. After a pause the holder may run before the lease's timer does,
// and must not be told that all is well.
func (c *leaseContext) Err() error {
	if err := c.Context.Err(); err != nil {
		return err
	}
	c.lease.lapseIfDue()
	return c.Context.Err()
}

// leaseKey finds the nearest [leaseContext] of a locker's lease on a name.
type leaseKey struct {
	locker *Locker
	name   string
}

func (c *leaseContext) Value(key any) any {
	if key == (leaseKey{c.lease.locker, c.lease.name}) {
		return c
	}
	return c.Context.Value(key)
}

// heldIn returns the context of this locker's lease on name, if ctx ends with it. The caller is
// then the lease's holder. It returns nil for any other caller, who has to wait like the rest.
func (l *Locker) heldIn(ctx context.Context, name string) (*leaseContext, error) {
	outer, ok := ctx.Value(leaseKey{l, name}).(*leaseContext)
	if !ok {
		return nil, nil
	}
	state, _ := outer.lease.outcome()
	if state == protocol.Released || state == protocol.HandedOver {
		return nil, nil
	}
	switch tie := tieTo(ctx, outer); {
	case tie == attached:
		return outer, nil
	case tie == unclear && state == protocol.Holding:
		return nil, fmt.Errorf("%w: %q, perhaps by the caller itself: its context has that lease's values, but may not end with it; "+
			"pass on the lease's context to act as its holder, or use context.WithoutCancel to wait", ErrHeld, name)
	}
	return nil, nil
}

// refuseOwnLock fails a call that is not reentrant, and would wait for its own caller.
func (l *Locker) refuseOwnLock(ctx context.Context, call, name string, o *leaseOptions) error {
	outer, err := l.heldIn(ctx, name)
	switch {
	case outer == nil:
		return err
	case ctx.Err() != nil:
		return contextError(ctx)
	case o.LimitsWait: // as when the wait has run out
		return fmt.Errorf("%w: %q, by the caller itself; use Do, which is reentrant", ErrHeld, name)
	}
	return fmt.Errorf("redlock: %s would wait forever for %q, which its caller holds; use Do, which is reentrant", call, name)
}

// bind makes the end of the lease call cancel, which ends ctx. It needs s.mu.
// The call is direct: through context.AfterFunc, ctx could outlive the keys.
func (s *Lease) bind(ctx context.Context, cancel context.CancelCauseFunc) *leaseContext {
	c := &leaseContext{Context: ctx, lease: s, cancel: cancel, nested: &s.nested}
	if s.state == protocol.Holding {
		s.contexts = append(s.contexts, c)
	} else {
		cancel(s.cause)
	}
	return c
}

// within returns a child of ctx that also ends with the lease. The caller must call stop.
func (s *Lease) within(ctx context.Context) (child *leaseContext, stop func()) {
	inner, cancel := context.WithCancelCause(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.bind(inner, cancel)
	return c, func() {
		cancel(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.contexts = slices.DeleteFunc(s.contexts, func(other *leaseContext) bool { return other == c })
	}
}

// enter returns the context for a function that runs under the lease, and whose reentrant calls
// take the given turns. The caller must call leave, which ends the context and waits for those calls.
func (s *Lease) enter(ctx context.Context, nested *turns) (_ context.Context, leave func()) {
	c, stop := s.within(ctx)
	c.nested = nested
	return c, func() {
		stop()
		nested.close()
	}
}
