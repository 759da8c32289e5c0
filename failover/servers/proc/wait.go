package proc

import (
	"context"
	"fmt"
	"time"
)

// Poll calls try until it returns nil. It gives up when ctx ends, or after ReadyTimeout,
// with an error that matches both that cause and try's last error.
func Poll(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, ReadyTimeout)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 25*time.Millisecond) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if !Sleep(ctx, pause) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// Sleep lets d pass, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
