package redlock

import (
	"context"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// A composite is one call that takes several plain locks, its parts: DoAll, or a caller of permits.
//
// A part is renewed whatever the options say, since it may have to outlast a wait for
// another. The observer hears only of those that the caller gets in the end.
type composite struct {
	*Locker
	*leaseOptions
	// values is the caller's context, which its leases keep.
	values context.Context
	began  protocol.Time
}

func (l *Locker) newComposite(ctx context.Context, o *leaseOptions) *composite {
	return &composite{l, o, ctx, l.clock.now().Time}
}

// part is one lock to ask for.
type part struct {
	// name is what errors and events call it.
	name, key string
	// quiet keeps its refusals from the observer.
	quiet bool
}

// withheld is the EventAcquired of a part that its caller does not have yet, and when that happened.
type withheld struct {
	event protocol.Event
	since protocol.Time
}

func (m *composite) elapsed() time.Duration { return m.clock.now().Time.Sub(m.began) }

// within returns the options of a part that waits at most d.
func (m *composite) within(d time.Duration) protocol.LeaseOptions {
	return protocol.LeaseOptions{TTL: m.TTL, Owner: m.Owner, MaxWait: d, LimitsWait: true, Attended: m.Attended}
}

// remaining returns the options of a part that may use up the rest of the call's wait.
func (m *composite) remaining() protocol.LeaseOptions {
	o := m.within(0)
	if o.LimitsWait = m.LimitsWait; m.MaxWait > 0 {
		o.MaxWait = max(m.MaxWait-m.elapsed(), 1) // 0 would not say that a wait ran out
	}
	return o
}

// giveUp returns an error if the call may not take another turn after it failed for the given reason.
func (m *composite) giveUp(reason error) error {
	switch {
	case m.lifetime.Err() != nil:
		return ErrClosed
	case m.values.Err() != nil:
		return gaveUp(reason, m.elapsed(), contextError(m.values))
	case !m.waits():
		return reason
	case m.LimitsWait && m.elapsed() >= m.MaxWait:
		return gaveUp(reason, m.elapsed(), context.DeadlineExceeded)
	}
	return nil
}

// ask begins to acquire all parts at once, so that they share batches. Each call must be awaited.
func (m *composite) ask(o protocol.LeaseOptions, parts ...part) []*call {
	calls := make([]*call, len(parts))
	now := m.enterCore()
	defer m.leaveCore()
	for i, p := range parts {
		c := m.newCall(m.values, p.name, o.TTL)
		c.part, c.quiet, calls[i] = true, p.quiet, c
		m.core.Acquire(now, &c.Call, p.key, o)
		c.Began = m.began
	}
	return calls
}

// take acquires one part.
func (m *composite) take(ctx context.Context, o protocol.LeaseOptions, p part) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	c := m.ask(o, p)[0]
	m.await(ctx, c)
	return c.lease, m.callError(ctx, c)
}

// refreshAfter is how long a part may have been kept without asking the nodes about it again.
const refreshAfter = 100 * time.Millisecond

// refresh renews the parts that were kept through a wait. That gives them a whole TTL, and
// ends those that were forced open meanwhile. If it fails, they still hold until they lapse.
func (m *composite) refresh(leases ...*Lease) {
	m.each(m.values, leases, func(now protocol.Now, c *protocol.Call, s *Lease) bool {
		old := now.Time.Sub(s.withheld.since) > refreshAfter
		if old {
			m.core.Extend(now, c, s.core)
		}
		return old
	})
}

// release gives back the leases that are not nil, all at once. Keys that stay behind expire.
func (m *composite) release(leases ...*Lease) {
	m.each(context.Background(), leases, func(now protocol.Now, c *protocol.Call, s *Lease) bool {
		m.core.Release(now, c, s.core)
		return true
	})
}

func (m *composite) each(ctx context.Context, leases []*Lease, begin func(protocol.Now, *protocol.Call, *Lease) (begun bool)) {
	var calls []*call
	now := m.enterCore()
	for _, s := range leases {
		if s == nil {
			continue
		}
		if c := m.newCall(ctx, s.name, m.TTL); begin(now, &c.Call, s) {
			calls = append(calls, c)
		}
	}
	m.leaveCore()
	for _, c := range calls {
		m.await(ctx, c)
	}
}

// grant makes the parts the caller's leases, if all of them are held at this one moment.
// Otherwise it returns the first that is not.
func (m *composite) grant(leases ...*Lease) (lost *Lease) {
	now := m.enterCore()
	defer m.leaveCore()
	for _, s := range leases {
		if m.core.Lapse(now, s.core); s.core.State != protocol.Holding {
			return s
		}
	}
	for _, s := range leases {
		m.core.BeginHold(now, s.core, m.NoRenewal, m.MaxHold)
		if m.observer != nil {
			m.unreported = append(m.unreported, s.withheld.event)
		}
		s.withheld = nil
	}
	return nil
}

// slipped is the reason for a turn in which a part was lost before the caller had them all.
// It is no ErrLost, which tells a caller that its work ran.
func slipped(s *Lease) error {
	return fmt.Errorf("%w: %q could not be kept until the rest was taken: %s", ErrNoQuorum, s.name, fmt.Sprint(s.over()))
}

// observable reports whether the observer gets e now. It runs under the locker's mutex.
func observable(e *protocol.Event) bool {
	if e.Lease == nil {
		c, _ := e.Call.Tag.(*call)
		return !c.quiet
	}
	w := leaseOf(e.Lease).withheld
	if w != nil && e.Kind == protocol.EventRenewed && e.Start > w.event.Start {
		w.event.Start, w.event.ValidUntil, w.event.Votes = e.Start, e.ValidUntil, e.Votes
	}
	return w == nil
}
