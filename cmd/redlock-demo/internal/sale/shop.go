package sale

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// shop is everything that one sale runs on.
type shop struct {
	Config
	director
	// The workers and their row locks are gone before the tables are dropped.
	proc.Cleanups

	guard    guard
	store    *store
	fleet    *servers.Fleet // without servers if the sale needs none
	endpoint *link.Link     // the first master's address under MasterFailover, which moves to its replica
	workers  [Workers]*proc.Daemon
	tally    tally
}

// openShop returns a shop that is ready for buyers. last is the director's.
func openShop(ctx context.Context, cfg Config, last int) (*shop, error) {
	s := &shop{Config: cfg, guard: findGuard(cfg.Guard), fleet: new(servers.Fleet), director: director{last: last, checked: map[uint64]bool{}}}
	if s.guard.mysql {
		s.DSN = cmp.Or(s.DSN, s.PrivateDSN)
	}
	if s.guard.rowLocks && s.DSN == "" {
		return nil, ErrNeedsMySQL
	}
	for _, step := range []func(context.Context) error{s.openDatabase, s.startRedis, s.startWorkers, s.stallReplica} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *shop) onClose(cleanup func() error) { _ = s.Add(cleanup) } // the shop is still opening

func (s *shop) openDatabase(ctx context.Context) error {
	disk, err := proc.NewDaemon("sale", 0)
	if err != nil {
		return err
	}
	s.onClose(disk.Close)
	s.store = newStore(s.DSN, disk.Dir)
	if err := s.store.open(); err != nil {
		return err
	}
	s.onClose(s.store.close)
	return s.store.create(ctx, s.Stock)
}

// startRedis gives even a guard without Redis a master to lose, so that every
// guard meets the same fault.
func (s *shop) startRedis(ctx context.Context) error {
	t := servers.Topology{Masters: s.guard.nodes}
	if s.Fault == MasterFailover {
		t = servers.Topology{Masters: max(1, t.Masters), Replicas: 1}
	}
	if t.Masters == 0 {
		return nil
	}
	backend, err := backends.Open(ctx, backends.Automatic)
	if err != nil {
		return err
	}
	if s.fleet, err = servers.Start(ctx, backend, t); err != nil {
		return err
	}
	s.onClose(s.fleet.Close)
	if s.guard.lock.Name != "" {
		return nil
	}
	return s.fleet.Masters[0].Client().Set(ctx, stockKey, s.Stock, 0).Err()
}

// stallReplica lets the replica have what was set up, and none of the sale's writes.
func (s *shop) stallReplica(ctx context.Context) error {
	if s.Fault != MasterFailover {
		return nil
	}
	if err := s.fleet.Replicas[0].Sync(ctx); err != nil {
		return err
	}
	_, err := faults.Inject(ctx, faults.Fault{Kind: faults.ReplicaLag, Servers: s.fleet.Replicas})
	return err
}

func (s *shop) startWorkers(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.onClose(startHTTP(listener, http.HandlerFunc(s.takeReport)).Close)

	w := &worker{Director: "http://" + listener.Addr().String(), Guard: s.Guard, Fault: s.Fault, Store: s.store, Nodes: servers.Addrs(s.fleet.Masters)}
	if s.Fault == MasterFailover {
		links, addrs, err := s.fleet.Route(w.Nodes[:1])
		if err != nil {
			return err
		}
		s.endpoint, w.Nodes[0] = links[0], addrs[0]
	}
	// They start in turn, because the first prepares the servers for the lock.
	for w.Index = range Workers {
		if err := s.startWorker(ctx, w); err != nil {
			return fmt.Errorf("worker %d: %w", w.Index+1, err)
		}
	}
	return nil
}

func (s *shop) startWorker(ctx context.Context, w *worker) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	host, err := proc.NewDaemon("worker", 1)
	if err != nil {
		return err
	}
	s.onClose(host.Close)
	s.workers[w.Index], w.Addr = host, host.Addr()
	cmd := exec.Command(self, WorkerCommand)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := host.Start(cmd); err != nil {
		return err
	}
	if err := json.NewEncoder(stdin).Encode(w); err != nil {
		return err
	}
	return host.Await(ctx, func(ctx context.Context) error { return s.ping(ctx, w.Index) })
}

func (s *shop) ping(ctx context.Context, worker int) error {
	return get(ctx, pingClient, "http://"+s.workers[worker].Addr()+pingPath)
}

// buy sends one buyer to a worker, and records and returns the reply.
func (s *shop) buy(ctx context.Context, worker int) error {
	start := time.Now()
	reply := get(ctx, orderClient, "http://"+s.workers[worker].Addr()+buyPath+buyQuery)
	s.tally.add(start, time.Now(), reply)
	return reply
}

// inject strikes with the sale's fault while worker holds the last item.
func (s *shop) inject(ctx context.Context, worker int) (faults.Heal, error) {
	if s.Fault == ProcessPause {
		return faults.Inject(ctx, faults.Fault{Kind: faults.ProcessPause, Process: s.workers[worker].Child()})
	}
	if _, err := faults.Inject(ctx, faults.Fault{Kind: faults.Kill, Servers: s.fleet.Masters[:1]}); err != nil {
		return nil, err
	}
	defer s.endpoint.Redirect(s.fleet.Replicas[0].Addr())
	return faults.Inject(ctx, faults.Fault{Kind: faults.Promote, Servers: s.fleet.Replicas})
}

// result counts the sale so far.
func (s *shop) result(ctx context.Context) (Result, error) {
	orders, stock, err := s.store.count(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("count the orders: %w", err)
	}
	for i, w := range s.workers {
		select {
		case <-w.Child().Done():
			return Result{}, fmt.Errorf("worker %d died: %w\n%s", i+1, w.Child().Wait(), w.LogTail())
		default:
		}
	}
	hold := cmp.Or(s.held.Load(), new(holdOutcome))
	if err := hold.err; err != nil {
		return Result{}, fmt.Errorf("hold the last order: %w", err)
	}
	r := s.tally.result(s.Stock, orders, stock)
	r.Expected = s.guard.expected(s.Fault, s.lateBuyer != nil, r.Outcome)
	r.Guard, r.Database = s.Guard, "sqlite"
	if s.DSN != "" {
		r.Database = "mysql"
	}
	if hold.injected {
		r.Fault, r.overtaken = s.Fault, hold.overtaken
	}
	return r, nil
}
