package driver

import (
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// clock gives the core one time line from two clocks. The monotonic one stops during a
// suspend, while keys go on expiring, and the wall clock can be set back. So it follows the
// monotonic clock, and also takes every step forward of the wall clock.
type clock struct{ epoch atomic.Pointer[epoch] }

// epoch is a reading since which the two clocks have agreed.
type epoch struct {
	real time.Time
	core protocol.Time
	// jumps counts the epochs before it.
	jumps int
}

// clockStep is the least disagreement that counts. A lease ends earlier than it must by more.
const clockStep = 2 * time.Millisecond

func (c *clock) start() { c.epoch.Store(&epoch{real: time.Now(), core: 1}) }

func (c *clock) now() protocol.Now { return c.read(time.Now) }

func (c *clock) read(now func() time.Time) protocol.Now {
	// time.Now reads the clocks one after the other, so one odd reading may only be a preemption.
	for doubted := false; ; doubted = true {
		e, t := c.epoch.Load(), now()
		monotonic, wall := t.Sub(e.real), time.Duration(t.UnixNano()-e.real.UnixNano())
		if (wall - monotonic).Abs() < clockStep {
			return protocol.Now{Time: e.core.Add(monotonic), Wall: t.UnixMicro(), Jumps: e.jumps}
		}
		if doubted {
			c.epoch.CompareAndSwap(e, &epoch{real: t, core: e.core.Add(max(monotonic, wall)), jumps: e.jumps + 1})
		}
	}
}

func (c *clock) real(t protocol.Time) time.Time {
	e := c.epoch.Load()
	return e.real.Add(t.Sub(e.core))
}
