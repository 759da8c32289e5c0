package sale

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale/sqlfence"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// WorkerCommand is the argument on which the executable must call RunWorker.
const WorkerCommand = "sale-worker"

const (
	// orderTimeout bounds an order's waits and retries. Then it is turned away.
	orderTimeout = 2 * time.Minute
	// maxBackoff bounds the random wait before an order or a lock is tried again.
	maxBackoff = 50 * time.Millisecond
)

// worker is one host of the shop. Its exported fields travel on stdin, because a
// command line would show the DSN to every user of the machine.
type worker struct {
	Index    int
	Addr     string
	Director string // the URL that orders report to
	Guard    string
	Fault    Fault
	Store    *store
	Nodes    []string

	guard  guard
	locker lock.Client   // nil if the guard takes no lock
	master *redis.Client // for a guard that keeps the stock there
	orders atomic.Int64
}

// RunWorker reads its configuration from stdin and serves orders until stdin
// ends, as it does when the parent dies. The process must exit afterwards.
func RunWorker(stdin io.Reader) error {
	w := new(worker)
	if err := json.NewDecoder(stdin).Decode(w); err != nil {
		return fmt.Errorf("read the worker's configuration: %w", err)
	}
	if err := w.connect(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", w.Addr)
	if err != nil {
		return err
	}
	defer startHTTP(listener, handleOrders(w.buy)).Close()
	_, err = io.Copy(io.Discard, stdin)
	return err
}

func (w *worker) connect() (err error) {
	w.guard = findGuard(w.Guard)
	if w.guard.lock.Name != "" {
		cfg := lock.Config{Addrs: w.Nodes, Owner: w.Addr, TTL: w.Fault.ttl(), NewServers: w.Index == 0, Context: context.Background()}
		if !w.guard.turnsAway {
			cfg.MaxWait = orderTimeout
		}
		w.locker, err = w.guard.lock.Open(cfg)
	} else if w.guard.nodes > 0 {
		// After a pause, a timeout would make go-redis resend what has already run.
		w.master = redis.NewClient(&redis.Options{Addr: w.Nodes[0], ReadTimeout: orderTimeout, PoolSize: ordersPerWorker})
	}
	return errors.Join(err, w.Store.open())
}

// buy tries one order until it is placed, sold out or out of time.
func (w *worker) buy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	id := w.orders.Add(1)*Workers + int64(w.Index) // from which the director knows the worker
	for {
		err := (&order{worker: w, ctx: ctx, id: id}).try()
		again := errors.Is(err, errRetry) || errors.Is(err, sqlfence.ErrFenced)
		if !again || !proc.Sleep(ctx, rand.N(maxBackoff)) {
			return err
		}
	}
}

// try makes the order under the guard's lock. It does not report a lease that is lost
// after the commit, as Locker.Do would: the buyer must be told what the database did.
func (o *order) try() (err error) {
	if o.locker != nil {
		o.lease, err = o.locker.TryAcquire(o.ctx, lockName)
		if errors.Is(err, lock.ErrHeld) && o.guard.turnsAway {
			return errBusy
		} else if err != nil {
			return fmt.Errorf("%w: %w", errRetry, err)
		}
		defer func() { _ = o.lease.Release(o.ctx) }() // at worst it expires
	}
	return o.guard.order(o)
}

// check is what every order does between its read and its write: it thinks,
// reports to the director, and looks at its lease if it has one.
func (o *order) check() error {
	if o.stock <= 0 {
		return errSoldOut
	}
	time.Sleep(thinkTime)
	report := func() error { return get(o.ctx, orderClient, fmt.Sprint(o.Director, "?order=", o.id)) }
	if o.Fault == ProcessPause {
		// The pause falls after the last look, where no lock can help.
		if err := o.stillHeld(); err != nil {
			return err
		}
		return o.Store.outsideTransactions(o.ctx, report)
	}
	// Any other hold is only slow work, and must not turn into a pause: a lease
	// that was on three nodes is lost at its next renewal if one of them fails over.
	if err := report(); err != nil {
		return err
	}
	return o.stillHeld()
}

func (o *order) stillHeld() error {
	if o.lease != nil && o.lease.Context().Err() != nil {
		return fmt.Errorf("%w: %w", errRetry, context.Cause(o.lease.Context()))
	}
	return nil
}
