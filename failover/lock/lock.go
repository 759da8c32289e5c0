// Package lock says what a lock must offer to be put through the scenarios of
// package failover: a Contender that opens Clients, which hand out Leases.
package lock

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
)

var (
	// ErrHeld is what TryAcquire wraps when somebody else has the lock. It is how
	// the checker tells a stuck lock from an unavailable one.
	ErrHeld = errors.New("the lock is held")
	// ErrUnused is why a lock that leaves no key gets no verdict. It may exclude the clients
	// of one process, but no fault of the servers can test it.
	ErrUnused = errors.New("the lock left no key on the servers that it was given")
	// ErrNotInstalled is what Deploy wraps, along with what to install, to have
	// the run skipped.
	ErrNotInstalled error = servers.UnavailableError("not installed")
)

// Contender is one way to lock. Only Name and Open are required.
type Contender struct {
	Name    string
	Title   string // what text and HTML call it, if not Name
	Summary string // one line
	// Quorum asks for five independent Redis masters instead of one.
	Quorum bool
	// Cluster says that Open understands Config.Cluster. A scenario on a Redis Cluster
	// is skipped for a lock that does not.
	Cluster bool
	// NeedsReplica keeps a replica attached to the first master in every scenario,
	// and after a promotion, for a lock that waits for one.
	NeedsReplica bool
	// Open returns a new client with connections of its own. On Redis, the lock must
	// live in a key whose name contains the lock's name, so that the harness can see
	// where it has arrived.
	Open func(Config) (Client, error)
	// Expect declares outcomes by scenario name. Nothing else is expected of the lock.
	Expect map[string]Outcome

	// Deploy starts the servers of a lock that does not run on Redis. Such a lock
	// can face master-failover, holder-crash and process-pause. The context bounds
	// the start only.
	Deploy func(context.Context) (Deployment, error)
	// NeverRenews lets a timeline show where a lease ended, for a lock that keeps no track.
	NeverRenews bool
	// MinTTL raises a scenario's TTL, for servers that refuse short leases or take
	// long to elect a leader.
	MinTTL time.Duration
	// Driver says that each Client is a process of package driver. It holds one lock at a
	// time, so a chaos run opens one for each worker. It may have only EX, so TTLs are whole seconds.
	Driver bool
}

// Outcome is what a run is expected to show. An empty field expects nothing.
type Outcome struct {
	Verdict history.Verdict
	Data    history.Data
}

// Client is one process's access to the lock.
type Client interface {
	// TryAcquire makes one attempt, or more under Config.MaxWait. The context bounds
	// the attempt, not the lease.
	TryAcquire(ctx context.Context, name string) (Lease, error)
	Close() error
}

// Lease is a held lock. *redlock.Lease is one. Its methods must be safe for
// concurrent use.
type Lease interface {
	// Context ends when the lock knows that the lease is over. A lock that cannot
	// know returns context.Background().
	Context() context.Context
	// ValidUntil is when the holder must stop unless the lease is renewed first, or
	// the zero time if the lock keeps no track.
	ValidUntil() time.Time
	// Token is the fencing token. With 0 the shared counter is not fenced.
	Token() int64
	Release(ctx context.Context) error
}

// Deployment is a running set of servers that a Contender brought along.
type Deployment interface {
	Addrs() []string
	// KillLeader sends SIGKILL to the leader and returns its index in Addrs, without
	// waiting for an election.
	KillLeader(ctx context.Context) (int, error)
	// Close ends every server and removes its files.
	Close() error
}

// Config is what the harness asks of one client. Its JSON is part of a driver's init request.
type Config struct {
	Addrs []string `json:"addrs"` // host:port of each server, or of each Sentinel
	// SentinelMaster, if set, names the one master that the Sentinels at Addrs watch.
	SentinelMaster string `json:"sentinel_master,omitempty"`
	// Cluster says that Addrs are members of one Redis Cluster: see ClusterClient.
	Cluster     bool          `json:"cluster,omitempty"`
	Owner       string        `json:"owner"` // the client's name
	TTL         time.Duration `json:"-"`
	NoRenewal   bool          `json:"-"`                      // a lock that renews must not
	DriftFactor float64       `json:"drift_factor,omitempty"` // the share of the TTL to allow for clock drift; 0 leaves the lock's default
	// MaxWait is how long TryAcquire may wait for a held lock, if the lock has a way of
	// waiting. A lock may ignore it. Where it is set, many goroutines share the client.
	// Scenarios leave it 0.
	MaxWait time.Duration `json:"-"`
	// NewServers is set for the first client of servers that have just been started. No lock is
	// held there yet, so a lock that has to prepare its servers can do so.
	NewServers bool `json:"new_servers,omitempty"`
	// Context ends with the run. Abort ends the run with an error, for a client that has broken
	// in a way that must not pass for a refusal.
	Context context.Context         `json:"-"`
	Abort   context.CancelCauseFunc `json:"-"`
	// Observe, if not nil, adds detail to the history. A lock need not call it. It
	// does not block.
	Observe func(Round) `json:"-"`
}

// Round is one attempt or one successful renewal, as the lock saw it. Report an
// attempt before TryAcquire returns.
type Round struct {
	Renewal    bool
	ValidUntil time.Time         // after a renewal
	Votes      []history.Vote    // in the order of Config.Addrs; the harness fills in Node
	Validity   *history.Validity // nil if the lock does no such sum
}

// RedisClients returns a new client for each master. They honour context deadlines
// and never resend a command, so one attempt is one request. The caller closes them.
func (c Config) RedisClients() []*redis.Client {
	if c.SentinelMaster != "" {
		return []*redis.Client{redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: c.SentinelMaster, SentinelAddrs: c.Addrs,
			MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
		})}
	}
	clients := make([]*redis.Client, len(c.Addrs))
	for i, addr := range c.Addrs {
		clients[i] = redis.NewClient(&redis.Options{
			Addr: addr, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
		})
	}
	return clients
}

// ClusterClient takes the place of RedisClients where Cluster is set. It follows
// redirects, and so may resend a command. The caller closes it.
func (c Config) ClusterClient() *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs, DialerRetries: 1, ContextTimeoutEnabled: true})
}
