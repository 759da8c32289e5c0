package redlock

import (
	"context"
	"fmt"
	"slices"
	"time"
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
		outer     []*Lease
		wanted    []part
		lastOuter string
	)
	o.Attended = true
	m, inner, began := l.newComposite(ctx, o), ctx, time.Now()
	for _, name := range names {
		held, err := l.reenter(ctx, name, o)
		if err != nil {
			return err
		}
		if held == nil {
			wanted = append(wanted, part{name: name, key: l.prefix + name})
			continue
		}
		// Turns are taken in the order of the names, and before any lock, so siblings cannot deadlock.
		var leave func()
		if inner, leave, err = held.enterNested(inner, o, began); err != nil {
			return err
		}
		defer leave()
		outer, lastOuter = append(outer, held.lease), name
	}
	if ctx.Err() != nil {
		return contextError(ctx)
	}

	own := make([]*Lease, len(wanted))
	defer m.release(own...)
	if err := m.takeAll(wanted, own, lastOuter); err != nil {
		return err
	}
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

// takeAll fills held with a lease for each of the sorted parts. The caller releases what is
// in it, also after an error.
func (m *composite) takeAll(parts []part, held []*Lease, lastOuter string) error {
	for {
		first, reason := m.tryMissing(parts, held)
		if reason == nil {
			m.refresh(held...)
			lost := m.grant(held...)
			if lost == nil {
				return nil
			}
			first, reason = slices.Index(held, lost), slipped(lost)
		}
		if err := m.giveUp(reason); err != nil {
			return err
		}
		if name := parts[first].name; name < lastOuter && !m.LimitsWait {
			return fmt.Errorf("%w; DoAll does not wait for %q while its caller holds %q, which could deadlock", reason, name, lastOuter)
		}

		// Whoever waits holds only lower names, so no waits can form a circle.
		m.release(held[first:]...)
		clear(held[first:])
		var err error
		if held[first], err = m.take(m.values, m.remaining(), parts[first]); err != nil {
			return err
		}
	}
}

// tryMissing asks once for all parts that are not held, and returns the first that is refused.
func (m *composite) tryMissing(parts []part, held []*Lease) (first int, refusal error) {
	var (
		missing []part
		places  []int
	)
	for i, s := range held {
		if s == nil {
			missing, places = append(missing, parts[i]), append(places, i)
		}
	}
	for i, c := range m.ask(m.within(0), missing...) {
		m.await(m.values, c)
		if held[places[i]] = c.lease; c.lease == nil && refusal == nil {
			first, refusal = places[i], m.callError(m.values, c)
		}
	}
	return first, refusal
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
