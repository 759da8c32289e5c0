package outbox

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/timeline"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

const (
	// MaxInFlight is the most batches to one node at a time. It stays below go-redis's smallest
	// default pool, of 10 connections.
	MaxInFlight = 8
	// Each further roundTripPerBatch of distance allows one more batch in flight. A near
	// node gets one, which makes for the largest batches.
	roundTripPerBatch = 600 * time.Microsecond
	// StallTime is how long a batch may be out before another starts beside it. It doubles
	// with each batch in flight, so that a long outage leaves room for one at its end.
	StallTime = 10 * time.Millisecond
	// FailurePause keeps a node that fails fast from being called in a tight loop.
	FailurePause = 20 * time.Millisecond
)

// Pace follows the batches of one node, and says when the next may leave.
type Pace struct {
	inFlight int
	// Batches are numbered from 1. One that is older than the latest to be answered is likely
	// lost: it holds up no other, and its failure says nothing of the node.
	latest, latestAnswered uint64

	failure                            *script.Failure
	lastSent, lastFailed, failingSince timeline.Time
	lastProgress                       timeline.Time
	roundTrip                          windowedMin
}

// Flight is a batch on its way.
type Flight struct {
	Sent   timeline.Time
	number uint64
}

// InFlight counts the batches that are out.
func (p *Pace) InFlight() int { return p.inFlight }

// Failure is that of the last batch, or nil if it was answered.
func (p *Pace) Failure() *script.Failure { return p.failure }

// LastFailed is when any batch last failed.
func (p *Pace) LastFailed() timeline.Time { return p.lastFailed }

// FailingSince is the first failure since the last answer.
func (p *Pace) FailingSince() timeline.Time { return p.failingSince }

// LastProgress is the last answer, or the start of a batch to an idle node.
func (p *Pace) LastProgress() timeline.Time { return p.lastProgress }

// RoundTrip is the least of late, which tells distance. The mean would also tell load.
func (p *Pace) RoundTrip() time.Duration { return p.roundTrip.min() }

// NextAt is when another batch may leave, unless one comes back before.
func (p *Pace) NextAt() timeline.Time {
	switch {
	case p.inFlight == MaxInFlight:
		return timeline.Never
	case p.latestAnswered < p.latest && p.inFlight > p.extraBatches():
		return p.lastSent.Add(p.stall())
	case p.failure != nil:
		return p.lastFailed.Add(FailurePause)
	}
	return 0
}

// extraBatches is how many may be in flight beside the first, because the node is far.
func (p *Pace) extraBatches() int { return int(p.RoundTrip() / roundTripPerBatch) }

// stall is how long the last batch holds the next one back.
func (p *Pace) stall() time.Duration {
	doubled := StallTime << (p.inFlight - 1)
	if p.extraBatches() == 0 {
		return doubled
	}
	// These may have left together, and then their number says nothing of how long the node has been silent.
	return min(doubled, StallTime+max(0, p.lastSent.Sub(p.lastProgress)))
}

// Send notes a batch that leaves now.
func (p *Pace) Send(now timeline.Time) Flight {
	if p.inFlight == 0 {
		p.lastProgress = now
	}
	p.inFlight++
	p.latest++
	p.lastSent = now
	return Flight{now, p.latest}
}

// Land notes what came of a batch. failure is nil if it was answered.
func (p *Pace) Land(now timeline.Time, f Flight, failure *script.Failure) {
	p.inFlight--
	newest := f.number > p.latestAnswered
	switch {
	case failure != nil && newest:
		p.Fail(now, failure)
	case failure != nil:
		p.lastFailed = now
	default:
		if newest {
			p.failure, p.latestAnswered = nil, f.number
		}
		p.lastProgress = now
		p.roundTrip.add(now.Sub(f.Sent), now)
	}
}

// Fail marks the node as failing, which holds the next batch back for a moment.
func (p *Pace) Fail(now timeline.Time, failure *script.Failure) {
	if p.failure == nil {
		p.failingSince = now
	}
	p.failure, p.lastFailed = failure, now
}

// windowedMin is the least sample of the last one or two windows.
type windowedMin struct {
	current, previous time.Duration
	until             timeline.Time
}

const minWindow = 10 * time.Second

func (w *windowedMin) add(sample time.Duration, now timeline.Time) {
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
