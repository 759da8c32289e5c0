package sale

import (
	"context"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
)

// MariaDB is a private server that starts when a sale first needs it, and serves the
// sales that follow, one at a time. The zero value is ready to use.
type MariaDB struct{ server *mariadb.Server }

// dsn is empty if MariaDB is not installed.
func (m *MariaDB) dsn(ctx context.Context) (_ string, err error) {
	if m.server == nil {
		m.server, err = mariadb.Start(ctx)
	}
	if servers.IsUnavailable(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return m.server.DSN(), nil
}

// Close ends the server, if it was started.
func (m *MariaDB) Close() error {
	if m.server == nil {
		return nil
	}
	return m.server.Close()
}
