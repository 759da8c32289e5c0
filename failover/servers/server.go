// Package servers starts real Redis servers, alone and as topologies. It only ever touches
// servers that it started, and they listen on loopback only.
//
// Start starts a Topology on a Backend. NewProcessBackend runs child processes, and package
// container runs containers.
package servers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Backend starts servers and owns them. It is safe for concurrent use. The
// context of a call bounds that call, not the life of what it starts.
type Backend interface {
	// Name is "process" or "docker".
	Name() string
	// Start returns an empty master without persistence, ready for commands.
	Start(ctx context.Context, cfg Config) (Server, error)
	// StartReplica returns a replica of master, a server of this back end,
	// once writes are reaching it.
	StartReplica(ctx context.Context, master Server, cfg Config) (Replica, error)
	// StartSentinels starts n Sentinels that watch the master of replica, and
	// returns once they know the replica and each other.
	StartSentinels(ctx context.Context, replica Replica, n int) (*Sentinels, error)
	// Group returns a back end for up to n servers that reach each other at their Addr,
	// which Sentinels and a Cluster need. The two back ends share their Close.
	Group(ctx context.Context, n int) (Backend, error)
	// Close removes every server and temporary folder. It is safe twice.
	Close() error
}

// Server is one real Redis server. It is safe for concurrent use.
type Server interface {
	// Addr is 127.0.0.1:port. It is this server's alone until the back end
	// closes, also while the server is dead.
	Addr() string
	// Client is for setting up and looking on. The back end closes it.
	Client() *redis.Client
	// Kill sends SIGKILL and waits for the end. It does nothing to a dead server.
	Kill(ctx context.Context) error
	// Pause freezes the server: connections open, and nothing answers.
	Pause(ctx context.Context) error
	// Resume undoes Pause. It does nothing to a running server.
	Resume(ctx context.Context) error
	// Snapshot saves the data for Restart with FromSnapshot.
	Snapshot(ctx context.Context) error
	// Restart kills the server if it lives and starts it, as a master, on the
	// same address.
	Restart(ctx context.Context, data Data) error
	// Promote makes a replica a master.
	Promote(ctx context.Context) error
	// JumpClock steps the wall clock by d. It needs Config.FakeClock.
	JumpClock(ctx context.Context, d time.Duration) error
	// SetClockRate makes the wall clock run at rate times real time from now on,
	// without a step. It needs Config.FakeClock.
	SetClockRate(ctx context.Context, rate float64) error
}

// Replica is a server whose replication stream can be interrupted.
type Replica interface {
	Server
	// Sync returns once every earlier write to the master has arrived. It
	// leaves no key behind.
	Sync(ctx context.Context) error
	// HoldReplication keeps the master's later writes from arriving. Neither
	// end is told, unless it is done by a Lockout.
	HoldReplication(ctx context.Context) error
	// DropReplication discards the held writes. The replica stays cut off.
	DropReplication(ctx context.Context) error
	// ResumeReplication lets the replica catch up with a master that lives.
	ResumeReplication(ctx context.Context) error
}

// Data says what a restarted server remembers.
type Data int

// What a restarted server remembers.
const (
	Empty        Data = iota // nothing; its snapshot is deleted
	FromSnapshot             // its last snapshot, or nothing if it has none
)

// Config adjusts a server. The zero value suits most uses.
type Config struct {
	// Args are further redis-server arguments, such as "--maxmemory", "2mb".
	// They must leave the port and the logging alone.
	Args []string
	// Password protects the default user. Server.Client knows it.
	Password string
	// TLSCertFile and TLSKeyFile make Addr speak TLS only, without client
	// certificates. They are absolute paths.
	TLSCertFile, TLSKeyFile string
	// FakeClock runs the server under libfaketime. Where that is impossible,
	// Start returns an *UnavailableError.
	FakeClock bool
}

// UnavailableError says that something cannot run on this machine. It is a
// reason to skip or to emulate, not a failure.
type UnavailableError struct {
	What   string // such as "redis-server"
	Remedy string // such as "install it with: sudo apt-get install redis-server"
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("%s is not available: %s", e.What, e.Remedy)
}

// IsUnavailable reports whether err is, or wraps, an *UnavailableError.
func IsUnavailable(err error) bool { return errors.As(err, new(*UnavailableError)) }

// NotInstalled is the *UnavailableError of a program that a Debian package has.
func NotInstalled(what, debianPackage string) error {
	return &UnavailableError{What: what, Remedy: "install it with: sudo apt-get install " + debianPackage}
}

// NeedsProcesses is the *UnavailableError of what containers cannot do.
func NeedsProcesses(what string) error {
	return &UnavailableError{What: what + " in containers", Remedy: "install redis-server and use the process back end"}
}

// ErrClosed reports a start or restart after the back end's Close.
var ErrClosed = proc.ErrClosed

// Addrs returns the servers' addresses.
func Addrs[S Server](servers []S) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr()
	}
	return addrs
}

// SilenceClientLog stops go-redis from logging, in the whole process; it would
// report every dial to a dead server. Call it before any client is made.
func SilenceClientLog() { logging.Disable() }
