// Package nodeclock bounds a node's clock from the readings in its replies.
//
// A duration starts when its request arrives, which may be long after it was sent. So what
// has to end on time also gets a deadline, on the clock of each node. Nodes' clocks may be
// far apart, and each marker shows one: it was read between the call's start and its end.
package nodeclock

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/timeline"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Clock is one node's. Its times are in microseconds.
type Clock struct {
	// DriftFactor is by how much it may run faster or slower than the locker's.
	DriftFactor float64

	known bool
	stamp *script.Stamp
	// latest was read before heard. earliest was read after asked; it is the reading that
	// bounds the clock most closely from above.
	latest, earliest int64
	heard, asked     timeline.Time
}

// Known reports that the clock has been read since it was last forgotten.
func (k *Clock) Known() bool { return k.known }

// Forget follows a failure, after which another server may answer.
func (k *Clock) Forget() { k.known = false }

// Stamp is that of the last reading, or nil.
func (k *Clock) Stamp() *script.Stamp { return k.stamp }

// AtLeast is the least that the clock can show at t.
func (k *Clock) AtLeast(t timeline.Time) int64 {
	since := t.Sub(k.heard)
	return k.latest + (since - time.Duration(float64(since.Abs())*k.DriftFactor)).Microseconds()
}

// AtMost is the most that it can show now.
func (k *Clock) AtMost(now timeline.Time) int64 {
	return k.earliest + int64(float64(now.Sub(k.asked).Microseconds())*(1+k.DriftFactor)) + 1
}

// Read takes the marker of a call that was sent at asked, and is answered now.
func (k *Clock) Read(m *script.Marker, asked, now timeline.Time) {
	fresh := Clock{DriftFactor: k.DriftFactor, known: true, stamp: m.Stamp, latest: m.Clock, earliest: m.Clock, heard: now, asked: asked}
	// The old bound stays if it is closer, and the clock has not jumped past it.
	sameClock := k.known && k.stamp.ID == m.ID && m.Clock <= k.AtMost(now)
	if sameClock && k.AtMost(now) < fresh.AtMost(now) {
		fresh.earliest, fresh.asked = k.earliest, k.asked
	}
	*k = fresh
}
