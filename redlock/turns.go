package redlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// turns lets in, one at a time, the reentrant calls that are made under one function.
// The function of such a call has turns of its own, for the calls nested in it.
type turns struct {
	mu sync.Mutex
	// busy has an element while it is somebody's turn. It is made on first use.
	busy chan struct{}
	// interrupt ends the context of the call whose turn it is.
	interrupt context.CancelFunc
	closed    bool
}

// take waits for the caller's turn on name, for as long as o allows a call that began then.
// The context that it returns also ends at close. Unless it fails, the caller must call giveBack.
func (t *turns) take(ctx context.Context, name string, o *leaseOptions, began time.Time) (_ context.Context, giveBack func(), err error) {
	t.mu.Lock()
	if t.busy == nil {
		t.busy = make(chan struct{}, 1)
	}
	t.mu.Unlock()
	if err := t.wait(ctx, name, o, began); err != nil {
		return nil, nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.interrupt = cancel
	if t.closed {
		cancel()
	}
	return ctx, func() {
		cancel()
		<-t.busy
	}, nil
}

func (t *turns) wait(ctx context.Context, name string, o *leaseOptions, began time.Time) error {
	select {
	case t.busy <- struct{}{}:
		return nil
	default:
	}
	held := fmt.Errorf("%w: %q, by another call under the same lease", ErrHeld, name)
	if !o.Waits() {
		return held
	}
	var timeout <-chan time.Time
	if o.LimitsWait {
		timeout = time.After(o.MaxWait - time.Since(began))
	}
	select {
	case t.busy <- struct{}{}:
		return nil
	case <-timeout:
		return gaveUp(held, time.Since(began), context.DeadlineExceeded)
	case <-ctx.Done():
		if cause := context.Cause(ctx); errors.Is(cause, ErrLost) {
			return cause
		}
		return gaveUp(held, time.Since(began), contextError(ctx))
	}
}

// close is for when the function has returned. It interrupts a call that the function left
// running and waits for it, since that call must not overlap with whoever comes next.
func (t *turns) close() {
	t.mu.Lock()
	t.closed = true
	busy, interrupt := t.busy, t.interrupt
	t.mu.Unlock()
	if interrupt != nil {
		interrupt()
	}
	if busy != nil {
		busy <- struct{}{}
		<-busy
	}
}
