package redlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// Forget deletes the record of [Locker.Once] for id, so that the job can run again. It is
// for operators. It returns [ErrNoQuorum] unless every node answered: one record that is
// left stops the job, and is copied back to the others.
func (l *Locker) Forget(ctx context.Context, id string) error {
	if err := checkName(id); err != nil {
		return err
	}
	c := l.newCall(ctx, id, 0)
	return l.needingAll(c, l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) { core.Forget(now, c.core(), l.prefix+id) }))
}

// Repair copies the records of [Locker.Once] to the nodes that lack them, with the time that
// they have left, and returns the number of copies that it made. Run it after a node has
// lost its data, before the next one does. It needs the SCAN command.
//
// It stops with [ErrNoQuorum] if any node fails, and is safe to run again.
func (l *Locker) Repair(ctx context.Context) (copied int, err error) {
	for _, n := range l.nodes {
		var failed error
		err := n.ScanRecords(ctx, l.prefix, func(keys []string) error {
			for _, c := range l.callEach(ctx, keys, (*protocol.Core).Repair) {
				copied += c.Count
				if failed == nil {
					failed = l.needingAll(c, l.callError(ctx, c))
				}
			}
			return errors.Join(failed, l.interrupted(ctx))
		})
		if err != nil {
			return copied, l.scanError(ctx, n.Label, err, failed)
		}
	}
	return copied, nil
}

// scanError picks the cause of a scan's end: the caller, a call on one of its pages, or the node.
func (l *Locker) scanError(ctx context.Context, node string, err, onPage error) error {
	if stop := l.interrupted(ctx); stop != nil {
		return stop
	}
	if onPage != nil {
		return onPage
	}
	return fmt.Errorf("%w: SCAN on %s: %s", ErrNoQuorum, node, err.Error()) // not wrapped, as in QuorumError
}

// needingAll words the error of a call for which a quorum is not enough.
func (l *Locker) needingAll(c *call, err error) error {
	if c.Failure == nil || c.Stop != 0 {
		return err
	}
	return fmt.Errorf("%w: %q needs every node: %s", ErrNoQuorum, c.name, joinVotes(l.votes(c.Failure.Votes)))
}
