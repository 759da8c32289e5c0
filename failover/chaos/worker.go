package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

// A job is a lock name and the way in which one worker of each client uses it.
type job struct {
	name              string
	shortest, longest time.Duration // of a hold
	permits           int           // if the job takes one of them, or all
	allPermits        bool
}

// Short holds make many hand-overs. Longer ones are there to be caught by a
// fault, and the longest need renewal.
var jobs = []job{
	{name: "quick-1", longest: 2 * time.Millisecond},
	{name: "long-1", shortest: ttl, longest: 3 * ttl},
	{name: "quick-2", longest: 2 * time.Millisecond},
	{name: "long-2", shortest: ttl / 2, longest: 2 * ttl},
	{name: "quick-3", longest: 2 * time.Millisecond},
	{name: "long-3", shortest: ttl, longest: 3 * ttl},
	{name: "quick-4", longest: 2 * time.Millisecond},
	{name: "quick-4", longest: 2 * time.Millisecond},
	{name: "medium", shortest: ttl / 10, longest: ttl / 2},
	{name: "pool", longest: ttl * 3 / 4, permits: 2},
	{name: "pool", longest: ttl / 5, permits: 2, allPermits: true},
}

const (
	// longKeys matches the keys of the jobs whose leases a fault is likeliest to catch.
	longKeys = "*long-*"
	// proofOfWork is how long the last update of a long job takes. A lock whose leases
	// are shorter than that is of no use.
	proofOfWork = ttl / 10
)

var errLeaseOver = errors.New("it got the lock, but the lease ended before the work did")

// A semaphore is a [lock.Client] that has permits. Only such a one gets the jobs that need them.
type semaphore interface {
	// TryPermits is TryAcquire for one of n permits, or for all of them.
	TryPermits(ctx context.Context, name string, n int, all bool) (lock.Lease, error)
}

// A worker takes one lock over and over, and replaces the register under it.
type worker struct {
	job
	lane     string
	locks    lock.Client
	register register.Register
	run      *run
}

// loop returns nil after one whole turn that began with all faults healed. If
// ctx ends before that, it returns what last stood in the way.
func (w *worker) loop(ctx context.Context) error {
	obstacle := errors.New("its attempt never returned")
	backOff := 80 * time.Millisecond
	for {
		last, hold := w.run.healed.Load(), between(w.shortest, w.longest)
		if last {
			hold = min(w.shortest, proofOfWork)
		}
		err := w.turn(ctx, hold, last)
		if err == nil && last {
			return nil
		}
		pause := between(0, 10*time.Millisecond)
		if err != nil && ctx.Err() == nil {
			obstacle, pause = err, between(backOff/4, backOff)
			if last {
				// On a starved machine, retries alone can keep every attempt timing out.
				backOff = min(2*backOff, 2*ttl)
			}
		}
		if w.allPermits {
			pause += between(0, 2*ttl) // or the holders of one permit would hardly ever meet
		} else if w.shortest == 0 {
			pause += w.run.pulse.relief()
		}
		if !proc.Sleep(ctx, pause) {
			return obstacle
		}
	}
}

func (w *worker) acquire(ctx context.Context) (lock.Lease, error) {
	if w.permits > 0 {
		return w.locks.(semaphore).TryPermits(ctx, w.name, w.permits, w.allPermits)
	}
	return w.locks.TryAcquire(ctx, w.name)
}

func (w *worker) turn(ctx context.Context, hold time.Duration, last bool) error {
	expiry := time.Now().Add(ttl)
	lease, err := w.acquire(ctx)
	if err != nil {
		return err
	}
	held := &holding{lease, w.job, w.lane, expiry}
	w.run.log.enter(held)
	defer func() {
		w.run.log.leave(held)
		ctx, cancel := context.WithTimeout(ctx, ttl)
		defer cancel()
		_ = lease.Release(ctx) // Under faults it often fails, and the keys expire.
	}()
	if w.permits > 0 {
		return work(ctx, held, hold)
	}
	if last && !w.run.usedNodes.Load() && w.run.fleet.HasKeys(ctx) {
		w.run.usedNodes.Store(true)
	}
	return w.update(ctx, held, hold)
}

// update writes a number that nobody else does, so that a read tells whose write it saw.
func (w *worker) update(ctx context.Context, held *holding, hold time.Duration) error {
	read, err := w.register.Read(ctx, w.name, held.Token())
	if err != nil {
		return err
	}
	w.run.log.access(w.name, w.lane, history.Read, read)
	if err := work(ctx, held, hold); err != nil {
		return err
	}
	value := w.run.values.Add(1)
	w.run.log.access(w.name, w.lane, history.Sent, value)
	err = w.register.Write(ctx, w.name, held.Token(), value)
	if err == nil {
		w.run.log.access(w.name, w.lane, history.Write, value)
	} else if errors.Is(err, redlock.ErrFenced) {
		w.run.log.access(w.name, w.lane, history.Fenced, value)
	}
	return err
}

// work spends d under the lease as a careful holder would: it stops as soon as the
// lock no longer vouches for it.
func work(ctx context.Context, held *holding, d time.Duration) error {
	done := time.Now().Add(d)
	for ctx.Err() == nil && held.validAt(time.Now()) {
		if time.Until(done) <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-held.Context().Done():
		case <-time.After(min(time.Until(done), time.Until(held.validUntil()))):
		}
	}
	return errLeaseOver
}

// between is not seeded: the scheduler reorders the clients in any case.
func between(least, most time.Duration) time.Duration {
	return least + rand.N(most-least)
}
