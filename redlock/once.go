package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

const maxKeep = 30 * 24 * time.Hour

// Once runs fn under the lock id, unless it has succeeded within the last keep, which is
// from 1 ms to 30 days. Of many callers one runs fn. The others wait as [Locker.Acquire]
// does, and take over if it fails or dies. ran reports whether this call ran fn.
//
// The promise is at least once. A job that succeeded runs again only if:
//   - its process died, or reached no node, between fn's effect and the record;
//   - its lease was lost, or ran out while the record was on its way, and the next caller had the lock before the record arrived;
//   - every node with the record lost it, or is silent for the node timeout,
//     or for a third of the TTL or of the rejoin delay;
//   - keep has passed.
//
// Under an allkeys eviction policy with a memory limit nothing can keep a record, so there Once refuses.
//
// If fn returns nil but fewer than a quorum store the record, the error matches
// [ErrNotRecorded]. If the lease was lost, the success is recorded all the same, and the
// error matches [ErrLost].
func (l *Locker) Once(ctx context.Context, id string, keep time.Duration, fn func(context.Context, *Lease) error, opts ...LockOption) (ran bool, err error) {
	o, err := l.newJobOptions("Once", id, fn, opts)
	if err = errors.Join(err, checkRange("keep", keep, time.Millisecond, maxKeep)); err != nil {
		return false, err
	}
	if err := l.refuseOwnLock(ctx, "Once", id, o); err != nil {
		return false, err
	}
	o.Once = true
	return l.runJob(ctx, id, keep, fn, o)
}

func (l *Locker) newJobOptions(call, id string, fn func(context.Context, *Lease) error, opts []LockOption) (*leaseOptions, error) {
	o, err := l.newLeaseOptions(id, defaultTTL, opts)
	switch {
	case err != nil:
		return nil, err
	case fn == nil:
		return nil, errNilFunc
	case o.share.one:
		return nil, o.share.refusedBy(call)
	}
	o.Attended = true
	return o, nil
}

// runJob runs fn unless the job is done, and records its success.
func (l *Locker) runJob(ctx context.Context, id string, keep time.Duration, fn func(context.Context, *Lease) error, o *leaseOptions) (ran bool, err error) {
	lease, err := l.acquire(ctx, id, o)
	if lease == nil {
		return false, err
	}
	defer func() { _ = lease.Release(ctx) }() // after record, it has nothing left to do
	if err := lease.run(ctx, fn); err != nil {
		return true, lease.withLoss(err)
	}
	return true, lease.withLoss(lease.record(ctx, keep))
}

// record releases the lease and stores the job's success.
func (s *Lease) record(ctx context.Context, keep time.Duration) error {
	l, c := s.locker, s.locker.newCall(ctx, s.name, s.core.TTL)
	if err := l.runCall(context.Background(), c, func(core *protocol.Core, now protocol.Now) { core.Record(now, c.core(), s.core, keep) }); err != nil {
		// Not wrapped: ErrNoQuorum would tell the caller that the job did not run.
		return fmt.Errorf("%w: %s", ErrNotRecorded, err.Error())
	}
	if state, _ := s.outcome(); state == protocol.HandedOver {
		return fmt.Errorf("%w: %q was handed over, and Once cannot tell when the job ends", ErrNotRecorded, s.name)
	}
	return nil
}
