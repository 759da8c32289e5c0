package sale

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale/sqlfence"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
)

const (
	goodsID = 1

	// mysqlConns is per worker; three of them stay well below MySQL's default
	// max_connections of 151.
	mysqlConns = 16
	// schemaTimeout bounds the statements that Ctrl-C must not cut short.
	schemaTimeout   = 20 * time.Second
	mysqlDuplicated = 1062 // ER_DUP_ENTRY
)

// store is the two tables of one run, and one process's connection to them.
type store struct {
	DSN    string // MySQL; empty for SQLite
	Dir    string // holds the SQLite file
	Goods  string
	Orders string

	db      *sql.DB
	created []string // the only tables that close may drop
}

// newStore draws table names at random, so that they meet neither the user's
// tables nor those of another run.
func newStore(dsn, dir string) *store {
	prefix := "redlock_sale_" + strings.ToLower(rand.Text()[:16])
	return &store{DSN: dsn, Dir: dir, Goods: prefix + "_goods", Orders: prefix + "_orders"}
}

func (s *store) open() (err error) {
	if s.DSN == "" {
		file := url.URL{Scheme: "file", Path: filepath.Join(s.Dir, "shop.db"),
			RawQuery: "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"}
		if s.db, err = sql.Open("sqlite", file.String()); err == nil {
			s.db.SetMaxOpenConns(1) // see outsideTransactions
		}
		return err
	}
	cfg, err := parseDSN(s.DSN)
	if err != nil {
		return err
	}
	s.DSN = cfg.FormatDSN() // what the workers get
	s.db, err = mariadb.Open(s.DSN, mysqlConns)
	return err
}

// create makes the tables and stocks the shelf.
func (s *store) create(ctx context.Context, stock int) error {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	if err := s.db.PingContext(ctx); err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	// A cancelled CREATE may still take effect, and nobody would drop its table.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), schemaTimeout)
	defer cancel()

	engine := ""
	if s.DSN != "" {
		engine = " ENGINE=InnoDB" // the server's default may lack row locks
	}
	for _, table := range []struct{ name, columns string }{
		// The stock is signed: an unsigned column turns an oversell into an error.
		{s.Goods, "id INT PRIMARY KEY, stock INT NOT NULL, version INT NOT NULL DEFAULT 0, fence BIGINT NOT NULL DEFAULT 0"},
		// Only unique-index fills in unit. NULLs never collide, so the index is
		// no help to the other guards.
		{s.Orders, "id BIGINT PRIMARY KEY, goods_id INT NOT NULL, unit INT NULL, UNIQUE (goods_id, unit)"},
	} {
		if _, err := s.db.ExecContext(ctx, "CREATE TABLE "+table.name+" ("+table.columns+")"+engine); err != nil {
			return fmt.Errorf("create table %s: %w", table.name, err)
		}
		s.created = append(s.created, table.name)
	}
	_, err := s.db.ExecContext(ctx, "INSERT INTO "+s.Goods+" (id, stock) VALUES (?, ?)", goodsID, stock)
	return err
}

// close drops the tables that this store created.
func (s *store) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), schemaTimeout)
	defer cancel()
	var errs []error
	for _, table := range s.created {
		if _, err := s.db.ExecContext(ctx, "DROP TABLE "+table); err != nil {
			errs = append(errs, fmt.Errorf("drop table %s: %w", table, err))
		}
	}
	return errors.Join(append(errs, s.db.Close())...)
}

// count returns the number of order rows and the stock that is left.
func (s *store) count(ctx context.Context) (orders, stock int, err error) {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	err = s.db.QueryRowContext(ctx, "SELECT (SELECT COUNT(*) FROM "+s.Orders+"), stock FROM "+s.Goods).Scan(&orders, &stock)
	return orders, stock, err
}

// read looks at the goods row, and then checks the order. locking ends the SELECT.
func (o *order) read(db sqlfence.DB, locking string) error {
	row := db.QueryRowContext(o.ctx, "SELECT stock, version FROM "+o.Store.Goods+" WHERE id = ? "+locking, goodsID)
	if err := row.Scan(&o.stock, &o.version); err != nil {
		return err
	}
	return o.check()
}

// update changes the goods row by what follows SET. It returns unmatched if that matched no row.
func (o *order) update(tx *sql.Tx, unmatched error, set string, args ...any) error {
	result, err := tx.ExecContext(o.ctx, "UPDATE "+o.Store.Goods+" SET "+set, args...)
	if err != nil {
		return err
	}
	matched, err := result.RowsAffected()
	if err == nil && matched == 0 {
		return unmatched
	}
	return err
}

// write commits change together with the order's row. It returns errRetry if the order
// claims a unit that another has claimed.
func (o *order) write(change func(*sql.Tx) error) error {
	tx, err := o.Store.db.BeginTx(o.ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // after the commit it does nothing
	if err := change(tx); err != nil {
		return err
	}
	_, err = tx.ExecContext(o.ctx, "INSERT INTO "+o.Store.Orders+" (id, goods_id, unit) VALUES (?, ?, ?)", o.id, goodsID, o.unit)
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok && e.Number == mysqlDuplicated {
		return errRetry
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE {
		return errRetry
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// outsideTransactions runs fn while no order of this process is inside SQLite,
// by taking the only connection. A process frozen in a transaction would lock
// the whole file, and SQLite would pass for the guard.
func (s *store) outsideTransactions(ctx context.Context, fn func() error) error {
	if s.DSN != "" {
		return fn()
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	return errors.Join(fn(), conn.Close())
}
