package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
)

const holdHelp = `Hold the lock NAME for the program at the other end of stdin and stdout.

Once it has the lock, it prints the fencing token on a line. It renews the lock
until stdin closes, and then releases it. Stdin must be an open pipe, socket or
terminal. Only on a terminal does a signal end the hold.

If the lease is lost or about to run out, it prints "lost": stop working and
close stdin. The end of its output means the same.

Exit status: 0 released, 64 bad usage, 69 no quorum, 74 cannot print the token,
75 held, 76 lease lost, 128+n after signal n.`

// farewell is how long hold stays after "lost", in case the caller stops and the lock can be released.
const farewell = time.Second

// A holder is one use of the hold command.
type holder struct {
	lock lockFlags

	out      io.Writer
	lifeline *lifeline
	signals  <-chan os.Signal
}

func newHoldCommand(f *fleet) *cobra.Command {
	var h holder
	cmd := &cobra.Command{
		Use:     "hold [flags] NAME",
		Short:   "Hold a lock for another program, until stdin closes",
		Long:    holdHelp,
		Example: "  redlock hold --wait 30s report  # Ctrl-D releases it",
		Args:    oneName,
		PreRunE: h.lock.check,
		RunE: func(cmd *cobra.Command, args []string) error {
			h.out = cmd.OutOrStdout()
			return h.run(cmd.Context(), f, args[0])
		},
	}
	h.lock.addFlags(cmd)
	return cmd
}

func (h *holder) run(ctx context.Context, f *fleet, name string) error {
	c, err := newClaim(f, &h.lock, name)
	if err != nil {
		return err
	}
	working := false
	lease, err := h.acquire(ctx, c)
	if err == nil {
		working, err = h.hold(ctx, lease, c.votes)
	}
	// A caller that is still working was promised the rest of the lease, so its keys are left to expire.
	if !working {
		_ = c.locker.Close() // it releases the lease; what it cannot delete expires
	}
	return err
}

func (h *holder) acquire(ctx context.Context, c *claim) (*redlock.Lease, error) {
	var err error
	if h.lifeline, err = openLifeline(); err != nil {
		return nil, err
	}
	opts, err := c.options(ctx)
	if err != nil {
		return nil, err
	}
	h.signals = supervise.Signals()
	ctx, endWait := c.wait.attend(ctx, h.signals, h.lifeline.ended)
	lease, err := c.locker.Acquire(ctx, c.name, opts...)
	return lease, cmp.Or(endWait(), c.explainRefusal(err))
}

// hold returns when the lease is of no more use, and reports whether the caller may still be working.
func (h *holder) hold(ctx context.Context, lease *redlock.Lease, votes *supervise.Votes) (working bool, err error) {
	if h.lifeline.hasEnded() {
		return false, errNoLifeline
	}
	if _, err := fmt.Fprintln(h.out, lease.Token()); err != nil {
		return false, outputError(err)
	}
	if err = h.awaitEnd(ctx, lease, votes); err == nil {
		return false, nil
	}
	fmt.Fprintln(h.out, "lost") // it can only fail if nobody is listening
	select {
	case <-h.lifeline.ended:
		return h.lifeline.err != nil, err
	case <-time.After(farewell):
		return true, err
	}
}

// awaitEnd returns nil if stdin closed under a good lease, and otherwise why the caller must stop.
func (h *holder) awaitEnd(ctx context.Context, lease *redlock.Lease, votes *supervise.Votes) error {
	start := time.Now()
	// A signal to a whole process group reaches the caller too, which may finish its work first.
	// But at a terminal, a signal is the caller speaking.
	var signals <-chan os.Signal
	if h.lifeline.terminal {
		signals = h.signals
	}
	select {
	case <-h.lifeline.ended:
		if h.lifeline.err != nil {
			return fmt.Errorf("%w: cannot tell when the caller is done: %w", redlock.ErrLost, h.lifeline.err)
		}
		return context.Cause(lease.Context()) // after a pause, the end of stdin may be noticed before the loss
	case sig := <-signals:
		return exitOn(sig)
	case <-supervise.Watch(ctx, lease, votes):
		unrenewed := fmt.Errorf("%w: %s", redlock.ErrLost, h.lock.whyUnrenewed(lease.Name(), time.Since(start)))
		return cmp.Or(context.Cause(lease.Context()), unrenewed)
	}
}
