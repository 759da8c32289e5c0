package redlock

import (
	"context"
	"fmt"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/handle"
)

// HandOver ends the lease here but leaves its keys, and returns a string of at most 2,048
// URL-safe bytes with which [Locker.Resume] continues it, in any process. Nobody renews
// the lock in between, so resume well within the TTL from the last renewal: the handle
// ends up to three drift allowances sooner.
// Afterwards [Lease.Release] and [Locker.Close] leave the keys alone.
//
// It returns [ErrLost] if the lease is already over. A lease from [WithPermits] is refused, and stays.
func (s *Lease) HandOver() (string, error) {
	l := s.locker
	if l == nil {
		return "", fmt.Errorf("%w: a zero Lease holds nothing", ErrLost)
	}
	if s.share.one {
		return "", fmt.Errorf("redlock: HandOver does not take a lease from %s; %q is still held", s.share, s.name)
	}
	c := l.newCall(s.values, s.name, s.core.TTL)
	// A handle from a bare quorum works too, so a failure here is no reason to stop.
	_ = l.runCall(context.Background(), c, func(core *protocol.Core, now protocol.Now) { core.Spread(now, c.core(), s.core) })
	var h handle.Handle
	held := false
	l.driver.Do(func(core *protocol.Core, now protocol.Now) { h, held = core.HandOver(now, s.core) })
	if !held {
		return "", s.over()
	}
	h.Name = s.name
	return h.String(), nil
}

// Resume continues a lease from [Lease.HandOver], with the same token and by default the
// same TTL. The locker needs the sender's nodes and prefix. It does not wait.
//
// A handle works once. One that is used, expired or forced open gives [ErrLost], and a
// damaged one [ErrBadHandle]; neither takes a lock. A call that fails with [ErrNoQuorum]
// may have used the handle up, and the lock is then free when its keys expire.
func (l *Locker) Resume(ctx context.Context, text string, opts ...LockOption) (*Lease, error) {
	h, err := parseHandle(text)
	if err != nil {
		return nil, err
	}
	o, err := l.newLeaseOptions(h.Name, h.TTL, opts)
	if err != nil {
		return nil, err
	}
	if o.share != (share{}) {
		return nil, fmt.Errorf("redlock: Resume does not take %s: the handle says what is held", o.share)
	}
	c := l.newCall(ctx, h.Name, o.TTL)
	err = l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) {
		core.Resume(now, c.core(), l.prefix+h.Name, h, o.LeaseOptions)
	})
	if c.Failure != nil && c.Failure.Kind == protocol.Missing {
		return nil, fmt.Errorf("%w: the handle for %q is used or out of date: %s", ErrLost, h.Name, joinVotes(l.votes(c.Failure.Votes)))
	}
	return leaseOf(c.Lease), err
}

func parseHandle(text string) (handle.Handle, error) {
	h, err := handle.Parse(text)
	if err == nil && (h.TTL < minTTL || h.TTL > maxTTL || checkName(h.Name) != nil || len(h.Owner()) > maxOwner) {
		err = handle.ErrField
	}
	if err != nil {
		return h, fmt.Errorf("%w: %w", ErrBadHandle, err)
	}
	return h, nil
}
