package bench

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
)

// A tally is what a load did.
type tally struct {
	elapsed        time.Duration
	acquire, cycle histogram // of the cycles that finished in time
	wait           histogram // of every acquire, so that the starved count too
	lonerWait      histogram
	failures       atomic.Int64
	firstFailure   atomic.Pointer[error]

	holders    check.Monitor[holder] // of the shared name
	checks     atomic.Int64
	violations atomic.Int64
	lonerMet   atomic.Int64 // the violations that wronged a holder who shares with nobody
	held       atomic.Int64 // nanoseconds, summed over the holds that finished in time

	began   atomic.Pointer[time.Time]
	started atomic.Int64
	over    atomic.Bool
}

// A holder is inside the critical section, and puts up with so many sharers.
type holder struct {
	id      int64
	sharers int
}

// occupy is the critical section of the shared name. It is hundreds of times
// shorter than any contender's TTL, so too much company in it is the lock's fault.
func (t *tally) occupy(d time.Duration, sharers int) {
	self, start := holder{t.checks.Add(1), sharers}, time.Now()
	others := t.holders.Enter(self)
	inside := append(others, self)
	if slices.ContainsFunc(inside, func(h holder) bool { return len(others) > h.sharers }) {
		t.violations.Add(1)
		if slices.ContainsFunc(inside, func(h holder) bool { return h.sharers == 0 }) {
			t.lonerMet.Add(1)
		}
	}
	time.Sleep(d)
	t.holders.Leave(self)
	if !t.over.Load() {
		t.held.Add(int64(time.Since(start)))
	}
}

func (t *tally) fail(err error) {
	t.failures.Add(1)
	t.firstFailure.CompareAndSwap(nil, &err)
}

// sample starts a round's sample with what every load reports.
func (t *tally) sample() sample {
	s := sample{
		values:     map[Metric]float64{Rate: float64(t.cycle.count()) / t.elapsed.Seconds()},
		checks:     t.checks.Load(),
		violations: t.violations.Load(),
		failures:   t.failures.Load(),
	}
	if failure := t.firstFailure.Load(); failure != nil {
		s.firstFailure = (*failure).Error()
	}
	return s
}
