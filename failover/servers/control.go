package servers

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// ReadyTimeout bounds every wait for a server.
const ReadyTimeout = proc.ReadyTimeout

// ReadyLine matches what a server, or a Sentinel, logs once at each start.
var ReadyLine = regexp.MustCompile(`(?i)ready to accept connections|\+monitor master`)

// SnapshotFile is the name of a server's snapshot in its folder.
const SnapshotFile = "dump.rdb"

// Arguments returns the redis-server arguments that all back ends share.
func (c Config) Arguments(port string) []string {
	args := []string{
		"--save", "", "--appendonly", "no", "--dbfilename", SnapshotFile,
		// With these a replica is ready in milliseconds rather than five seconds.
		"--repl-diskless-sync", "no", "--hz", "100",
	}
	if c.TLSCertFile == "" {
		args = append(args, "--port", port)
	} else {
		args = append(args, "--port", "0", "--tls-port", port, "--tls-auth-clients", "no",
			"--tls-cert-file", c.TLSCertFile, "--tls-key-file", c.TLSKeyFile)
	}
	if c.Password != "" {
		args = append(args, "--requirepass", c.Password, "--masterauth", c.Password)
	}
	return append(args, c.Args...)
}

// Control is the part of a Server that works through Redis commands, and so is
// the same on every back end.
type Control struct{ client *redis.Client }

// NewControl returns the Control of the server that runs at addr with cfg.
func NewControl(addr string, cfg Config) Control {
	opts := &redis.Options{Addr: addr, Password: cfg.Password, ContextTimeoutEnabled: true}
	if cfg.TLSCertFile != "" {
		// The peer is our own child, and its certificate may be bad on purpose.
		opts.TLSConfig = &tls.Config{InsecureSkipVerify: true}
	}
	return Control{redis.NewClient(opts)}
}

// Addr implements Server.
func (c Control) Addr() string { return c.client.Options().Addr }

// Client implements Server.
func (c Control) Client() *redis.Client { return c.client }

// Snapshot implements Server.
func (c Control) Snapshot(ctx context.Context) error { return c.do(ctx, "SAVE") }

// Promote implements Server.
func (c Control) Promote(ctx context.Context) error { return c.do(ctx, "REPLICAOF", "NO", "ONE") }

// Follow makes the server a replica of master, which it reaches at addr, and
// waits until writes arrive.
func (c Control) Follow(ctx context.Context, master Server, addr string) error {
	host, port, _ := net.SplitHostPort(addr)
	if err := c.do(ctx, "REPLICAOF", host, port); err != nil {
		return err
	}
	return c.SyncWith(ctx, master)
}

// SyncWith waits until every earlier write to master has arrived. "Link up" is reported up to
// a second too early, so it then waits for a message that can only come through the stream.
func (c Control) SyncWith(ctx context.Context, master Server) error {
	caughtUp := func(ctx context.Context) error { return caughtUp(ctx, c.client, master, 0) }
	if err := proc.Poll(ctx, caughtUp); err != nil {
		return err
	}
	if err := master.Client().Publish(ctx, "sync", "").Err(); err != nil {
		return fmt.Errorf("write to master %s: %w", master.Addr(), err)
	}
	return proc.Poll(ctx, caughtUp)
}

// caughtUp fails unless replica has got all that master has sent, and no fewer than least bytes.
func caughtUp(ctx context.Context, replica *redis.Client, master Server, least int) error {
	// A busy master has moved on by the time that its replica is asked, so the order matters.
	sent, sentErr := strconv.Atoi(master.Client().InfoMap(ctx, "replication").Item("Replication", "master_repl_offset"))
	info := replica.InfoMap(ctx, "replication")
	got, _ := strconv.Atoi(info.Item("Replication", "slave_repl_offset"))
	if sentErr != nil || info.Item("Replication", "master_link_status") != "up" || got < max(sent, least) {
		return fmt.Errorf("replica %s is behind its master %s", replica.Options().Addr, master.Addr())
	}
	return nil
}

func (c Control) do(ctx context.Context, args ...any) error {
	if err := c.client.Do(ctx, args...).Err(); err != nil {
		return fmt.Errorf("%v on %s: %w", args[:min(2, len(args))], c.Addr(), err)
	}
	return nil
}

// Lockout interrupts replication where no link fits between the two servers. The replica
// is disconnected, and tries to come back as a user that does not exist.
type Lockout struct{ Replica *redis.Client }

// HoldReplication implements Replica.
func (l Lockout) HoldReplication(ctx context.Context) error {
	if err := l.logInAs(ctx, "locked-out", "locked-out"); err != nil {
		return err
	}
	return l.Replica.ClientKillByFilter(ctx, "TYPE", "master").Err()
}

// DropReplication implements Replica. Only the master has the held writes.
func (l Lockout) DropReplication(ctx context.Context) error { return l.HoldReplication(ctx) }

// ResumeReplication implements Replica.
func (l Lockout) ResumeReplication(ctx context.Context) error {
	return l.logInAs(ctx, "", l.Replica.Options().Password)
}

func (l Lockout) logInAs(ctx context.Context, user, password string) error {
	if err := l.Replica.ConfigSet(ctx, "masteruser", user).Err(); err != nil {
		return err
	}
	return l.Replica.ConfigSet(ctx, "masterauth", password).Err()
}
