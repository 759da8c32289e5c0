package sale

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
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
	last   int // how many orders it takes to reach the held one
	fault  Fault
	inject func(ctx context.Context, worker int) (faults.Heal, error)
	ping   func(ctx context.Context, worker int) error
	tally  *tally
	late   sync.WaitGroup

	lateBuyer atomic.Pointer[func(worker int)] // nil if there is none, or no more
	reports   atomic.Int64
	held      atomic.Pointer[holdOutcome] // set once the hold is over

	mu      sync.Mutex
	checked map[string]bool // orders, up to the held one
}

type holdOutcome struct {
	injected  bool
	overtaken bool // the late buyer had an answer during a fault's hold
	err       error
}

// awaitLateBuyer returns once the late buyer has an answer. If the sale never
// reached its last item, the buyer is sent now.
func (d *director) awaitLateBuyer() {
	d.sendLateBuyer(0)
	d.late.Wait()
}

// sendLateBuyer returns a channel that is closed at the answer, or nil if there
// is nobody left to send.
func (d *director) sendLateBuyer(worker int) <-chan struct{} {
	d.mu.Lock() // or awaitLateBuyer could come between taking the buyer and counting it
	defer d.mu.Unlock()
	buy := d.lateBuyer.Swap(nil)
	if buy == nil {
		return nil
	}
	answered := make(chan struct{})
	d.late.Go(func() {
		defer close(answered)
		(*buy)(worker)
	})
	return answered
}

// ServeHTTP takes an order's report. The order goes on when this returns.
func (d *director) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	worker, err := strconv.Atoi(r.FormValue("worker"))
	if err != nil || worker < 0 || worker >= Workers {
		http.Error(w, "no such worker", http.StatusBadRequest)
		return
	}
	d.reports.Add(1)
	if d.isLast(r.FormValue("order")) {
		d.held.Store(d.hold(r.Context(), worker))
	}
}

// isLast counts orders and not reports, because an order may start over.
func (d *director) isLast(order string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.checked) == d.last {
		return false
	}
	d.checked[order] = true
	return len(d.checked) == d.last
}

func (d *director) hold(ctx context.Context, worker int) *holdOutcome {
	if d.fault == "" {
		start, reports := time.Now(), d.reports.Load()
		ranOut, err := d.wait(ctx, worker, beatsPlain)
		if ranOut && d.reports.Load() == reports {
			d.tally.stoodStill(start, time.Now())
		}
		return &holdOutcome{err: err}
	}
	heal, err := d.inject(ctx, worker)
	if err != nil {
		return &holdOutcome{err: err}
	}
	beats := beatsAfterFault
	if d.fault == ProcessPause {
		beats += int(d.fault.ttl() / beat)
	}
	ranOut, err := d.wait(ctx, worker, beats)
	return &holdOutcome{injected: true, overtaken: !ranOut, err: errors.Join(err, heal(ctx))}
}

// wait sends the late buyer past the held worker, and waits for the answer.
func (d *director) wait(ctx context.Context, held, beats int) (ranOut bool, err error) {
	answered := d.sendLateBuyer((held + 1) % Workers)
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
			if err := d.ping(ctx, (held+i)%Workers); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}
