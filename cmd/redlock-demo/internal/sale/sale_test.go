package sale

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == WorkerCommand {
		if err := RunWorker(os.Stdin); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func config(guard string, fault Fault, dsn string) Config {
	return Config{Guard: guard, Buyers: 100, Stock: 10, Fault: fault, DSN: dsn}
}

func startMariaDB(t *testing.T) (dsn string, db *sql.DB) {
	s, err := mariadb.Start(t.Context())
	testfleet.Require(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	db, err = s.Open()
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	return s.DSN(), db
}

// documented returns the outcome that docs/sale.md promises.
func documented(t *testing.T, guard string, fault Fault) Outcome {
	page, err := os.ReadFile("../../../../docs/sale.md")
	require.NoError(t, err)
	column := map[Fault]int{"": 3, MasterFailover: 4, ProcessPause: 5}[fault]
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "| `"+guard+"` |") {
			return Outcome(strings.TrimSpace(strings.Split(line, "|")[column]))
		}
	}
	require.Fail(t, "docs/sale.md has no row for "+guard)
	return ""
}

// sellAll runs the sales a few at a time, since they mostly wait.
func sellAll(t *testing.T, configs []Config) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 4)
	for _, cfg := range configs {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			name := fmt.Sprintf("%s,%s,%d for %d", cfg.Guard, cfg.Fault, cfg.Buyers, cfg.Stock)
			t.Run(name, func(t *testing.T) { sell(t, cfg) })
		})
	}
	running.Wait()
}

func sell(t *testing.T, cfg Config) {
	r, err := Run(t.Context(), cfg)
	testfleet.Require(t, err)
	want := Exact
	if cfg.Buyers > cfg.Stock {
		want = documented(t, cfg.Guard, cfg.Fault)
	}
	if want == Oversold {
		assert.Greater(t, r.Orders, cfg.Stock)
	} else {
		assert.Equal(t, min(cfg.Stock, cfg.Buyers), r.Orders)
	}
	assert.Equal(t, want, r.Outcome)
	assert.Equal(t, want, r.Expected)
	assert.Equal(t, cfg.Stock-r.Orders, r.Stock)
	assert.Equal(t, cfg.Buyers, r.Buyers, "every buyer has a reply")
	assert.Equal(t, cfg.Fault, r.Fault, "the fault struck")
	assert.Empty(t, r.FirstError)
	assert.Zero(t, r.TurnedAway)
	assert.Positive(t, r.OrdersPerSecond)
	assert.Positive(t, r.WorstWaitMS)
}

// matrix returns the sales that wanted selects, with a small crowd. With
// SALE_FULL=1 it returns every guard that lets buyers wait under every fault, with 100 buyers.
func matrix(dsn string, wanted func(guard, Fault) bool) (configs []Config) {
	full := os.Getenv("SALE_FULL") != ""
	for _, g := range guards {
		for _, fault := range always {
			cfg := config(g.name, fault, dsn)
			if !full {
				cfg.Buyers = 24
			}
			if !g.turnsAway && (dsn != "" || !g.rowLocks) && (full || wanted(g, fault)) {
				configs = append(configs, cfg)
			}
		}
	}
	return configs
}

// The command's tests cover SQLite without a fault. A failover cannot touch a
// guard without Redis, so one of those stands for all.
func TestFaultsOnSQLite(t *testing.T) {
	t.Parallel()
	sellAll(t, matrix("", func(g guard, fault Fault) bool {
		return fault == ProcessPause || fault == MasterFailover && (g.nodes > 0 || g.name == "optimistic")
	}))
}

// The fence has work to do only if a rival buys the last item during the pause.
func TestTheFenceRefusesAnOrderThatWasOvertaken(t *testing.T) {
	t.Parallel()
	cfg := config("redlock-fenced", ProcessPause, "")
	cfg.Buyers, cfg.Stock = 2, 1
	r, err := Run(t.Context(), cfg)
	testfleet.Require(t, err)
	require.True(t, r.overtaken)
	assert.Equal(t, 1, r.Orders)
	assert.Equal(t, Exact, r.Outcome)
}

// To sell out, all but one of a crowd that comes at once would have to find the lock free.
func TestTryOnceTurnsBuyersAwayWhileStockRemains(t *testing.T) {
	cfg := config("try-once", "", "")
	cfg.Buyers, cfg.Stock = 100, 99
	r, err := Run(t.Context(), cfg)
	testfleet.Require(t, err)
	assert.Equal(t, Undersold, r.Outcome)
	assert.Equal(t, Undersold, r.Expected)
	assert.Positive(t, r.Orders)
	assert.Equal(t, cfg.Buyers-r.Orders, r.TurnedAway)
	assert.Zero(t, r.Errors, r.FirstError)
}

