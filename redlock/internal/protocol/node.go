package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

const (
	// MaxInFlight is the most batches to one node at a time. It stays below go-redis's smallest
	// default pool, of 10 connections.
	MaxInFlight = 8
	// Each further roundTripPerBatch of distance allows one more batch in flight. A near
	// node gets one, which makes for the largest batches.
	roundTripPerBatch = 600 * time.Microsecond
	// stallTime is how long a batch may be out before another starts beside it. It doubles
	// with each batch in flight, so that a long outage leaves room for one at its end.
	stallTime = 10 * time.Millisecond
	// failurePause keeps a node that fails fast from being called in a tight loop.
	failurePause = 20 * time.Millisecond
)

// node is what a locker knows of one node, and has yet to send it.
type node struct {
	index  int
	queues [queueCount][]*round
	// tidyAt is the length at which the queues are next cleared of pointless requests.
	tidyAt int
	// busy counts the requests in flight per token mark. A request waits for those on its key,
	// so a delete never overtakes its acquire on another connection, nor the next acquire it.
	busy [script.Marks]uint16
	// blocked is set while every queued request waits for a batch in flight.
	blocked  bool
	stopped  bool
	inFlight int
	// Batches are numbered from 1. One that is older than the latest to be answered is likely
	// lost: it holds up no other, and its failure says nothing of the node.
	latest, latestAnswered uint64

	// failure is set while the last batch failed.
	failure              *script.Failure
	lastSent, lastFailed Time
	// lastProgress is the last answer, or the start of a batch to an idle node.
	lastProgress Time
	// failingSince is the first failure since the last answer.
	failingSince Time
	upkeep       timer
	master       master
	// stamp is the node's last stored marker. seen is the same, if the node need not check itself again.
	stamp, seen *script.Stamp
	// replaceable is set for good once the node is seen to have had a replica or a master.
	replaceable bool
	roundTrip   windowedMin
	clock       nodeClock
	// pace only makes the driver ask again whether it may send.
	pace timer
}

func newNode(index int) *node {
	return &node{index: index, tidyAt: minTidy, pace: timer{fire: func() {}}}
}

// windowedMin is the least sample of the last one or two windows. The least round trip
// tells distance; the mean would also tell load, which more batches in flight make worse.
type windowedMin struct {
	current, previous time.Duration
	until             Time
}

const minWindow = 10 * time.Second

func (w *windowedMin) add(sample time.Duration, now Time) {
	switch {
	case w.until == 0:
		*w = windowedMin{sample, sample, now.Add(minWindow)}
	case now > w.until:
		*w = windowedMin{sample, w.current, now.Add(minWindow)}
	default:
		w.current = min(w.current, sample)
	}
}

func (w *windowedMin) min() time.Duration { return min(w.current, w.previous) }
