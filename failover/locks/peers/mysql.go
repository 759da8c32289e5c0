package peers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A row outlives its lease, so that its token keeps counting. The token also names the
// holder. Every expiry is by the server's clock.
const (
	createLocks = `CREATE TABLE locks (
		name VARBINARY(255) PRIMARY KEY, token BIGINT NOT NULL, expires DATETIME(6) NOT NULL) ENGINE=InnoDB`

	// It changes no row if the lock is held. LAST_INSERT_ID puts the token into the reply.
	takeRow = `INSERT INTO locks VALUES (?, LAST_INSERT_ID(1), UTC_TIMESTAMP(6) + INTERVAL ? MICROSECOND)
		ON DUPLICATE KEY UPDATE
			token = IF(expires <= UTC_TIMESTAMP(6), LAST_INSERT_ID(token + 1), token),
			expires = IF(expires <= UTC_TIMESTAMP(6), VALUES(expires), expires)`

	renewRow = `UPDATE locks SET expires = UTC_TIMESTAMP(6) + INTERVAL ? MICROSECOND
		WHERE name = ? AND token = ? AND expires > UTC_TIMESTAMP(6)`

	freeRow = `UPDATE locks SET expires = '2000-01-01' WHERE name = ? AND token = ?`
)

const (
	// poolSize is enough for many commits to share one sync.
	poolSize = 64
	// pollPause is the time between a waiter's attempts, since nothing tells it that a row is free.
	pollPause = 5 * time.Millisecond
)

// A database is one MariaDB with the table of locks.
type database struct{ *mariadb.Server }

// startMySQL has every commit synced, as MariaDB does by default.
func startMySQL(ctx context.Context) (lock.Deployment, error) {
	s, err := mariadb.Start(ctx, "--innodb-flush-log-at-trx-commit=1", "--debug-no-sync=0")
	if err != nil {
		return nil, err
	}
	db, err := s.Open()
	if err == nil {
		defer db.Close()
		_, err = db.ExecContext(ctx, createLocks)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create the table of locks: %w", err), s.Close())
	}
	return database{s}, nil
}

// Addrs gives the whole DSN, since a holder in another process needs the password too.
func (d database) Addrs() []string { return []string{d.DSN()} }

func (database) KillLeader(context.Context) (int, error) {
	return 0, errors.New("mysql is one server, with no other to take over")
}

type sqlClient struct {
	*sql.DB
	cfg lock.Config
}

func connectMySQL(cfg lock.Config) (lock.Client, error) {
	db, err := mariadb.Open(cfg.Addrs[0], poolSize)
	return &sqlClient{db, cfg}, err
}

// change runs a statement, and returns unchanged if it changes no row.
func (c *sqlClient) change(ctx context.Context, unchanged error, statement string, args ...any) (sql.Result, error) {
	result, err := c.ExecContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	rows, err := result.RowsAffected()
	if err == nil && rows == 0 {
		err = unchanged
	}
	return result, err
}

func (c *sqlClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	for {
		lease, err := c.take(ctx, name)
		if !errors.Is(err, lock.ErrHeld) || c.cfg.MaxWait == 0 || !proc.Sleep(ctx, pollPause) {
			return lease, err
		}
	}
}

func (c *sqlClient) take(ctx context.Context, name string) (lock.Lease, error) {
	asked := time.Now()
	result, err := c.change(ctx, lock.ErrHeld, takeRow, name, c.cfg.TTL.Microseconds())
	if err != nil {
		return nil, err
	}
	token, err := result.LastInsertId()
	if err != nil {
		return nil, err
	}
	lease := locks.NewLease(token, validFrom(asked, c.cfg), func(ctx context.Context) error {
		_, err := c.change(ctx, locks.ErrLost, freeRow, name, token)
		return err
	})
	return lease.KeepAlive(c.cfg, func(ctx context.Context) (time.Time, error) {
		asked := time.Now()
		_, err := c.change(ctx, locks.ErrLost, renewRow, c.cfg.TTL.Microseconds(), name, token)
		return validFrom(asked, c.cfg), err
	}), nil
}
