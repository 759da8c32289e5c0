package sale

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is counted in beats, and a beat ends only when the other workers have
// answered a ping. So on a busy machine a hold lasts longer, and gives a rival
// as much of a chance as on an idle one.
const (
	beat            = 10 * time.Millisecond
	beatsPlain      = 30
	beatsAfterFault = 100
	// maxHold keeps a hold short of a long lease's first renewal, however slow the beats.
	maxHold = 6 * time.Second
)

// director takes the luck out of the race for the last item.
//
// Every order reports between its read and its write. The one that would
// empty the shelf is held there. The fault strikes, if there is one, and a late
// buyer arrives at another worker. The hold ends when that buyer has an answer,
// or when patience runs out because the guard keeps the buyer waiting.
//
// The director does not know the guard, so all are treated alike.
type director struct {
	last      int              // how many orders it takes to reach the held one
	lateBuyer func(worker int) // nil if there is none
	sent      sync.Once
	reports   atomic.Int64
	held      atomic.Pointer[holdOutcome] // set once the hold is over

	mu      sync.Mutex
	checked map[uint64]bool // orders, up to the held one
}

type holdOutcome struct {
	injected  bool
	overtaken bool // the late buyer had an answer during a fault's hold
	err       error
}

// sendLateBuyer returns once that buyer has an answer. Only the first call sends one.
func (d *director) sendLateBuyer(worker int) {
	if d.lateBuyer != nil {
		d.sent.Do(func() { d.lateBuyer(worker) })
	}
}

// takeReport is called by an order, which goes on when this returns.
func (s *shop) takeReport(w http.ResponseWriter, r *http.Request) {
	order, err := strconv.ParseUint(r.FormValue("order"), 10, 64)
	if err != nil {
		http.Error(w, "no such order", http.StatusBadRequest)
		return
	}
	s.reports.Add(1)
	if s.isLast(order) {
		s.held.Store(s.hold(r.Context(), int(order%Workers)))
	}
}

// isLast counts orders and not reports, because an order may start over.
func (d *director) isLast(order uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.checked) == d.last {
		return false
	}
	d.checked[order] = true
	return len(d.checked) == d.last
}

func (s *shop) hold(ctx context.Context, worker int) *holdOutcome {
	if s.Fault == "" {
		start, reports := time.Now(), s.reports.Load()
		ranOut, err := s.wait(ctx, worker, beatsPlain)
		if ranOut && s.reports.Load() == reports {
			s.tally.stoodStill(start, time.Now())
		}
		return &holdOutcome{err: err}
	}
	heal, err := s.inject(ctx, worker)
	if err != nil {
		return &holdOutcome{err: err}
	}
	beats := beatsAfterFault
	if s.Fault == ProcessPause {
		beats += int(s.Fault.ttl() / beat)
	}
	ranOut, err := s.wait(ctx, worker, beats)
	return &holdOutcome{injected: true, overtaken: !ranOut, err: errors.Join(err, heal(ctx))}
}

// wait sends the late buyer past the held worker, and waits for the answer.
func (s *shop) wait(ctx context.Context, held, beats int) (ranOut bool, err error) {
	answered := make(chan struct{})
	if s.lateBuyer != nil {
		go func() {
			s.sendLateBuyer((held + 1) % Workers)
			close(answered)
		}()
	}
	limit := time.After(maxHold)
	for range beats {
		select {
		case <-answered:
			return false, nil
		case <-limit:
			return true, nil
		case <-time.After(beat):
		}
		for i := 1; i < Workers; i++ {
			if err := s.ping(ctx, (held+i)%Workers); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}
