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
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

// shop is everything that one sale runs on.
type shop struct {
	cfg      Config
	guard    guard
	store    *store
	fleet    *servers.Fleet // without servers if the sale needs none
	endpoint *link.Link     // the first master's address under MasterFailover, which moves to its replica
	workers  [Workers]*proc.Daemon
	director *director
	tally    tally

	// Pings have their own connections, or they would queue behind the orders.
	buyers, pings *http.Client
	// The workers and their row locks are gone before the tables are dropped.
	cleanups proc.Cleanups
}

// openShop returns a shop that is ready for buyers. last is the director's.
func openShop(ctx context.Context, cfg Config, last int) (*shop, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	s := &shop{cfg: cfg, fleet: new(servers.Fleet), buyers: newClient(), pings: newClient()}
	if s.guard, _ = findGuard(cfg.Guard); s.guard.mysql && cfg.DSN == "" && cfg.MariaDB != nil {
		if server, err := cfg.MariaDB(); err == nil {
			s.cfg.DSN = server.DSN()
		} else if !servers.IsUnavailable(err) {
			return nil, err
		}
	}
	if s.guard.rowLocks && s.cfg.DSN == "" {
		return nil, ErrNeedsMySQL
	}
	s.director = &director{
		last: last, fault: cfg.Fault, inject: s.inject, ping: s.ping, tally: &s.tally, checked: map[string]bool{},
	}
	for _, step := range []func(context.Context) error{s.openDatabase, s.startRedis, s.startWorkers} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.close())
		}
	}
	return s, nil
}

func (s *shop) onClose(cleanup func() error) { _ = s.cleanups.Add(cleanup) } // the shop is still opening

func (s *shop) close() error {
	s.buyers.CloseIdleConnections()
	s.pings.CloseIdleConnections()
	return s.cleanups.Close()
}

func (s *shop) openDatabase(ctx context.Context) error {
	disk, err := proc.NewDaemon("sale", 0)
	if err != nil {
		return err
	}
	s.onClose(disk.Close)
	if s.store, err = newDatabase(s.cfg.DSN, disk.Dir).open(); err != nil {
		return err
	}
	s.onClose(s.store.close)
	return s.store.create(ctx, s.cfg.Stock)
}

// startRedis gives even a guard without Redis a master to lose, so that every
// guard meets the same fault.
func (s *shop) startRedis(ctx context.Context) error {
	t := servers.Topology{Masters: s.guard.nodes}
	if s.cfg.Fault == MasterFailover {
		t = servers.Topology{Masters: max(1, t.Masters), Replicas: 1}
	}
	if t.Masters == 0 {
		return nil
	}
	backend, err := backends.Open(ctx, backends.Automatic)
	if err != nil {
		return err
	}
	s.onClose(backend.Close)
	if s.fleet, err = servers.Start(ctx, backend, t); err != nil {
		return err
	}
	s.onClose(s.fleet.Close)
	if err := s.preload(ctx); err != nil || t.Replicas == 0 {
		return err
	}
	if err := s.fleet.Replicas[0].Sync(ctx); err != nil {
		return err
	}
	_, err = faults.Inject(ctx, faults.Fault{Kind: faults.ReplicaLag, Servers: []servers.Server{s.fleet.Replicas[0]}})
	return err
}

// preload puts on the new servers what the guard needs there.
func (s *shop) preload(ctx context.Context) error {
	if s.guard.nodes < fleetSize {
		return s.fleet.Masters[0].Client().Set(ctx, stockKey, s.cfg.Stock, 0).Err()
	}
	locker, err := redlock.Open(servers.Addrs(s.fleet.Masters))
	if err != nil {
		return err
	}
	return errors.Join(locks.InitRedlock(ctx, locker), locker.Close())
}

func (s *shop) startWorkers(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle(checkedPath, s.director)
	s.onClose(startHTTP(listener, mux).Close)

	cfg := workerConfig{
		Director: listener.Addr().String(),
		Guard:    s.cfg.Guard,
		Fault:    s.cfg.Fault,
		Database: s.store.database,
		Nodes:    servers.Addrs(s.fleet.Masters),
	}
	if s.cfg.Fault == MasterFailover {
		links, addrs, err := s.fleet.Route(cfg.Nodes[:1])
		if err != nil {
			return err
		}
		s.endpoint, cfg.Nodes[0] = links[0], addrs[0]
	}
	for cfg.Index = range Workers {
		if err := s.startWorker(cfg); err != nil {
			return err
		}
	}
	for i, w := range s.workers {
		if err := w.Await(ctx, func(ctx context.Context) error { return s.ping(ctx, i) }); err != nil {
			return fmt.Errorf("worker %d: %w", i+1, err)
		}
	}
	return nil
}

func (s *shop) startWorker(cfg workerConfig) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	host, err := proc.NewDaemon("worker", 1)
	if err != nil {
		return err
	}
	s.onClose(host.Close)
	s.workers[cfg.Index], cfg.Addr = host, host.Addr()
	cmd := exec.Command(self, WorkerCommand)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := host.Start(cmd); err != nil {
		return err
	}
	return json.NewEncoder(stdin).Encode(cfg)
}

func (s *shop) ping(ctx context.Context, worker int) error {
	return get(ctx, s.pings, "http://"+s.workers[worker].Addr()+pingPath)
}

// buy sends one buyer to a worker, and records and returns the reply.
func (s *shop) buy(ctx context.Context, worker int) error {
	start := time.Now()
	reply := get(ctx, s.buyers, "http://"+s.workers[worker].Addr()+buyPath+buyQuery)
	s.tally.add(start, time.Now(), reply)
	return reply
}

// inject strikes with the sale's fault while worker holds the last item.
func (s *shop) inject(ctx context.Context, worker int) (faults.Heal, error) {
	if s.cfg.Fault == ProcessPause {
		return faults.Inject(ctx, faults.Fault{Kind: faults.ProcessPause, Process: s.workers[worker].Child()})
	}
	if _, err := faults.Inject(ctx, faults.Fault{Kind: faults.Kill, Servers: s.fleet.Masters[:1]}); err != nil {
		return nil, err
	}
	defer s.endpoint.Redirect(s.fleet.Replicas[0].Addr())
	return faults.Inject(ctx, faults.Fault{Kind: faults.Promote, Servers: []servers.Server{s.fleet.Replicas[0]}})
}

// result counts the sale so far. The caller fills in what was expected.
func (s *shop) result(ctx context.Context) (Result, error) {
	orders, stock, err := s.store.count(ctx)
	if err != nil {
		return Result{}, err
	}
	for i, w := range s.workers {
		select {
		case <-w.Child().Done():
			return Result{}, fmt.Errorf("worker %d died: %w\n%s", i+1, w.Child().Wait(), w.LogTail())
		default:
		}
	}
	hold := cmp.Or(s.director.held.Load(), new(holdOutcome))
	if err := hold.err; err != nil {
		return Result{}, fmt.Errorf("hold the last order: %w", err)
	}
	r := s.tally.result(s.cfg.Stock, orders, stock)
	r.Guard, r.Database = s.cfg.Guard, "sqlite"
	if s.cfg.DSN != "" {
		r.Database = "mysql"
	}
	if hold.injected {
		r.Fault, r.overtaken = s.cfg.Fault, hold.overtaken
	}
	return r, nil
}
