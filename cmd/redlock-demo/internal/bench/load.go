package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	namePrefix = "lease-"
	// stuckLimit bounds the wait for the next cycle, and for those in flight when a shift ends.
	stuckLimit = time.Minute
)

var namesUsed atomic.Int64

// newName returns a name that was never used before. They come in alphabetical order.
func newName() string { return namePrefix + strconv.FormatInt(1e9+namesUsed.Add(1), 10) }

// A crew is goroutines that acquire and release in a closed loop.
type crew struct {
	lockers    []lock.Client
	goroutines int // for each locker
	// With a name, all contend for it and keep it for hold. Otherwise each cycle takes a new one.
	name  string
	hold  time.Duration
	entry history.Event // says how its holders share the name
	least int           // cycles that it must finish

	elapsed time.Duration
	first   histogram    // the first acquire of each goroutine
	wait    histogram    // every acquire, so that the starved count too
	cycle   histogram    // those that finished in time
	held    atomic.Int64 // nanoseconds, summed over the holds that finished in time
}

func (c *crew) rate() float64 { return float64(c.cycle.count()) / c.elapsed.Seconds() }

// A shift is a time for which crews work. At most one name is contended for.
type shift struct {
	*turn
	measured *crew
	began    atomic.Pointer[time.Time]
	over     atomic.Bool
	judge    check.Judge // guarded by entrant.mu
}

// run has the crews work for d, and until the first of them has done its least.
func (t *turn) run(d time.Duration, crews ...*crew) {
	s := t.begin(crews...)
	proc.Sleep(t.ctx, d)
	s.end(func() {})
}

// begin starts the crews. The first is the one that is measured.
func (t *turn) begin(crews ...*crew) *shift {
	s := &shift{turn: t, measured: crews[0]}
	s.startClock()
	for _, c := range crews {
		for _, locker := range slices.Repeat(c.lockers, c.goroutines) {
			s.workers.Go(func() { s.work(t.ctx, c, locker) })
		}
	}
	return s
}

// startClock leaves what went before out of the rates and the waits.
func (s *shift) startClock() { s.began.Store(new(time.Now())) }

// end stops the clock once the measured crew has done its least. It calls stopped, and
// then awaits the cycles in flight.
func (s *shift) end(stopped func()) {
	stuck := time.AfterFunc(stuckLimit, func() { s.abort(fmt.Errorf("no cycle finished for %s", stuckLimit)) })
	defer stuck.Stop()
	for done := 0; done < s.measured.least && proc.Sleep(s.ctx, 5*time.Millisecond); {
		if now := s.measured.cycle.count(); now > done {
			done = now
			stuck.Reset(stuckLimit)
		}
	}
	s.over.Store(true)
	s.measured.elapsed = time.Since(*s.began.Load())
	stopped()
	s.workers.Wait()
	s.must(s.ctx.Err())
}

func (s *shift) work(ctx context.Context, c *crew, locker lock.Client) {
	for first := true; !s.over.Load() && ctx.Err() == nil; first = false {
		name, start := c.name, time.Now()
		if name == "" {
			name = newName()
		}
		lease, err := locker.TryAcquire(ctx, name)
		if first {
			c.first.add(time.Since(start))
		}
		if err != nil {
			s.fail(err)
			continue
		}
		c.wait.add(min(time.Since(start), time.Since(*s.began.Load())))
		if c.name != "" {
			s.occupy(c)
		}
		// A cycle whose release reports an error still counts: redsync with
		// FailFast reports one whenever a delete overtakes its own SET.
		if err := lease.Release(ctx); err != nil {
			s.fail(err)
		}
		if !s.over.Load() {
			c.cycle.add(time.Since(start))
		}
	}
}

// occupy is the critical section of the shared name. It is hundreds of times
// shorter than any contender's TTL, so too much company in it is the lock's fault.
func (s *shift) occupy(c *crew) {
	e, start := c.entry, time.Now()
	s.mu.Lock()
	s.result.Checks++
	e.Kind, e.Lane = history.Acquired, strconv.FormatInt(s.result.Checks, 10)
	s.result.Violations += int64(len(s.judge.Add(e)))
	s.mu.Unlock()
	time.Sleep(c.hold)
	e.Kind = history.Left
	s.mu.Lock()
	s.judge.Add(e)
	s.mu.Unlock()
	if !s.over.Load() {
		c.held.Add(int64(time.Since(start)))
	}
}
