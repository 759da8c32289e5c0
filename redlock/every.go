package redlock

import (
	"context"
	"time"
)

const minPeriod = 10 * time.Millisecond

// Every runs fn under the lock name about once a period, which is from 10 ms to 30 days. It is
// no scheduler: call it from yours, on every host, once a period. ran reports whether this call ran fn.
//
// A run is dated from its call, not from its start or end. A call skips, with no error, if the
// job is running, or if a successful run is dated less than half a period before it. So hosts
// may be up to half a period apart, runs never overlap, and missed ticks do not pile up.
//
// It waits for a quorum for at most half a period, or for [WithMaxWait] if that is less. A run
// that succeeds is recorded as for [Locker.Once], for one period, and has the same conditions.
func (l *Locker) Every(ctx context.Context, name string, period time.Duration, fn func(context.Context, *Lease) error, opts ...LockOption) (ran bool, err error) {
	o, err := l.newJobOptions("Every", name, fn, opts)
	if err != nil {
		return false, err
	}
	if err := checkRange("period", period, minPeriod, maxKeep); err != nil {
		return false, err
	}
	if o.share.all {
		return false, o.share.refusedBy("Every")
	}
	o.Period = period
	return l.runJob(ctx, name, period, fn, o)
}
