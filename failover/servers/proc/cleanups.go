package proc

import (
	"errors"
	"slices"
	"sync"
)

// Cleanups is what there is to undo. The zero value is ready, and safe for concurrent use.
type Cleanups struct {
	mu     sync.Mutex
	steps  []func() error
	closed bool
}

// Add has Close run step. After Close it runs step itself and returns ErrClosed, so that
// nothing slips past a Close in another goroutine.
func (c *Cleanups) Add(step func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errors.Join(ErrClosed, step())
	}
	c.steps = append(c.steps, step)
	return nil
}

// Close runs the steps, the latest first. It is safe twice.
func (c *Cleanups) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, step := range slices.Backward(c.steps) {
		errs = append(errs, step())
	}
	c.closed, c.steps = true, nil
	return errors.Join(errs...)
}
