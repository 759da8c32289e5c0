// Package servers starts real Redis servers, alone and as topologies. It only ever touches
// servers that it started, and they listen on loopback only.
//
// Start starts a Topology on a Backend. NewProcessBackend runs child processes, and package
// container runs containers. A back end only runs programs: replication, Sentinels and Clusters
// are made with Redis commands, and so are the same on both.
package servers

import (
	"context"
	"errors"
	"regexp"
)

// A Backend starts servers and owns them. Each of them reaches the others at their Addr. It is
// safe for concurrent use. The context of a call bounds that call, not the life of what it starts.
type Backend interface {
	// Name is "process" or "docker".
	Name() string
	// Start returns once the server is ready for commands.
	Start(ctx context.Context, cfg Config) (Host, error)
	// Close removes every server and temporary folder. It is safe twice.
	Close() error
}

// A Host is the process or the container of one server. It is safe for concurrent use,
// except that one restart must end before the next begins.
type Host interface {
	// Addr is 127.0.0.1:port. It is this server's alone until the back end
	// closes, also while the server is dead.
	Addr() string
	Do(ctx context.Context, action Action) error
}

// An Action is done to a Host. The methods of Server describe the first three.
type Action int

// The actions. The last two are restarts on the same address, and say what the server then
// remembers. It comes back as a master, or in a Cluster with its old ID, slots and master.
const (
	Kill         Action = iota // SIGKILL; it does nothing to a dead server
	Pause                      // connections open, and nothing answers
	Resume                     // it does nothing to a running server
	Empty                      // nothing; its snapshot is deleted
	FromSnapshot               // its last snapshot, or nothing if it has none
)

// The files in a server's folder.
const (
	SnapshotFile = "dump.rdb"
	SentinelFile = "sentinel.conf"
)

// ReadyLine matches what a server, or a Sentinel, logs once at each start.
var ReadyLine = regexp.MustCompile(`(?i)ready to accept connections|\+monitor master`)

// Config adjusts a server. The zero value is an empty master without persistence.
type Config struct {
	// Args are further redis-server arguments, such as "--maxmemory", "2mb".
	// They must leave the port and the logging alone.
	Args []string
	// Password protects the default user. Server.Client knows it.
	Password string
	// TLSCertFile and TLSKeyFile make a child process speak TLS only, without client
	// certificates. They are absolute paths.
	TLSCertFile, TLSKeyFile string
	// FakeClock runs a child process under libfaketime, if that is installed.
	FakeClock bool
	// Sentinel, if set, is the text of SentinelFile, and makes the server a Sentinel.
	Sentinel string
}

// Arguments returns the redis-server arguments that all back ends share.
func (c Config) Arguments(port string) []string {
	if c.Sentinel != "" {
		return []string{SentinelFile, "--sentinel", "--port", port}
	}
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

// An UnavailableError says that something cannot run on this machine or with this lock, and
// what would help. It is a reason to skip, not a failure.
type UnavailableError string

func (e UnavailableError) Error() string { return string(e) }

// IsUnavailable reports whether err is, or wraps, an UnavailableError.
func IsUnavailable(err error) bool { return errors.As(err, new(UnavailableError)) }

// NotInstalled is the UnavailableError of a program that a Debian package has.
func NotInstalled(what, debianPackage string) error {
	return UnavailableError(what + " is not available: install it with: sudo apt-get install " + debianPackage)
}
