package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/redlock"
)

// A job is a lock name and the way it is used.
type job struct {
	name              string
	workers           int // in each client
	shortest, longest time.Duration
}

// Short holds make many hand-overs. Longer ones are there to be caught by a
// fault, and the longest need renewal.
var jobs = []job{
	{"quick-1", 1, 0, 2 * time.Millisecond},
	{"long-1", 1, ttl, 3 * ttl},
	{"quick-2", 1, 0, 2 * time.Millisecond},
	{"long-2", 1, ttl / 2, 2 * ttl},
	{"quick-3", 1, 0, 2 * time.Millisecond},
	{"long-3", 1, ttl, 3 * ttl},
	{"quick-4", 2, 0, 2 * time.Millisecond},
	{"medium", 1, ttl / 10, ttl / 2},
}

// proofOfWork is how long the last update of a long job takes. A lock whose leases
// are shorter than that is of no use.
const proofOfWork = ttl / 10

var errUnwritten = errors.New("it got the lock, but its write did not go through")

// A worker takes one lock over and over, and replaces the register under it.
type worker struct {
	job
	client   int
	locks    lock.Client
	register register.Register
	history  *history
	run      *run
}

// loop returns nil after one whole update that began with all faults healed. If
// ctx ends before that, it returns what last stood in the way.
func (w *worker) loop(ctx context.Context) error {
	obstacle := errors.New("its attempt never returned")
	backOff := 80 * time.Millisecond
	for {
		last, hold := w.run.healed.Load(), between(w.shortest, w.longest)
		if last {
			hold = min(w.shortest, proofOfWork)
		}
		err := w.update(ctx, hold, last)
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
		if w.shortest == 0 {
			pause += w.run.pulse.relief()
		}
		if !sleep(ctx, pause) {
			return obstacle
		}
	}
}

func (w *worker) update(ctx context.Context, hold time.Duration, last bool) error {
	asked := time.Now()
	lease, err := w.locks.TryAcquire(ctx, w.name)
	if err != nil {
		return err
	}
	held := w.history.acquired(w.client, lease, asked)
	defer func() {
		w.history.releasing(held)
		ctx, cancel := context.WithTimeout(ctx, ttl)
		defer cancel()
		_ = lease.Release(ctx) // Under faults it often fails, and the keys expire.
	}()

	if last && !w.run.usedNodes.Load() && faults.HasKeys(ctx, w.run.fleet.Servers[:w.run.registerAt()]) {
		w.run.usedNodes.Store(true)
	}
	a := access{Client: w.client, Call: w.history.now()}
	if a.Read, err = w.register.Read(ctx, w.name, lease.Token()); err != nil {
		return err
	}
	a.ReadReturn = w.history.now()
	if work(ctx, held, hold) {
		a.Wrote = w.run.values.Add(1)
		a.Outcome = outcomeOf(w.register.Write(ctx, w.name, lease.Token(), a.Wrote))
	}
	a.Return = w.history.now()
	w.history.accessed(a)
	if a.Outcome != written {
		return errUnwritten
	}
	if !w.run.healed.Load() {
		w.run.workedInFaults.Store(true)
	}
	return nil
}

func outcomeOf(writeErr error) outcome {
	switch {
	case writeErr == nil:
		return written
	case errors.Is(writeErr, redlock.ErrFenced):
		return readOnly
	default:
		return unanswered
	}
}

// work spends d under the lease as a careful holder would: it stops, and
// reports false, as soon as the lock no longer vouches for it.
func work(ctx context.Context, held *holding, d time.Duration) bool {
	done := time.Now().Add(d)
	for ctx.Err() == nil && held.validAt(time.Now()) {
		if time.Until(done) <= 0 {
			return true
		}
		select {
		case <-ctx.Done():
		case <-held.Context().Done():
		case <-time.After(min(time.Until(done), time.Until(held.validUntil()))):
		}
	}
	return false
}

// between is not seeded: the scheduler reorders the clients in any case.
func between(least, most time.Duration) time.Duration {
	return least + rand.N(most-least)
}
