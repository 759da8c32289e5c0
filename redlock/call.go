package redlock

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/driver"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// call is one use of the core.
type call struct {
	driver.Call
	// values is the caller's context. A lease keeps its values.
	values context.Context
	name   string
	ttl    time.Duration
	share  share
}

func (l *Locker) newCall(ctx context.Context, name string, ttl time.Duration) *call {
	c := &call{values: ctx, name: name, ttl: ttl}
	l.driver.Prepare(c)
	return c
}

func callOf(core *protocol.Call) *call {
	c, _ := core.Tag.(*call)
	return c
}

// core is the part of the call that the core gets.
func (c *call) core() *protocol.Call { return &c.Call.Call }

// runCall has begin hand c to the core, and waits for it or for the end of ctx.
func (l *Locker) runCall(ctx context.Context, c *call, begin func(*protocol.Core, protocol.Now)) error {
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	l.driver.Do(begin)
	l.driver.Await(ctx, &c.Call)
	return l.callError(ctx, c)
}

// callEach makes a call for every key at once, so that they share batches.
func (l *Locker) callEach(ctx context.Context, keys []string, begin func(*protocol.Core, protocol.Now, *protocol.Call, string)) []*call {
	calls := make([]*call, len(keys))
	l.driver.Do(func(core *protocol.Core, now protocol.Now) {
		for i, key := range keys {
			calls[i] = l.newCall(ctx, key[len(l.prefix):], 0)
			begin(core, now, calls[i].core(), key)
		}
	})
	for _, c := range calls {
		l.driver.Await(ctx, &c.Call)
	}
	return calls
}

// handler is the locker as its driver sees it.
type handler struct{ *Locker }

// Apply makes the caller's Lease, and keeps it in step with the core.
func (h handler) Apply(e *protocol.Event) {
	switch e.Kind {
	case protocol.EventAcquired:
		c := callOf(e.Call)
		s := &Lease{locker: h.Locker, core: e.Lease, values: c.values, share: c.share}
		s.name, _ = h.nameOf(e.Lease.Key())
		s.lapsesAt.Store(int64(e.Lease.LapsesAt()))
		e.Lease.Tag = s
		if h.watcher != nil {
			h.watcher.WatchLease(s)
		}
	case protocol.EventRenewed:
		leaseOf(e.Lease).lapsesAt.Store(int64(e.Lease.LapsesAt()))
	case protocol.EventLost, protocol.EventReleased:
		leaseOf(e.Lease).end()
	}
}

func (h handler) Report(e *protocol.Event) { h.observer(h.event(e)) }
