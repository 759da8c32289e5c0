package redlock

import (
	"context"
	"reflect"
	"time"
)

// A context's values do not tell a holder from work that it has sent off, since they pass
// through context.WithoutCancel. Only its cancellation does. This file finds out whether one
// context ends with another, which package context has no call for.

// tie is how a context depends on an ancestor whose values it has.
type tie int

const (
	// detached goes on after the ancestor has ended.
	detached tie = iota
	// attached ends with the ancestor.
	attached
	// unclear may belong to the ancestor's goroutine or to another. To take it for the first
	// could let two in, and to take it for the second could make a holder wait for itself.
	unclear
)

// tieTo follows ctx's cancellation up to ancestor. Contexts that only wrap another, of whatever
// type, share its Done channel, so there is one step for each context that can be cancelled.
func tieTo(ctx, ancestor context.Context) tie {
	found := attached
	for ctx.Done() != ancestor.Done() {
		if borrowed, ok := ctx.(borrowedValues); ok {
			ctx, found = borrowed.lender, unclear
			continue
		}
		if ctx.Done() == nil {
			return detached
		}
		parent, ok := cancellingParent(ctx)
		if !ok {
			return unclear
		}
		ctx = parent
	}
	return found
}

// borrowedValues is the parent of a lease's own context. Unlike a caller's use of
// context.WithoutCancel, it does not say that the work has left the lender's locks behind.
type borrowedValues struct{ lender context.Context }

func (borrowedValues) Deadline() (deadline time.Time, ok bool) { return deadline, false }
func (borrowedValues) Done() <-chan struct{}                   { return nil }
func (borrowedValues) Err() error                              { return nil }

// Value hides the lender's cancellation, as context.WithoutCancel does.
func (b borrowedValues) Value(key any) any {
	if key == cancelKey {
		return nil
	}
	return b.lender.Value(key)
}

// cancellingParent returns the parent of the standard context that made ctx's Done channel.
// It fails if another package made the channel, or if package context has changed its layout.
func cancellingParent(ctx context.Context) (parent context.Context, ok bool) {
	maker, ok := ctx.Value(cancelKey).(context.Context)
	if !ok || maker.Done() != ctx.Done() {
		return nil, false
	}
	fields := reflect.Indirect(reflect.ValueOf(maker))
	if fields.Kind() != reflect.Struct {
		return nil, false
	}
	embedded := fields.FieldByName("Context")
	if !embedded.IsValid() {
		return nil, false
	}
	return reflect.TypeAssert[context.Context](embedded)
}

// cancelKey is the key for which a standard context that can be cancelled returns itself.
// It is private to package context, but context.Cause asks any ended context for it.
var cancelKey = func() any {
	spy := &keySpy{Context: context.Background()}
	_ = context.Cause(spy)
	return spy.key
}()

// keySpy is an ended context that notes the key which it is asked for.
type keySpy struct {
	context.Context
	key any
}

func (*keySpy) Err() error { return context.Canceled }

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
