package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
)

// A claim is the one lock that run or hold asks for, and what follows its wait and its votes.
type claim struct {
	name   string
	flags  *lockFlags
	locker *redlock.Locker
	wait   wait
	votes  *supervise.Votes

	// permitHolder is an enclosing run that has a permit of the name, if there is one.
	permitHolder *enclosingRun
}

// newClaim opens a locker, which the caller closes.
func newClaim(f *fleet, flags *lockFlags, name string) (*claim, error) {
	c := &claim{name: name, flags: flags, wait: newWait(flags.waits()), votes: supervise.NewVotes()}
	var err error
	c.locker, err = f.open(redlock.WithObserver(c.observe))
	return c, err
}

func (c *claim) observe(e redlock.Event) {
	switch e.Kind {
	case redlock.EventAcquired, redlock.EventRenewed:
		c.votes.Note(e.Start, e.ValidUntil)
	case redlock.EventRefused:
		c.wait.noteRefusal(e)
	}
}

// options returns how to ask for the lock, so that the job of a run never waits for that run.
func (c *claim) options(ctx context.Context) ([]redlock.LockOption, error) {
	opts := c.flags.options()
	for _, outer := range enclosingRuns(c.name) {
		if outer.onePermit {
			// Another permit may be free. But if every holder waited for a second, none would get one.
			c.permitHolder = &outer
			opts = append(opts, redlock.WithMaxWait(0))
			continue
		}
		// The same name on other nodes, or under another prefix, is another lock.
		status, err := c.locker.Inspect(ctx, c.name)
		if err != nil {
			return nil, err
		}
		if status.Owner == outer.owner {
			return nil, fmt.Errorf("%w: %s", redlock.ErrHeld, outer.whyNoWait())
		}
	}
	return opts, nil
}

// explainRefusal adds why there was no wait, if options ruled it out.
func (c *claim) explainRefusal(err error) error {
	if c.permitHolder == nil || !errors.Is(err, redlock.ErrHeld) {
		return err
	}
	return fmt.Errorf("%w\n%s", err, c.permitHolder.whyNoWait())
}

// asEnclosingRun describes this process to the job that it starts.
func (c *claim) asEnclosingRun() enclosingRun {
	return enclosingRun{name: c.name, owner: c.flags.ownerLabel(), pid: os.Getpid(), onePermit: c.flags.takesOnePermit()}
}
