package sale

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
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

	mu        sync.Mutex
	lateBuyer func(worker int) // nil if there is none
	checked   map[string]bool  // orders, up to the held one
	reports   int
	injected  bool
	overtaken bool // the late buyer had an answer during a fault's hold
	err       error
}

func (d *director) setLateBuyer(buy func(worker int)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lateBuyer = buy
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
	d.mu.Lock()
	defer d.mu.Unlock()
	buy := d.lateBuyer
	if buy == nil {
		return nil
	}
	d.lateBuyer = nil
	answered := make(chan struct{})
	d.late.Go(func() {
		defer close(answered)
		buy(worker)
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
	if !d.isLast(r.FormValue("order")) {
		return
	}
	err = d.hold(r.Context(), worker)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

// isLast counts orders and not reports, because an order may start over.
func (d *director) isLast(order string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reports++
	if len(d.checked) == d.last {
		return false
	}
	d.checked[order] = true
	return len(d.checked) == d.last
}

func (d *director) hold(ctx context.Context, worker int) error {
	if d.fault == "" {
		start, reports := time.Now(), d.reportCount()
		ranOut, err := d.wait(ctx, worker, beatsPlain)
		if ranOut && d.reportCount() == reports {
			d.tally.stoodStill(start, time.Now())
		}
		return err
	}

	heal, err := d.inject(ctx, worker)
	if err != nil {
		return err
	}
	d.mu.Lock()
	d.injected = true
	d.mu.Unlock()
	beats := beatsAfterFault
	if d.fault == ProcessPause {
		beats += int(d.fault.ttl() / beat)
	}
	ranOut, err := d.wait(ctx, worker, beats)
	d.mu.Lock()
	d.overtaken = !ranOut
	d.mu.Unlock()
	return errors.Join(err, heal(ctx))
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

func (d *director) reportCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reports
}

// outcome says whether the fault struck, whether a rival then got past the held order,
// and what went wrong with the hold.
func (d *director) outcome() (injected, overtaken bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.injected, d.overtaken, d.err
}
