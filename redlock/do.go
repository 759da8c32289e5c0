package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

var errNilFunc = errors.New("redlock: fn is nil")

// Do runs fn under the lock: it waits as [Locker.Acquire] does, and releases when fn
// returns or panics. The context given to fn ends with ctx or with the lease.
//
// It returns fn's error. If the lease was lost before fn returned, the error also matches
// [ErrLost], even if fn returned nil. A release that fails is no error: the work is done,
// and the keys expire.
//
// Do is reentrant. Given a context that ends with this locker's lease on the same name, it runs
// fn under that lease, and leaves the release to the outer call. A lease that is less than the
// inner call asks for, such as one permit in place of all, is an error.
//
// Inner calls that are given the same function's context take turns. So each function must pass
// on the context that it got: one from further out would wait for the turn that it has itself.
// If fn returns while an inner call still runs, Do ends that call's context and waits for it.
//
// A context from [context.WithoutCancel] is another caller, and waits for the lock. Where a
// context has the lease's values but Do cannot tell whether it ends with the lease, the call
// fails with [ErrHeld]. That is so for another lease's [Lease.Context], and for a type that makes
// its own Done channel. A type that wraps a context, as those of web frameworks do, is fine.
func (l *Locker) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...LockOption) error {
	o, err := l.newLeaseOptions(name, defaultTTL, opts)
	switch {
	case err != nil:
		return err
	case fn == nil:
		return errNilFunc
	}
	switch outer, err := l.reenter(ctx, name, o); {
	case err != nil:
		return err
	case outer != nil:
		return outer.runNested(ctx, o, fn)
	}

	o.Attended = true
	lease, err := l.acquire(ctx, name, o)
	if err != nil {
		return err
	}
	defer func() { _ = lease.Release(ctx) }() // withLoss has reported what matters
	return lease.withLoss(lease.run(ctx, fn))
}

// reenter returns the context of the caller's lease on name, or nil if the caller has to take one.
func (l *Locker) reenter(ctx context.Context, name string, o *leaseOptions) (*leaseContext, error) {
	outer, err := l.heldIn(ctx, name)
	if outer == nil {
		return nil, err
	}
	if held := outer.lease.share; !held.covers(o.share) {
		return nil, fmt.Errorf("redlock: the caller holds %q through %s, which cannot become %s", name, held, o.share)
	}
	return outer, nil
}

// runNested is Do for a caller that holds the lock already.
func (c *leaseContext) runNested(ctx context.Context, o *leaseOptions, fn func(context.Context, *Lease) error) error {
	ctx, leave, err := c.enterNested(ctx, o, time.Now())
	if err != nil {
		return err
	}
	defer leave()
	return c.lease.withEnd(fn(ctx, c.lease))
}

// enterNested waits for a reentrant call's turn, and returns the context for its function.
// Unless it fails, the caller must call leave.
func (c *leaseContext) enterNested(ctx context.Context, o *leaseOptions, began time.Time) (_ context.Context, leave func(), err error) {
	ctx, giveBack, err := c.nested.take(ctx, c.lease.name, o, began)
	if err != nil {
		return nil, nil, err
	}
	err = c.lease.over()
	if err == nil && ctx.Err() != nil {
		err = contextError(ctx)
	}
	if err != nil {
		giveBack()
		return nil, nil, err
	}
	ctx, leaveLease := c.lease.enter(ctx, new(turns))
	return ctx, func() {
		leaveLease()
		giveBack()
	}, nil
}

// withEnd is withLoss for a reentrant call, whose lease its holder may have released meanwhile.
func (s *Lease) withEnd(err error) error {
	if state, _ := s.outcome(); state == protocol.Released {
		return errors.Join(err, s.over())
	}
	return s.withLoss(err)
}

func (s *Lease) run(ctx context.Context, fn func(context.Context, *Lease) error) error {
	ctx, leave := s.enter(ctx, &s.nested)
	defer leave()
	return fn(ctx, s)
}

// withLoss adds to err that the lease has ended against its holder's will, if it has.
func (s *Lease) withLoss(err error) error {
	_, cause := s.outcome()
	switch {
	case cause == nil, errors.Is(err, cause):
		return err
	case err == nil:
		return cause
	}
	return errors.Join(err, cause)
}
