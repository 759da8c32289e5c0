package sim

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// client is a process. It has one locker at a time.
type client struct {
	index  int
	config protocol.Config
	// clock is its monotonic one. day is its time of day, which has jumped so many times.
	clock, day  clock
	jumps       int
	links       []link
	locker      *locker
	lockers     int
	pausedUntil moment
}

// locker does for a core what redlock.Locker does.
type locker struct {
	client *client
	id     string
	core   *protocol.Core
	// tickAt is when the timer fires, and sending is set while a sender is on its way.
	tickAt             moment
	sending, listening bool
	closed, dead       bool
	// calls counts those that the core has yet to finish.
	calls int
	// knows has node.changes of each node, as of the last marker that the locker saw.
	knows []int
	// confirmedAt is when it asked the question of each node's last confirmation.
	confirmedAt []moment
	// lookedAt is when it last heard what came of a look for a record, by node and name.
	lookedAt [][len(keys)]moment
}

// wakeUpTime is how long a sender takes to get to the core, during which a batch can grow.
const wakeUpTime = 20 * time.Microsecond

func (w *world) addClient(index int) {
	c := &client{index: index, clock: w.newClock(w.Setup.ClientSkew), pausedUntil: longAgo, config: w.config}
	c.day, c.config.Strict = c.clock, index < w.Setup.Strict
	if w.Setup.Synced {
		c.day = clock{}
	}
	if w.Setup.StrayDelay != 0 && index == w.Setup.Clients-1 {
		c.config.RejoinDelay = w.Setup.StrayDelay.duration()
	}
	for range w.nodes {
		latency := time.Duration(w.Setup.Latency/10+w.random.IntN(w.Setup.Latency*9/10)) * time.Microsecond
		c.links = append(c.links, link{latency: latency, troubledUntil: longAgo, oldMasterUntil: longAgo})
	}
	w.clients = append(w.clients, c)
	w.startLocker(c)
}

func (w *world) startLocker(c *client) {
	c.lockers++
	id := fmt.Sprintf("c%d.%d", c.index, c.lockers)
	var seed [32]byte
	copy(seed[:], binary.BigEndian.AppendUint64([]byte(id), w.Setup.Seed))
	c.locker = &locker{client: c, id: id, core: protocol.New(c.config, rand.NewChaCha8(seed)), tickAt: never, knows: make([]int, len(w.nodes))}
	c.locker.confirmedAt, c.locker.lookedAt = make([]moment, len(w.nodes)), make([][len(keys)]moment, len(w.nodes))
}

// The core's time starts at 1, since it takes 0 for none.
func (c *client) now(t moment) protocol.Now {
	return protocol.Now{Time: protocol.Time(1 + c.clock.elapsed(t)), Wall: c.day.wall(t), Jumps: c.jumps}
}

func (c *client) when(t protocol.Time) moment { return c.clock.when(time.Duration(t) - 1) }

// drive hands the core an event, as soon as its process runs, and does what it then wants.
func (w *world) drive(l *locker, event func(protocol.Now)) {
	c := l.client
	if l.dead {
		return
	}
	if c.pausedUntil > w.now {
		w.at(c.pausedUntil, func() { w.drive(l, event) })
		return
	}
	event(c.now(w.now))

	out := l.core.Output()
	for i := range out.Events {
		w.observe(&out.Events[i])
	}
	w.delivering = nil
	for _, call := range out.Finished {
		l.calls--
		then, _ := call.Tag.(*caller)
		w.after(0, then.finished)
	}
	for _, node := range out.Confirm {
		w.askForMaster(l, w.nodes[node])
	}
	if out.Ended {
		w.after(0, func() {
			w.checkEnded(l)
			w.bury(l)
		})
	}
	if out.Listen && !l.listening && c.index >= w.Setup.Deaf {
		w.listen(l)
	}
	for i := range w.nodes {
		if l.core.Sendable(i) && !l.sending {
			l.sending = true
			w.after(wakeUpTime, func() { w.drive(l, func(now protocol.Now) { w.sendAll(l, now) }) })
		}
	}
	if due, ok := l.core.NextTick(); ok && c.when(due) < l.tickAt {
		w.setTimer(l, c.when(due))
	}
}

func (w *world) setTimer(l *locker, at moment) {
	l.tickAt = at
	w.at(at, func() {
		if l.tickAt == at {
			l.tickAt = never
			w.drive(l, l.core.Tick)
		}
	})
}

func (w *world) sendAll(l *locker, now protocol.Now) {
	l.sending = false
	for i, n := range w.nodes {
		for l.core.Sendable(i) {
			if b := new(protocol.Batch); l.core.Take(now, i, b) {
				w.send(l, n, b)
			}
		}
	}
}

// listen leaves the core believing in its subscriptions through every fault, which is the
// worst case: wake-ups are then lost without a sign.
func (w *world) listen(l *locker) {
	l.listening = true
	for i := range w.nodes {
		l.core.Listening(l.client.now(w.now), i, true)
	}
}

// caller is the Tag of a call.
type caller struct {
	job      *job
	finished func()
}

// begin makes a call, and runs then with its outcome.
func (w *world) begin(l *locker, j *job, start func(protocol.Now, *protocol.Call), then func(*protocol.Call)) *protocol.Call {
	call := &protocol.Call{}
	call.Tag = &caller{j, func() { then(call) }}
	w.drive(l, func(now protocol.Now) {
		l.calls++
		start(now, call)
	})
	return call
}

func (w *world) strikeClient(c *client, step Step) {
	w.result.Faults++
	w.tell("client %d: %s", c.index, step.Do)
	if step.Do == Pause {
		w.trouble(&c.pausedUntil, w.now+step.For.duration())
		return
	}
	w.trouble(&c.pausedUntil, w.now)
	w.bury(c.locker)
	w.startLocker(c)
}

func (w *world) replaceLocker(c *client) {
	w.close(c.locker)
	w.startLocker(c)
}

func (w *world) close(l *locker) {
	if l.closed {
		return
	}
	l.closed = true
	w.begin(l, nil, func(now protocol.Now, call *protocol.Call) {
		w.tell("client %d closes its locker", l.client.index)
		l.core.Close(now, call)
		for _, j := range w.jobs {
			if j.locker == l && j.lease != nil && j.lease.State != protocol.HandedOver && !j.Attended {
				j.promised = min(j.promised, w.now)
			}
		}
	}, func(call *protocol.Call) {
		w.checkClosed(l, call)
	})
}

func (w *world) bury(l *locker) {
	l.dead = true
	for _, j := range w.jobs {
		if j.locker == l {
			w.stopHolding(j)
			j.active = false
		}
	}
}
