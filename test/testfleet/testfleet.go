// Package testfleet starts real Redis servers that last as long as a test, and builds the programs that tests run.
// Importing it silences go-redis's logger.
package testfleet

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

func init() { logging.Disable() }

// Fleet is a set of independent servers. Its methods fail the test on an error,
// so call them from the test's goroutine.
type Fleet struct {
	*servers.Fleet
	Servers []*servers.Server
	Links   []*link.Link // one for each server, with WithLinks
	Addrs   []string     // what clients dial: the links if there are any, else the servers

	tb       testing.TB
	topology servers.Topology
	backend  servers.Backend
	useLinks bool
}

// Option adjusts Start.
type Option func(*Fleet)

// WithLinks puts every server behind a faulty link.
func WithLinks() Option { return func(f *Fleet) { f.useLinks = true } }

// WithConfig starts every server with cfg.
func WithConfig(cfg servers.Config) Option { return func(f *Fleet) { f.topology.Config = cfg } }

// WithArgs adds redis-server arguments, such as "--maxmemory", "2mb".
func WithArgs(args ...string) Option {
	return func(f *Fleet) { f.topology.Config.Args = append(f.topology.Config.Args, args...) }
}

// WithBackend uses b in place of child processes.
func WithBackend(b servers.Backend) Option { return func(f *Fleet) { f.backend = b } }

// Start starts n servers. It skips the test if they cannot run on this machine, or with -short.
func Start(tb testing.TB, n int, opts ...Option) *Fleet {
	tb.Helper()
	return start(tb, servers.Topology{Masters: n}, opts)
}

func start(tb testing.TB, topology servers.Topology, opts []Option) *Fleet {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short starts no server")
	}
	f := &Fleet{tb: tb, topology: topology}
	for _, opt := range opts {
		opt(f)
	}
	var err error
	f.Fleet, err = servers.Start(tb.Context(), f.backend, f.topology)
	Require(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, f.Close()) })
	f.Servers = f.Fleet.Servers()
	if f.topology.Config.FakeClock && f.Servers[0].Clock == nil {
		tb.Skip(servers.NotInstalled("libfaketime", "faketime"))
	}
	f.Addrs = servers.Addrs(f.Servers)
	if f.useLinks {
		f.Links, f.Addrs, err = f.Route(f.Addrs)
		require.NoError(tb, err)
	}
	return f
}

// NeedRedis skips the test unless servers can run as child processes.
func NeedRedis(tb testing.TB) { Start(tb, 0) }

// Require skips the test on a servers.UnavailableError and fails it on any other.
func Require(tb testing.TB, err error) {
	tb.Helper()
	if servers.IsUnavailable(err) {
		tb.Skip(err)
	}
	require.NoError(tb, err)
}

// Clients returns new go-redis clients with default options, one for each of
// Addrs. They are closed when the test ends.
func (f *Fleet) Clients() []redis.UniversalClient {
	clients := make([]redis.UniversalClient, len(f.Addrs))
	for i, addr := range f.Addrs {
		client := redis.NewClient(&redis.Options{Addr: addr, Password: f.topology.Config.Password})
		f.tb.Cleanup(func() { client.Close() })
		clients[i] = client
	}
	return clients
}

// FailoverOptions are those of a go-redis client that follows the group's master.
func FailoverOptions(g *servers.Sentinels) *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: g.MasterName, SentinelAddrs: servers.Addrs(g.Servers)}
}

// Inject begins a fault, and returns what ends it.
func (f *Fleet) Inject(fault faults.Fault) (heal func()) {
	f.tb.Helper()
	end, err := faults.Inject(f.tb.Context(), fault)
	Require(f.tb, err)
	return func() { require.NoError(f.tb, end(f.tb.Context())) }
}

// Kill kills the servers at the given indexes.
func (f *Fleet) Kill(nodes ...int) { f.each(servers.Kill, nodes...) }

// Pause freezes the servers at the given indexes.
func (f *Fleet) Pause(nodes ...int) { f.each(servers.Pause, nodes...) }

// Resume undoes Pause.
func (f *Fleet) Resume(nodes ...int) { f.each(servers.Resume, nodes...) }

// Restart restarts the servers at the given indexes, dead or alive, Empty or FromSnapshot.
func (f *Fleet) Restart(data servers.Action, nodes ...int) { f.each(data, nodes...) }

func (f *Fleet) each(action servers.Action, nodes ...int) {
	for _, i := range nodes {
		require.NoError(f.tb, f.Servers[i].Do(f.tb.Context(), action))
	}
}
