package peers

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
)

// A database is one MariaDB with the table of locks.
type database struct{ *mariadb.Server }

func startMySQL(ctx context.Context) (lock.Deployment, error) {
	s, err := mariadb.StartDurable(ctx)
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
