package redlock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

const maxNames = 1024

// DoAll is [Locker.Do] for 1 to 1,024 names: fn runs while all of them are held, and its
// context ends when any of the leases does. A repeated name counts once. The options apply
// to each lease, but [WithMaxWait] bounds the whole call. Permits are refused.
//
// Calls cannot deadlock with each other, whatever the order of their names: one that waits
// for a name keeps only those that sort before it. A call that fails keeps nothing.
//
// A name that ctx holds already is used under that lease, as in Do. It cannot be given back,
// so the call fails with [ErrHeld] where it would wait without limit for a name that sorts
// before it. Other locks that the caller holds are outside the promise.
func (l *Locker) DoAll(ctx context.Context, names []string, fn func(context.Context, map[string]*Lease) error, opts ...LockOption) error {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	o, err := l.newDoAllOptions(names, opts)
	switch {
	case err != nil:
		return err
	case fn == nil:
		return errNilFunc
	}
	var (
		outer []*Lease
		keys  []string
		// waitsFrom counts the keys that sort before a name that the caller holds.
		waitsFrom int
	)
	o.Attended = true
	inner, began := ctx, time.Now()
	for _, name := range names {
		held, err := l.reenter(ctx, name, o)
		if err != nil {
			return err
		}
		if held == nil {
			keys = append(keys, l.prefix+name)
			continue
		}
		// Turns are taken in the order of the names, and before any lock, so siblings cannot deadlock.
		var leave func()
		if inner, leave, err = held.enterNested(inner, o, began); err != nil {
			return err
		}
		defer leave()
		outer, waitsFrom = append(outer, held.lease), len(keys)
	}
	if o.MaxWait > 0 {
		o.MaxWait = max(o.MaxWait-time.Since(began), 1) // 0 would not say that a wait ran out
	}

	c := l.newCall(ctx, names[0], o.TTL)
	err = l.runCall(inner, c, func(core *protocol.Core, now protocol.Now) {
		core.AcquireAll(now, c.core(), keys, waitsFrom, o.LeaseOptions)
	})
	if c.WouldDeadlock {
		return fmt.Errorf("%w; DoAll does not wait for %q while its caller holds %q, which could deadlock", err, l.failedName(c), outer[len(outer)-1].name)
	}
	if err != nil {
		return err
	}
	own := make([]*Lease, len(c.Leases))
	for i, s := range c.Leases {
		own[i] = leaseOf(s)
	}
	defer l.releaseAll(ctx, own)
	for _, s := range outer { // one may have lapsed during the wait
		if err := s.over(); err != nil {
			return err
		}
	}
	err = runUnder(inner, outer, own, fn)
	for _, s := range outer {
		err = s.withEnd(err)
	}
	for _, s := range own {
		if s.withLoss(nil) != nil { // an outage would add the same cause for every name
			return s.withLoss(err)
		}
	}
	return err
}

func (l *Locker) newDoAllOptions(names []string, opts []LockOption) (*leaseOptions, error) {
	if len(names) == 0 || len(names) > maxNames {
		return nil, fmt.Errorf("redlock: DoAll of %d names; give 1 to %d", len(names), maxNames)
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
	}
	o, err := l.newLeaseOptions(names[0], defaultTTL, opts)
	if err == nil && o.share != (share{}) {
		err = fmt.Errorf("redlock: DoAll does not take %s", o.share)
	}
	return o, err
}

// releaseAll gives the leases back at once. Keys that stay behind expire.
func (l *Locker) releaseAll(ctx context.Context, leases []*Lease) {
	calls := make([]*call, len(leases))
	l.driver.Do(func(core *protocol.Core, now protocol.Now) {
		for i, s := range leases {
			calls[i] = l.newCall(ctx, s.name, s.core.TTL)
			core.Release(now, calls[i].core(), s.core)
		}
	})
	for _, c := range calls {
		l.driver.Await(context.Background(), &c.Call)
	}
}

// runUnder calls fn with a context that ends with any of the leases. ctx does so for those in outer.
func runUnder(ctx context.Context, outer, own []*Lease, fn func(context.Context, map[string]*Lease) error) error {
	for _, s := range own {
		var leave func()
		ctx, leave = s.enter(ctx, &s.nested)
		defer leave()
	}
	leases := slices.Concat(outer, own)
	byName := make(map[string]*Lease, len(leases))
	for _, s := range leases {
		byName[s.name] = s
	}
	return fn(leasesContext{ctx, leases}, byName)
}

// leasesContext wraps a chain of [leaseContext], of which only the last would look at the clock.
type leasesContext struct {
	context.Context
	leases []*Lease
}

func (c leasesContext) Err() error {
	for _, s := range c.leases {
		s.lapseIfDue()
	}
	return c.Context.Err()
}
