package sale

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// shop is everything that one sale runs on.
type shop struct {
	cfg      Config
	guard    guard
	store    *store
	fleet    *faults.Fleet   // without servers if the sale needs none
	replica  servers.Replica // of the first master, under MasterFailover
	workers  [Workers]workerProcess
	director *director
	tally    tally

	// Pings have their own connections, or they would queue behind the orders.
	buyers, pings *http.Client
	cleanups      []func() error
}

type workerProcess struct {
	*proc.Process
	addr, log string
}

// openShop returns a shop that is ready for buyers. last is the director's.
func openShop(ctx context.Context, cfg Config, last int) (_ *shop, err error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	s := &shop{cfg: cfg, fleet: new(faults.Fleet), buyers: newClient(), pings: newClient()}
	if s.guard, _ = findGuard(cfg.Guard); s.guard.mysql && cfg.DSN == "" && cfg.MariaDB != nil {
		if s.cfg.DSN, err = cfg.MariaDB.dsn(ctx); err != nil {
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

func (s *shop) onClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

// close works backwards, so the workers and their row locks are gone before the
// tables are dropped.
func (s *shop) close() error {
	var errs []error
	for _, cleanup := range slices.Backward(s.cleanups) {
		errs = append(errs, cleanup())
	}
	s.buyers.CloseIdleConnections()
	s.pings.CloseIdleConnections()
	return errors.Join(errs...)
}

func (s *shop) openDatabase(ctx context.Context) error {
	dir, err := proc.TempDir("sale")
	if err != nil {
		return err
	}
	s.onClose(func() error { return os.RemoveAll(dir) })
	if s.store, err = newDatabase(s.cfg.DSN, dir).open(); err != nil {
		return err
	}
	s.onClose(s.store.close)
	return s.store.create(ctx, s.cfg.Stock)
}

// startRedis gives even a guard without Redis a master to lose, so that every
// guard meets the same fault.
func (s *shop) startRedis(ctx context.Context) error {
	if s.guard.nodes == 0 && s.cfg.Fault != MasterFailover {
		return nil
	}
	backend, err := s.cfg.NewBackend(ctx)
	if err != nil {
		return err
	}
	s.onClose(backend.Close)
	if s.fleet, err = faults.Start(ctx, backend, max(1, s.guard.nodes), servers.Config{}); err != nil {
		return err
	}
	if err := s.fleet.Servers[0].Client().Set(ctx, stockKey, s.cfg.Stock, 0).Err(); err != nil {
		return fmt.Errorf("preload the stock: %w", err)
	}
	if s.cfg.Fault != MasterFailover {
		return nil
	}
	if s.replica, err = backend.StartReplica(ctx, s.fleet.Servers[0], servers.Config{}); err != nil {
		return err
	}
	_, err = s.fleet.Inject(ctx, faults.Fault{Kind: faults.ReplicaLag, Servers: []servers.Server{s.replica}})
	return err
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
		Nodes:    s.fleet.Addrs(),
	}
	if s.replica != nil {
		cfg.Replica = s.replica.Addr()
	}
	for cfg.Index = range Workers {
		if err := s.startWorker(cfg); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, servers.ReadyTimeout)
	defer cancel()
	for i, w := range s.workers {
		if err := w.Await(ctx, func(ctx context.Context) error { return s.ping(ctx, i) }); err != nil {
			return fmt.Errorf("worker %d: %w\n%s", i+1, err, proc.LogTail(w.log))
		}
	}
	return nil
}

func (s *shop) startWorker(cfg workerConfig) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	port, err := proc.ReservePort()
	if err != nil {
		return err
	}
	s.onClose(func() error { port.Release(); return nil })
	cfg.Addr = port.Addr()

	cmd := exec.Command(self, WorkerCommand)
	cmd.Dir = s.store.Dir
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	w := &s.workers[cfg.Index]
	w.addr, w.log = cfg.Addr, filepath.Join(s.store.Dir, fmt.Sprintf("worker-%d.log", cfg.Index))
	if w.Process, err = proc.StartLogged(cmd, w.log); err != nil {
		return err
	}
	s.onClose(func() error { w.Kill(); return nil })
	return json.NewEncoder(stdin).Encode(cfg)
}

func (s *shop) ping(ctx context.Context, worker int) error {
	return get(ctx, s.pings, "http://"+s.workers[worker].addr+pingPath)
}

// buy sends one buyer to a worker, and records and returns the reply.
func (s *shop) buy(ctx context.Context, worker int) error {
	start := time.Now()
	reply := get(ctx, s.buyers, "http://"+s.workers[worker].addr+buyPath+buyQuery)
	s.tally.add(start, time.Now(), reply)
	return reply
}

// inject strikes with the sale's fault while worker holds the last item.
func (s *shop) inject(ctx context.Context, worker int) (faults.Heal, error) {
	if s.cfg.Fault == ProcessPause {
		return s.fleet.Inject(ctx, faults.Fault{Kind: faults.ProcessPause, Process: s.workers[worker].Process})
	}
	if _, err := s.fleet.Inject(ctx, faults.Fault{Kind: faults.Kill, Servers: s.fleet.Servers[:1]}); err != nil {
		return nil, err
	}
	if err := s.replica.DropReplication(ctx); err != nil {
		return nil, err
	}
	return func(context.Context) error { return nil }, s.replica.Promote(ctx)
}

// result counts the sale so far. The caller fills in what was expected.
func (s *shop) result(ctx context.Context) (Result, error) {
	orders, stock, err := s.store.count(ctx)
	if err != nil {
		return Result{}, err
	}
	for i, w := range s.workers {
		select {
		case <-w.Done():
			return Result{}, fmt.Errorf("worker %d died: %w\n%s", i+1, w.Wait(), proc.LogTail(w.log))
		default:
		}
	}
	injected, overtaken, err := s.director.outcome()
	if err != nil {
		return Result{}, fmt.Errorf("hold the last order: %w", err)
	}
	r := s.tally.result(s.cfg.Stock, orders, stock)
	r.Guard, r.Database = s.cfg.Guard, "sqlite"
	if s.cfg.DSN != "" {
		r.Database = "mysql"
	}
	if injected {
		r.Fault, r.overtaken = s.cfg.Fault, overtaken
	}
	return r, nil
}
