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
	Replica  string // takes over from Nodes[0]; empty if there is none
}

// worker is one host of the shop.
type worker struct {
	workerConfig
	guard  guard
	store  *store
	nodes  []redis.UniversalClient
	locker *redlock.Locker
	// masters has the textbook lock on the master, and then on its replica.
	masters []lock.Client
	client  *http.Client
	orders  atomic.Int64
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
	for i, addr := range w.Nodes {
		// After a pause, a timeout would make go-redis resend what has already run.
		opts := &redis.Options{Addr: addr, ReadTimeout: orderTimeout, PoolSize: ordersPerWorker}
		if i == 0 && w.Replica != "" {
			opts.Dialer = w.dialMasterOrReplica
		}
		w.nodes = append(w.nodes, redis.NewClient(opts))
	}
	if w.guard.nodes == fleetSize {
		w.locker, err = redlock.New(w.nodes)
		return err
	}
	for _, addr := range append(w.Nodes, w.Replica) {
		if addr == "" {
			continue
		}
		master, err := locks.Single().Open(lock.Config{Addrs: []string{addr}, TTL: w.Fault.ttl()})
		if err != nil {
			return err
		}
		w.masters = append(w.masters, master)
	}
	return nil
}

// dialMasterOrReplica stands in for Sentinel. Until its promotion, the replica
// refuses writes.
func (w *worker) dialMasterOrReplica(ctx context.Context, network, master string) (net.Conn, error) {
	var dialer net.Dialer
	if conn, err := dialer.DialContext(ctx, network, master); err == nil {
		return conn, nil
	}
	return dialer.DialContext(ctx, network, w.Replica)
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

// underSingle makes one attempt at the textbook lock, on the replica if the
// master is gone.
func (w *worker) underSingle(ctx context.Context, fn func() error) (err error) {
	for _, master := range w.masters {
		var lease lock.Lease
		if lease, err = master.TryAcquire(ctx, lockName); err == nil {
			err = fn()
			_ = lease.Release(ctx) // at worst it expires
			return err
		}
		if errors.Is(err, lock.ErrHeld) {
			break
		}
	}
	return fmt.Errorf("%w: %w", errRetry, err)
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
