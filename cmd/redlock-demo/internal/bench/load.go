package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	namePrefix = "lease-"
	// stuckLimit bounds the wait for the next cycle, and for those in flight when a load ends.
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

// A load is the time for which crews work.
type load struct {
	duration time.Duration
	// ready runs once the goroutines have started. The clock starts when it returns.
	ready func() error
	// during takes the place of waiting for the duration.
	during func()
	// ended runs when the load ends, before the cycles in flight are awaited.
	ended func() error
}

// shift is what the goroutines of one load share. At most one name is contended for.
type shift struct {
	*turn
	began atomic.Pointer[time.Time]
	over  atomic.Bool
	judge check.Judge // guarded by entrant.mu
}

// run ends the load after its duration, once the first crew has done its least.
func (t *turn) run(l load, crews ...*crew) error {
	ctx, abort := context.WithCancelCause(t.ctx)
	defer abort(nil)
	hook := func(call func() error) {
		if call == nil {
			return
		}
		if err := call(); err != nil {
			abort(err)
		}
	}
	s := &shift{turn: t}
	s.began.Store(new(time.Now()))
	var workers sync.WaitGroup
	for _, c := range crews {
		for _, locker := range slices.Repeat(c.lockers, c.goroutines) {
			workers.Go(func() { s.work(ctx, c, locker) })
		}
	}
	if l.ready != nil {
		hook(l.ready)
		s.began.Store(new(time.Now()))
	}
	if l.during != nil {
		l.during()
	} else {
		proc.Sleep(ctx, l.duration)
	}
	stuck := time.AfterFunc(stuckLimit, func() { abort(fmt.Errorf("no cycle finished for %s", stuckLimit)) })
	defer stuck.Stop()
	for done := 0; done < crews[0].least && proc.Sleep(ctx, 5*time.Millisecond); {
		if now := crews[0].cycle.count(); now > done {
			done = now
			stuck.Reset(stuckLimit)
		}
	}
	s.over.Store(true)
	crews[0].elapsed = time.Since(*s.began.Load())
	hook(l.ended)
	workers.Wait()
	if err := context.Cause(ctx); err != nil {
		return fmt.Errorf("%w (first error: %s)", err, cmp.Or(t.result.FirstError, "none"))
	}
	return nil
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
