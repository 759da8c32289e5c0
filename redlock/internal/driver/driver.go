// Package driver runs a core in real time: it gives it a clock, goroutines and connections.
//
// Whoever has an event for the core, be it a caller, a sender, a listener or the timer, calls
// enter, hands it the event, and calls leave, which does what the core then wants.
package driver

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// Handler is the API's side of a driver.
type Handler interface {
	// Apply gets every event, under the driver's mutex. So a lease's contexts can end before
	// any sender takes its delete.
	Apply(*protocol.Event)
	// Report gets every event of a core that is observed, in order, and outside the mutex.
	Report(*protocol.Event)
}

// Driver is safe for concurrent use.
type Driver struct {
	clock   clock
	nodes   []*transport.Node
	handler Handler
	// lifetime ends the subscriptions.
	lifetime context.Context
	ended    chan struct{}

	mu      sync.Mutex
	core    *protocol.Core
	senders []senders
	timer   *time.Timer
	// timerEpoch tells that the clock has stepped since the timer was set, which the timer does not follow.
	timerEpoch *epoch
	// timerAt is 0 while the timer is not set.
	timerAt            protocol.Time
	listening, stopped bool
	// unreported waits for Report. It is short: whoever adds to it goes on to empty it.
	unreported []protocol.Event

	// reporting keeps events in order. It is taken before mu.
	reporting sync.Mutex
	// doneChannels is per driver, since a channel must not leave the synctest bubble that made it.
	doneChannels sync.Pool
}

// New starts no goroutine before the first call.
func New(lifetime context.Context, config protocol.Config, nodes []*transport.Node, handler Handler) *Driver {
	d := &Driver{
		nodes: nodes, handler: handler, lifetime: lifetime, ended: make(chan struct{}),
		core: protocol.New(config, rand.Reader), senders: make([]senders, len(nodes)),
	}
	d.clock.start()
	return d
}

// Now is the core's time.
func (d *Driver) Now() protocol.Time { return d.clock.now().Time }

// Real is the core's time t by this machine's clock.
func (d *Driver) Real(t protocol.Time) time.Time { return d.clock.real(t) }

// Suspend moves the core's time on as a suspend of the machine does, which no timer follows. It is for tests.
func (d *Driver) Suspend(length time.Duration) {
	d.clock.epoch.Store(&epoch{real: time.Now(), core: d.Now().Add(length), jumps: d.clock.epoch.Load().jumps + 1})
}

// Ended is closed once a core that was closed has nothing left to send.
func (d *Driver) Ended() <-chan struct{} { return d.ended }

// Do hands the core an event.
func (d *Driver) Do(event func(*protocol.Core, protocol.Now)) {
	event(d.core, d.enter())
	d.leave()
}

// Lapse ends a lease whose time is up. Unlike Do, it may be called from Report.
func (d *Driver) Lapse(s *protocol.Lease) {
	d.core.Lapse(d.enter(), s)
	d.obey() // a lapse finishes no call
	d.mu.Unlock()
	if d.core.Observed {
		go d.report()
	}
}

// ValidUntil reads that of a lease. It may be called from Report.
func (d *Driver) ValidUntil(s *protocol.Lease) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clock.real(s.ValidUntil)
}

func (d *Driver) enter() protocol.Now {
	d.mu.Lock()
	return d.clock.now()
}

// leave does what the core now wants, and then wakes the callers whose calls have finished.
func (d *Driver) leave() {
	finished := d.obey()
	mustReport := d.core.Observed && (finished != nil || len(d.unreported) > 0)
	d.mu.Unlock()
	if mustReport {
		d.report()
	}
	for finished != nil {
		c := finished
		finished = c.next
		c.done <- struct{}{}
	}
}

// obey acts on the core's output, and returns the list of calls that have finished.
func (d *Driver) obey() (finished *Call) {
	out := d.core.Output()
	for i := range out.Events {
		d.handler.Apply(&out.Events[i])
	}
	if d.core.Observed {
		d.unreported = append(d.unreported, out.Events...)
	}
	for _, call := range slices.Backward(out.Finished) {
		c := callOf(call)
		c.next, finished = finished, c
	}
	clear(out.Events)
	clear(out.Finished)
	if out.Ended {
		d.stop()
	}
	if d.stopped {
		return finished
	}
	for _, node := range out.Confirm {
		go d.confirm(node)
	}
	if out.Listen && !d.listening {
		d.listening = true
		d.listen()
	}
	for i := range d.senders {
		if !d.senders[i].summoned && d.core.Sendable(i) {
			d.callSender(i)
		}
	}
	if due, ok := d.core.NextTick(); ok && (d.timerAt == 0 || due < d.timerAt || d.timerEpoch != d.clock.epoch.Load()) {
		d.setTimer(due)
	}
	return finished
}

// report returns once the handler has had every event so far.
func (d *Driver) report() {
	d.reporting.Lock()
	defer d.reporting.Unlock()
	d.mu.Lock()
	events := d.unreported
	d.unreported = nil
	d.mu.Unlock()
	for i := range events {
		d.handler.Report(&events[i])
	}
}

func (d *Driver) setTimer(due protocol.Time) {
	d.timerEpoch, d.timerAt = d.clock.epoch.Load(), due
	wait := due.Sub(d.Now())
	if d.timer != nil {
		d.timer.Reset(wait)
		return
	}
	d.timer = time.AfterFunc(wait, func() {
		now := d.enter()
		d.timerAt = 0
		d.core.Tick(now)
		d.leave()
	})
}

// stop is for a core that has ended, and so finishes any further call at once.
func (d *Driver) stop() {
	d.stopped = true
	close(d.ended)
	if d.timer != nil {
		d.timer.Stop()
	}
	for i := range d.senders {
		if wake := d.senders[i].wake; wake != nil {
			close(wake)
		}
	}
}
