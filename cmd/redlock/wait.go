package main

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/quorumlock/quorumlock/redlock"
)

// blip is how long a fleet may be without a quorum before that is worth a line in a log.
const blip = time.Second

// A wait is the time between asking for a lock and getting it.
type wait struct {
	expected bool // a refusal is not the end
	refusals chan redlock.Event
}

func newWait(expected bool) wait { return wait{expected, make(chan redlock.Event, 1)} }

// noteRefusal never blocks.
func (w wait) noteRefusal(e redlock.Event) {
	if w.expected {
		select {
		case w.refusals <- e:
		default: // an earlier one is still unread
		}
	}
}

// attend says once why the lock is slow to come. It cancels the context on a
// signal, or when the lock has been refused and abandoned is closed. After end,
// signals are left for the holder; end returns what cut the wait short.
func (w wait) attend(ctx context.Context, signals <-chan os.Signal, abandoned <-chan struct{}) (_ context.Context, end func() error) {
	ctx, cancel := context.WithCancel(ctx)
	ended, outcome := make(chan struct{}), make(chan error)
	go func() {
		err := w.follow(signals, abandoned, ended)
		if err != nil {
			cancel()
		}
		outcome <- err
	}()
	return ctx, sync.OnceValue(func() error {
		close(ended)
		return <-outcome
	})
}

func (w wait) follow(signals <-chan os.Signal, abandoned, ended <-chan struct{}) error {
	var (
		refusal redlock.Event
		giveUp  <-chan struct{}
		said    bool
	)
	for {
		select {
		case refusal = <-w.refusals:
			giveUp = abandoned
			if !said && worthSaying(refusal) {
				said = true
				warn("waiting: %s", explain(refusal.Err))
			}
		case <-giveUp:
			return refusal.Err
		case sig := <-signals:
			return exitOn(sig)
		case <-ended:
			return nil
		}
	}
}

// worthSaying keeps an ordinary wait for a terminal, because cron mails whatever a job prints.
func worthSaying(refusal redlock.Event) bool {
	broken := errors.Is(refusal.Err, redlock.ErrNoQuorum) && refusal.Waited >= blip
	return broken || term.IsTerminal(int(os.Stderr.Fd()))
}
