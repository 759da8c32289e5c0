package protocol

import "github.com/quorumlock/quorumlock/redlock/internal/protocol/timeline"

// Time is the core's time. It starts above 0, which stands for none.
type Time = timeline.Time

// Never is later than any time that a program lives to see.
const Never = timeline.Never

type timer = timeline.Timer[alarm]

// alarm is what a timer is set for: one of the types below.
type alarm interface{ isAlarm() }

type (
	leaseExpires   struct{ *Lease }
	renewalDue     struct{ *Lease }
	sparesDue      struct{ *Lease }
	roundTimeout   struct{ *round }
	pauseOver      struct{ *acquisition }
	waitOver       struct{ *acquisition }
	admissionPause struct{ *admission }
	admissionLimit struct{ *admission }
	upkeepDue      struct{ *node }
	// mayTake only makes the driver ask again whether a node has a batch to send.
	mayTake      struct{}
	closeTimeout struct{}
)

func (leaseExpires) isAlarm()   {}
func (renewalDue) isAlarm()     {}
func (sparesDue) isAlarm()      {}
func (roundTimeout) isAlarm()   {}
func (pauseOver) isAlarm()      {}
func (waitOver) isAlarm()       {}
func (admissionPause) isAlarm() {}
func (admissionLimit) isAlarm() {}
func (upkeepDue) isAlarm()      {}
func (mayTake) isAlarm()        {}
func (closeTimeout) isAlarm()   {}

// maxFired bounds what one Tick does of each kind, so that a driver can take other events during a backlog.
const maxFired = 256

// Tick does what is due.
func (c *Core) Tick(now Now) {
	c.at(now)
	for c.fireFirst(&c.expiries) {
	}
	for fired := 0; fired < maxFired && c.fireFirst(&c.timers); fired++ {
	}
	for fired := 0; fired < maxFired && c.hasRoomToRenew() && c.fireFirst(&c.renewals); fired++ {
	}
}

// NextTick returns when [Core.Tick] has something to do, which may be now.
func (c *Core) NextTick() (due Time, ok bool) {
	due = min(c.expiries.Next(), c.timers.Next())
	if c.renewals.Next() < due && c.hasRoomToRenew() {
		due = c.renewals.Next()
	}
	return due, due != Never
}

func (c *Core) fireFirst(timers *timeline.Timers[alarm]) bool {
	first, due := timers.Pop(c.now)
	switch a := first.(type) {
	case leaseExpires:
		c.expired(a.Lease)
	case renewalDue:
		c.renew(a.Lease)
	case sparesDue:
		c.takeSpares(a.Lease)
	case roundTimeout:
		c.onTimeout(a.round)
	case pauseOver:
		c.move(a.acquisition, pauseElapsed)
	case waitOver:
		c.move(a.acquisition, maxWaitElapsed)
	case admissionPause:
		c.afterAdmissionPause(a.admission)
	case admissionLimit:
		c.afterAdmissionLimit(a.admission)
	case upkeepDue:
		c.keepUp(a.node)
	case closeTimeout:
		c.continueClosing()
	}
	return due
}
