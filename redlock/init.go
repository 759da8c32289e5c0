package redlock

import (
	"context"
	"fmt"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// Init lets new servers vote at once. Without it they first wait out the rejoin delay, because
// a new server looks just like one that was wiped under a held lock.
//
// By calling it you vouch that no lock is held. So it is for a person who sets servers up, or
// for a test, and never for a service's start-up. It needs every node, and all must be blank;
// otherwise the error matches [ErrNoQuorum]. If every node votes already, it does nothing.
func (l *Locker) Init(ctx context.Context) error {
	c := l.newCall(ctx, "", 0)
	err := l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) { core.Init(now, c.core()) })
	if c.Failure == nil || c.Stop != 0 {
		return err
	}
	if l.rules.Strict {
		return fmt.Errorf("%w: strict quarantine skips no wait: %s", ErrNoQuorum, joinVotes(l.votes(c.Failure.Votes)))
	}
	return fmt.Errorf("%w: Init needs all %d nodes to answer and to be new: %s", ErrNoQuorum, len(l.nodes), joinVotes(l.votes(c.Failure.Votes)))
}
