package redlock

import (
	"context"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// driver runs the core in real time. Whoever has an event for it, be it a caller, a sender,
// a listener or the timer, calls enterCore, hands it the event, and calls leaveCore.
type driver struct {
	clock clock

	mu      sync.Mutex
	core    *protocol.Core
	senders []senders
	timer   *time.Timer
	// timerEpoch tells that the clock has stepped since the timer was set, which the timer does not follow.
	timerEpoch *epoch
	// timerAt is 0 while the timer is not set.
	timerAt            protocol.Time
	listening, stopped bool
	// ended is closed when the driver has stopped.
	ended chan struct{}
	// unreported waits for the observer. It is short: whoever adds to it goes on to empty it.
	unreported []protocol.Event

	// reporting keeps events in order. It is taken before mu.
	reporting sync.Mutex
	// doneChannels is per locker, since a channel must not leave the synctest bubble that made it.
	doneChannels sync.Pool
}

// senders are the goroutines that carry batches to one node.
type senders struct {
	running, idle int
	// called is set while one is on its way to the core.
	called bool
	wake   chan struct{}
}

func (l *Locker) enterCore() protocol.Now {
	l.mu.Lock()
	return l.clock.now()
}

// leaveCore is the engine: it does what the core now wants. It updates leases, starts senders,
// sets the timer, and wakes the callers whose calls have finished.
func (l *Locker) leaveCore() {
	finished := l.obey()
	mustReport := l.observer != nil && (finished != nil || len(l.unreported) > 0)
	l.mu.Unlock()
	if mustReport {
		l.report()
	}
	for finished != nil {
		c := finished
		finished = c.next
		c.done <- struct{}{}
	}
}

// obey acts on the core's output, and returns the list of calls that have finished.
func (l *Locker) obey() (finished *call) {
	out := l.core.Output()
	for i := range out.Events {
		e := &out.Events[i]
		l.apply(e)
		if l.observer != nil && observable(e) {
			l.unreported = append(l.unreported, *e)
		}
	}
	for i := len(out.Finished) - 1; i >= 0; i-- {
		c, _ := out.Finished[i].Tag.(*call)
		c.next, finished = finished, c
	}
	clear(out.Events)
	clear(out.Finished)
	if out.Ended {
		l.stopDriver()
	}
	if l.stopped {
		return finished
	}
	for _, node := range out.Confirm {
		go l.confirm(node)
	}
	if out.Listen && !l.listening {
		l.listening = true
		l.listen()
	}
	for i := range l.senders {
		if !l.senders[i].called && l.core.Sendable(i) {
			l.callSender(i)
		}
	}
	if due, ok := l.core.NextTick(); ok && (l.timerAt == 0 || due < l.timerAt || l.timerEpoch != l.clock.epoch.Load()) {
		l.setTimer(due)
	}
	return finished
}

// apply makes the caller's Lease, and keeps it in step with the core. It runs under the locker's mutex, so a lease's
// contexts have ended before any sender can take its delete.
func (l *Locker) apply(e *protocol.Event) {
	switch e.Kind {
	case protocol.EventAcquired:
		c, _ := e.Call.Tag.(*call)
		c.lease = &Lease{locker: l, core: e.Lease, name: c.name, token: e.Lease.Token, values: c.values}
		e.Lease.Tag = c.lease
		if l.watcher != nil {
			l.watcher.WatchLease(c.lease)
		}
		if c.part {
			c.lease.withheld = &withheld{*e, l.clock.now().Time}
		}
		fallthrough
	case protocol.EventRenewed:
		leaseOf(e.Lease).lapsesAt.Store(int64(e.Lease.LapsesAt()))
	case protocol.EventLost, protocol.EventReleased:
		leaseOf(e.Lease).end()
	}
}

func (l *Locker) setTimer(due protocol.Time) {
	l.timerEpoch = l.clock.epoch.Load()
	wait := due.Sub(l.clock.now().Time)
	l.timerAt = due
	if l.timer != nil {
		l.timer.Reset(wait)
		return
	}
	l.timer = time.AfterFunc(wait, func() {
		now := l.enterCore()
		l.timerAt = 0
		l.core.Tick(now)
		l.leaveCore()
	})
}

func (l *Locker) callSender(node int) {
	switch s := &l.senders[node]; {
	case s.idle > 0:
		s.called = true
		s.idle--
		s.wake <- struct{}{}
	case s.running < outbox.MaxInFlight:
		if s.wake == nil {
			s.wake = make(chan struct{}, 1)
		}
		s.called = true
		s.running++
		go l.runSender(node)
	}
}

// runSender carries batches to a node until the locker closes. It asks for a batch only when
// it is running, so all that arrived while it woke up goes along.
func (l *Locker) runSender(node int) {
	s, sender := &l.senders[node], l.nodes[node].NewSender()
	defer sender.Close()
	var batch protocol.Batch
	for awake := true; awake; _, awake = <-s.wake {
		now := l.enterCore()
		for s.called = false; l.core.Take(now, node, &batch); {
			l.leaveCore()
			result := sender.Send(batch.Batch)
			now = l.enterCore()
			l.core.Deliver(now, &batch, result)
		}
		s.idle++
		l.leaveCore()
	}
}

func (l *Locker) confirm(node int) {
	answer := l.nodes[node].Confirm()
	l.core.Confirmed(l.enterCore(), node, answer)
	l.leaveCore()
}

func (l *Locker) listen() {
	for i, n := range l.nodes {
		go n.Listen(l.lifetime, func(working bool) {
			l.core.Listening(l.enterCore(), i, working)
			l.leaveCore()
		}, func(key string, called script.Ticket) {
			l.core.WakeUp(l.enterCore(), key, called)
			l.leaveCore()
		})
	}
}

// stopDriver is for a core that has ended, and so finishes any further call at once.
func (l *Locker) stopDriver() {
	close(l.ended)
	if l.stopped = true; l.timer != nil {
		l.timer.Stop()
	}
	for i := range l.senders {
		if wake := l.senders[i].wake; wake != nil {
			close(wake)
		}
	}
}

// call is a caller's side of a [protocol.Call].
type call struct {
	protocol.Call
	// values is the caller's context. A lease keeps its values.
	values context.Context
	name   string
	ttl    time.Duration
	// lease is made by apply, when the core reports EventAcquired.
	lease *Lease
	done  chan struct{}
	next  *call
	// part is set by a [composite], and quiet as in [part].
	part, quiet bool
}

func (l *Locker) newCall(ctx context.Context, name string, ttl time.Duration) *call {
	c := &call{values: ctx, name: name, ttl: ttl}
	if c.done, _ = l.doneChannels.Get().(chan struct{}); c.done == nil {
		c.done = make(chan struct{}, 1)
	}
	c.Tag = c
	return c
}

// runCall has begin hand c to the core, and waits for it or for the end of ctx.
func (l *Locker) runCall(ctx context.Context, c *call, begin func(protocol.Now)) error {
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	l.await(ctx, l.start(c, begin))
	return l.callError(ctx, c)
}

func (l *Locker) start(c *call, begin func(protocol.Now)) *call {
	begin(l.enterCore())
	l.leaveCore()
	return c
}

func (l *Locker) await(ctx context.Context, c *call) {
	if ended := ctx.Done(); ended == nil {
		<-c.done
	} else {
		select {
		case <-c.done:
		case <-ended:
			l.core.Cancel(l.enterCore(), &c.Call)
			l.leaveCore()
			<-c.done
		}
	}
	l.doneChannels.Put(c.done)
}
