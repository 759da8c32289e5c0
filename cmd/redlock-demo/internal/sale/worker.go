package sale

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

// WorkerCommand is the argument on which the executable must call RunWorker.
const WorkerCommand = "sale-worker"

const (
	// orderTimeout bounds an order's waits and retries. Then it is turned away.
	orderTimeout = 2 * time.Minute
	// maxBackoff bounds the random wait before an order or a lock is tried again.
	maxBackoff = 50 * time.Millisecond
)

// workerConfig travels on stdin, because a command line would show the DSN to
// every user of the machine.
type workerConfig struct {
	Index    int
	Addr     string
	Director string
	Guard    string
	Fault    Fault
	Database database
	Nodes    []string
}

// worker is one host of the shop.
type worker struct {
	workerConfig
	guard    guard
	store    *store
	nodes    []redis.UniversalClient
	locker   *redlock.Locker
	textbook lock.Client // on the first node
	client   *http.Client
	orders   atomic.Int64
}

// RunWorker reads its configuration from stdin and serves orders until stdin
// ends, as it does when the parent dies. The process must exit afterwards.
func RunWorker(stdin io.Reader) error {
	w := &worker{client: newClient()}
	if err := json.NewDecoder(stdin).Decode(&w.workerConfig); err != nil {
		return fmt.Errorf("read the worker's configuration: %w", err)
	}
	if err := w.connect(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", w.Addr)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+pingPath, func(http.ResponseWriter, *http.Request) {})
	handleOrders(mux, w.buy)
	defer startHTTP(listener, mux).Close()
	_, err = io.Copy(io.Discard, stdin)
	return err
}

func (w *worker) connect() (err error) {
	var ok bool
	if w.guard, ok = findGuard(w.Guard); !ok {
		return fmt.Errorf("unknown guard %q", w.Guard)
	}
	if w.store, err = w.Database.open(); err != nil {
		return err
	}
	for _, addr := range w.Nodes {
		// After a pause, a timeout would make go-redis resend what has already run.
		w.nodes = append(w.nodes, redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: orderTimeout, PoolSize: ordersPerWorker}))
	}
	switch w.guard.nodes {
	case fleetSize:
		w.locker, err = redlock.New(w.nodes)
	case 1:
		w.textbook, err = locks.Single().Open(lock.Config{Addrs: w.Nodes, TTL: w.Fault.ttl()})
	}
	return err
}

// buy tries one order until it is placed, sold out or out of time.
func (w *worker) buy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	order := w.orders.Add(1)*Workers + int64(w.Index)
	for {
		err := w.guard.order(w, ctx, order)
		if !errors.Is(err, errRetry) || !proc.Sleep(ctx, rand.N(maxBackoff)) {
			return err
		}
	}
}

// check is what every order does between its read and its write: it thinks,
// reports to the director, and looks at its lease if it has one.
func (w *worker) check(ctx context.Context, order int64, stock int, lease *redlock.Lease) error {
	if stock <= 0 {
		return errSoldOut
	}
	if !proc.Sleep(ctx, ThinkTime) {
		return ctx.Err()
	}
	report := func() error {
		return get(ctx, w.client, fmt.Sprintf("http://%s%s?worker=%d&order=%d", w.Director, checkedPath, w.Index, order))
	}
	if w.Fault == ProcessPause {
		// The pause falls after the last look, where no lock can help.
		if err := stillHeld(lease); err != nil {
			return err
		}
		return w.store.outsideTransactions(ctx, report)
	}
	// Any other hold is only slow work, and must not turn into a pause: a lease
	// that was on three nodes is lost at its next renewal if one of them fails over.
	if err := report(); err != nil {
		return err
	}
	return stillHeld(lease)
}

func stillHeld(lease *redlock.Lease) error {
	if lease != nil && lease.Context().Err() != nil {
		return fmt.Errorf("%w: %w", errRetry, context.Cause(lease.Context()))
	}
	return nil
}

// underSingle makes one attempt at the textbook lock.
func (w *worker) underSingle(ctx context.Context, fn func() error) error {
	lease, err := w.textbook.TryAcquire(ctx, lockName)
	if err != nil {
		return fmt.Errorf("%w: %w", errRetry, err)
	}
	defer func() { _ = lease.Release(ctx) }() // at worst it expires
	return fn()
}

// underRedlock does not use Locker.Do, which reports a lost lease even if fn
// has committed. The buyer must be told what the database did.
func (w *worker) underRedlock(ctx context.Context, fn func(*redlock.Lease) error) error {
	lease, err := w.locker.Acquire(ctx, lockName, redlock.WithTTL(w.Fault.ttl()))
	if err != nil {
		return err
	}
	defer func() { _ = lease.Release(ctx) }() // at worst it expires
	return fn(lease)
}
