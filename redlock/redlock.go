// Package redlock is a distributed lock on a majority of independent Redis servers, or of
// the masters of a Redis Cluster.
//
// Most callers want [Locker.Do], which waits for the lock, renews it while a function runs
// and releases it afterwards:
//
//	err := locker.Do(ctx, "stock:42", func(ctx context.Context, lease *redlock.Lease) error {
//		return sell(ctx, lease.Token())
//	})
//
// A lease is a promise about time: nobody else holds the lock before [Lease.ValidUntil],
// and [Lease.Context] ends by then. No lease can stop a process that pauses past that
// moment and then writes. Where that matters, have the resource check [Lease.Token].
//
// To learn the algorithm, read internal/protocol/attempt.go. This package is only the API around
// that core. CONTRIBUTING.md in the repository follows one Acquire through both.
package redlock

import (
	"context"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Acquire waits for the lock, first come first served, and returns a lease that renews
// itself until [Lease.Release]. A name is any 1 to 1,024 bytes that do not start with "__redlock__".
//
// ctx bounds the wait, not the lease. When it or [WithMaxWait] ends the wait, the error
// matches both the context's error and the last reason, [ErrHeld] or [ErrNoQuorum]. The wait
// ends early only with [ErrClosed], with [ErrOverloaded], or when errors that waiting cannot
// cure, such as a wrong password, rule out a quorum. A failed call leaves nothing to release.
//
// Acquire is not reentrant. If ctx ends with this locker's lease on the same name, the wait
// could never succeed, so it fails at once. Under [context.WithoutCancel] it waits as usual.
// [Locker.Do] says which contexts count.
func (l *Locker) Acquire(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	o, err := l.newLeaseOptions(name, defaultTTL, opts)
	if err != nil {
		return nil, err
	}
	if err := l.refuseOwnLock(ctx, "Acquire", name, o); err != nil && o.Waits() {
		return nil, err
	}
	return l.acquire(ctx, name, o)
}

// TryAcquire is [Locker.Acquire] without the wait. It fails with a [*QuorumError] that
// matches [ErrHeld] or [ErrNoQuorum]. It does not pass those who wait in line.
func (l *Locker) TryAcquire(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	o, err := l.newLeaseOptions(name, defaultTTL, opts)
	if err != nil {
		return nil, err
	}
	o.MaxWait, o.LimitsWait = 0, true
	return l.acquire(ctx, name, o)
}

// acquire returns neither a lease nor an error for a run-once job that is done.
func (l *Locker) acquire(ctx context.Context, name string, o *leaseOptions) (*Lease, error) {
	c, key := l.newCall(ctx, name, o.TTL), l.prefix+name
	if o.share.permits == 0 {
		err := l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) { core.Acquire(now, c.core(), key, o.LeaseOptions) })
		return leaseOf(c.Lease), err
	}
	c.share = o.share
	share := protocol.Share{Stem: script.Stem(l.prefix, name), Permits: o.share.permits, All: o.share.all}
	err := l.runCall(ctx, c, func(core *protocol.Core, now protocol.Now) {
		core.AcquirePermits(now, c.core(), key, share, o.LeaseOptions)
	})
	if c.Leases == nil {
		return nil, err
	}
	return leaseOf(c.Leases[0]), nil
}
