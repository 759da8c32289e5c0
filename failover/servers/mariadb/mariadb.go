// Package mariadb starts a private MariaDB on loopback from the installed
// package, as root or not. It reads no configuration file and leaves the
// machine's own MariaDB alone.
package mariadb

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/go-sql-driver/mysql"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// account names both the user and its database.
const account = "quorumlock"

// Server is a running MariaDB with one empty database. Close kills it and removes its data.
type Server struct {
	*proc.Daemon
	password string
}

// Start returns a server that is ready for queries; ctx bounds only the start. If MariaDB is not
// installed, the error is a servers.UnavailableError. Unless args say otherwise, commits are not
// flushed to disk, like writes to the Redis servers of package servers.
func Start(ctx context.Context, args ...string) (*Server, error) {
	installer, err := find("mariadb-install-db")
	if err != nil {
		return nil, err
	}
	daemon, err := find("mariadbd")
	if err != nil {
		return nil, err
	}
	s := &Server{password: rand.Text()}
	if s.Daemon, err = proc.NewDaemon("mariadb", 1); err != nil {
		return nil, err
	}
	if err = s.install(ctx, installer); err == nil {
		err = s.serve(ctx, daemon, args)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start MariaDB: %w", err), s.Close())
	}
	return s, nil
}

// find also looks in /usr/sbin, which only root has on its PATH on Debian.
func find(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", servers.NotInstalled("MariaDB", "mariadb-server")
}

// command runs binary in the server's folder, with small buffers and files.
func (s *Server) command(binary string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, append([]string{
		"--no-defaults", "--datadir=" + s.Path("data"),
		"--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0",
		"--innodb-use-native-aio=0", "--debug-no-sync",
	}, args...)...)
	cmd.Dir = s.Dir
	// A starting MariaDB deletes the temporary tables that it finds, whoever made them.
	cmd.Env = append(cmd.Environ(), "TMPDIR="+s.Dir)
	return cmd
}

// install writes the system tables. It passes no --user, with which the script
// would change the owner of files of the machine's own installation.
func (s *Server) install(ctx context.Context, installer string) error {
	// Output to a buffer goes through a pipe, so Wait outlasts the script's own
	// children, and none of them writes to the folder while it is being removed.
	var output bytes.Buffer
	cmd := s.command(installer, "--skip-test-db", "--skip-name-resolve")
	cmd.Stdout, cmd.Stderr = &output, &output
	child, err := proc.Start(cmd)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, proc.ReadyTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, child.Kill)()
	if err := child.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", installer, cmp.Or(ctx.Err(), err), &output)
	}
	return nil
}

func (s *Server) serve(ctx context.Context, daemon string, extra []string) error {
	setup := fmt.Sprintf(`CREATE DATABASE %[1]s;
CREATE USER %[1]s@'127.0.0.1' IDENTIFIED BY '%[2]s';
GRANT ALL ON %[1]s.* TO %[1]s@'127.0.0.1';
`, account, s.password)
	if err := os.WriteFile(s.Path("setup.sql"), []byte(setup), 0o600); err != nil {
		return err
	}
	args := []string{
		"--bind-address=127.0.0.1", "--port=" + s.Ports[0].String(), "--skip-name-resolve", "--max-connections=1000",
		"--socket=socket", // relative to the data, since a socket's path must be short
		"--init-file=" + s.Path("setup.sql"),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root") // it refuses to run as root unless told to
	}
	if err := s.Start(s.command(daemon, append(args, extra...)...)); err != nil {
		return err
	}
	db, err := s.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	return s.Await(ctx, db.PingContext)
}

// DSN is go-sql-driver's address of the database. It holds a random password.
func (s *Server) DSN() string {
	return fmt.Sprintf("%[1]s:%[2]s@tcp(%[3]s)/%[1]s", account, s.password, s.Addr())
}

// Open returns a new pool, which the caller closes. In it, an UPDATE reports the rows
// that it matched rather than those that it changed.
func (s *Server) Open() (*sql.DB, error) { return Open(s.DSN()+"?clientFoundRows=true", 0) }

// Open returns a pool of at most so many connections to any MySQL, or of any number for 0. It
// logs nothing, and quotes arguments itself, which makes a statement one round trip.
func Open(dsn string, connections int) (*sql.DB, error) {
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	cfg.Logger, cfg.InterpolateParams = &mysql.NopLogger{}, true
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}