func TestTryOnceSellsTheLastItemOnceUnderEachFault(t *testing.T) {
	t.Parallel()
	for _, fault := range always {
		cfg := config("try-once", fault, "")
		cfg.Buyers, cfg.Stock = 2, 1
		r, err := Run(t.Context(), cfg)
		testfleet.Require(t, err)
		assert.Equal(t, fault, r.Fault, "the fault struck")
		assert.Equal(t, 1, r.Orders, fault)
		assert.Equal(t, Exact, r.Outcome, fault)
	}
}

func TestABusyShopAnswers429(t *testing.T) {
	mux, reply := handleOrders(func(context.Context) error { return errBusy }), httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, buyPath+buyQuery, nil))
	assert.Equal(t, http.StatusTooManyRequests, reply.Code)
}

// One buyer too many leaves no room for luck. A stock of 9 keeps three hosts in step.
func TestOutcomesDoNotNeedACrowd(t *testing.T) {
	t.Parallel()
	sized := func(guard string, fault Fault, buyers, stock int) Config {
		cfg := config(guard, fault, "")
		cfg.Buyers, cfg.Stock = buyers, stock
		return cfg
	}
	sellAll(t, []Config{
		sized("none", "", 2, 1),
		sized("flock", "", 10, 9),
		sized("single", MasterFailover, 2, 1),
		sized("redlock", ProcessPause, 2, 1),
		sized("none", "", 3, 10),
	})
}

func TestOnMariaDB(t *testing.T) {
	dsn, db := startMariaDB(t)
	for _, statement := range []string{"CREATE TABLE goods AS SELECT 7 AS stock", "CREATE TABLE orders (id INT)"} {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	tables := func() (names string) {
		require.NoError(t, db.QueryRowContext(t.Context(), "SELECT GROUP_CONCAT(table_name ORDER BY table_name) "+
			"FROM information_schema.tables WHERE table_schema = DATABASE()").Scan(&names))
		return names
	}

	sellAll(t, matrix(dsn, func(g guard, fault Fault) bool {
		switch fault {
		case MasterFailover:
			return g.name == "single+for-update"
		case ProcessPause:
			return g.mysql || g.name == "redlock-fenced"
		}
		return g.mysql || g.nodes == 0
	}))

	t.Run("cancelled while a frozen worker holds the row lock", func(t *testing.T) {
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp)
		cancelDuringPause(t, config("single+for-update", ProcessPause, dsn))
		left, err := filepath.Glob(filepath.Join(temp, "*"))
		require.NoError(t, err)
		assert.Empty(t, left)
	})

	t.Run("a wrong password is not shown", func(t *testing.T) {
		_, err := Run(t.Context(), config("none", "", strings.Replace(dsn, ":", ":hunter2", 1)))
		require.ErrorContains(t, err, "Access denied")
		assert.NotContains(t, err.Error(), "hunter2")
	})

	assert.Equal(t, "goods,orders", tables(), "only the user's tables are left")
	var stock int
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT stock FROM goods").Scan(&stock))
	assert.Equal(t, 7, stock)
}

func cancelDuringPause(t *testing.T, cfg Config) {
	s, err := openShop(t.Context(), cfg, 1)
	testfleet.Require(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	closed := make(chan error, 1)
	s.lateBuyer = func(int) { // called once the worker is frozen
		cancel()
		closed <- s.Close()
	}
	require.Error(t, s.buy(ctx, 0))
	require.NoError(t, <-closed)
	for _, w := range s.workers {
		assert.ErrorContains(t, w.Child().Wait(), "killed")
	}
}

// The stand-in for the director ends the lease while it holds the order.
func TestOnlyAPauseHidesALostLease(t *testing.T) {
	locker, err := redlock.New(testfleet.Start(t, 1).Clients())
	require.NoError(t, err)
	defer locker.Close()
	require.NoError(t, locks.InitRedlock(t.Context(), locker))
	for fault, want := range map[Fault]error{"": errRetry, MasterFailover: errRetry, ProcessPause: nil} {
		lease, err := locker.Acquire(t.Context(), lockName)
		require.NoError(t, err)
		director := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			_ = lease.Release(t.Context())
		}))
		w := &worker{Fault: fault, Director: director.URL, Store: newStore("", t.TempDir())}
		require.NoError(t, w.Store.open())
		assert.ErrorIs(t, (&order{worker: w, ctx: t.Context(), lease: lease, stock: 1}).check(), want, fault)
		director.Close()
		require.NoError(t, w.Store.close())
	}
}

func TestRowLocksNeedMySQL(t *testing.T) {
	for _, guard := range []string{"for-update", "single+for-update"} {
		_, err := Run(t.Context(), config(guard, "", ""))
		assert.ErrorIs(t, err, ErrNeedsMySQL)
	}
}

func TestADeadWorkerIsAnErrorAndNotAResult(t *testing.T) {
	s, err := openShop(t.Context(), config("none", "", ""), 10)
	require.NoError(t, err)
	defer s.Close()
	s.workers[1].Kill()
	_, err = s.result(t.Context())
	assert.ErrorContains(t, err, "worker 2 died")
}
