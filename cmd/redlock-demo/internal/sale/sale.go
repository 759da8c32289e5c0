// Package sale runs a flash sale: three worker processes take orders over HTTP
// against one database, under one guard and at most one fault. What happened is
// counted afterwards from the database and the replies.
//
// orders.go holds the guards, and director.go the timing that makes a race come
// out the same way on every run.
package sale

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// Workers is the number of worker processes. Each stands for one host.
	Workers = 3
	// thinkTime is what every order spends between its read and its write.
	thinkTime = 5 * time.Millisecond
	// MaxCount bounds both the buyers and the stock.
	MaxCount = 10_000
)

// Fault strikes the order for the last item, between its read and its
// write. The zero value is no fault.
type Fault string

// The faults.
const (
	// MasterFailover kills a Redis master and promotes a replica that got none
	// of the sale's writes. In a fleet, that master is one of five.
	MasterFailover Fault = "master-failover"
	// ProcessPause freezes the order's worker for longer than the lock's TTL.
	ProcessPause Fault = "process-pause"
)

// Faults returns the names of the faults.
func Faults() []string { return []string{string(MasterFailover), string(ProcessPause)} }

// ttl is short only where a pause has to outlast it. Elsewhere it is long, so
// that a busy machine does not add a pause of its own.
func (f Fault) ttl() time.Duration {
	if f == ProcessPause {
		return time.Second
	}
	return 30 * time.Second
}

// Config describes one sale.
type Config struct {
	Guard  string // one of Guards
	Buyers int    // ignored by Serve
	Stock  int
	Fault  Fault
	DSN    string // MySQL or MariaDB; empty for embedded SQLite
	// PrivateDSN, if set, takes the place of SQLite for the guards that are SQL's own.
	PrivateDSN string
}

// Validate reports a value that is out of range. Its errors are
// worded for the command line, and never show the DSN.
func (c Config) Validate() error {
	if c.Buyers < 1 || c.Buyers > MaxCount {
		return fmt.Errorf("--buyers must be from 1 to %d, not %d", MaxCount, c.Buyers)
	}
	if c.Stock < 1 || c.Stock > MaxCount {
		return fmt.Errorf("--stock must be from 1 to %d, not %d", MaxCount, c.Stock)
	}
	if c.DSN != "" {
		_, err := parseDSN(c.DSN)
		return err
	}
	return nil
}

// ErrNeedsMySQL is the reason why a guard that locks rows cannot run on SQLite.
var ErrNeedsMySQL = errors.New("SQLite has no row locks; install mariadb-server, or give MySQL with --db")

// Run opens a shop, sends the buyers and counts. It leaves no process, folder
// or table behind, also when ctx ends. A guard that cannot run here gives
// ErrNeedsMySQL or a servers.UnavailableError.
//
// Workers are this executable, run with WorkerCommand as its only argument.
func Run(ctx context.Context, cfg Config) (_ Result, err error) {
	s, err := openShop(ctx, cfg, min(cfg.Stock, cfg.Buyers))
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	// If there are more buyers than items, one of them comes late; see director.
	crowd := cfg.Buyers
	if cfg.Buyers > cfg.Stock {
		crowd--
		s.lateBuyer = func(worker int) { _ = s.buy(ctx, worker) }
	}
	var buyers sync.WaitGroup
	for i := range crowd {
		buyers.Go(func() { _ = s.buy(ctx, i%Workers) }) // the tally has the reply
	}
	buyers.Wait()
	s.sendLateBuyer(0) // in case the sale never reached its last item
	return s.result(ctx)
}
