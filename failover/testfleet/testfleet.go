// Package testfleet starts real Redis servers that last as long as a test.
// Importing it silences go-redis's logger.
package testfleet

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

func init() { servers.SilenceClientLog() }

// Fleet is a set of independent servers. Its methods fail the test on an error,
// so call them from the test's goroutine.
type Fleet struct {
	Backend servers.Backend
	Servers []servers.Server
	Links   []*link.Link // one for each server, with WithLinks
	Addrs   []string     // what clients dial: the links if there are any, else the servers

	tb       testing.TB
	fleet    *faults.Fleet
	config   servers.Config
	shape    servers.Shape
	useLinks bool
}

// Option adjusts Start.
type Option func(*Fleet)

// WithLinks puts every server behind a faulty link.
func WithLinks() Option { return func(f *Fleet) { f.useLinks = true } }

// WithConfig starts every server with cfg.
func WithConfig(cfg servers.Config) Option { return func(f *Fleet) { f.config = cfg } }

// WithArgs adds redis-server arguments, such as "--maxmemory", "2mb".
func WithArgs(args ...string) Option {
	return func(f *Fleet) { f.config.Args = append(f.config.Args, args...) }
}

// WithBackend uses b, which the caller closes, in place of child processes.
func WithBackend(b servers.Backend) Option { return func(f *Fleet) { f.Backend = b } }

// Start starts n servers. It skips the test if they cannot run on this machine, or with -short.
func Start(tb testing.TB, n int, opts ...Option) *Fleet {
	tb.Helper()
	return start(tb, opts, func(f *Fleet) (*faults.Fleet, error) { return faults.Start(tb.Context(), f.Backend, n, f.config) })
}

func start(tb testing.TB, opts []Option, launch func(*Fleet) (*faults.Fleet, error)) *Fleet {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short starts no server")
	}
	f := &Fleet{tb: tb, shape: servers.UsualShape}
	for _, opt := range opts {
		opt(f)
	}
	var err error
	f.fleet, err = launch(f)
	Require(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, f.fleet.Close()) })
	f.Backend, f.Servers, f.Addrs = f.fleet.Backend, f.fleet.Servers, f.fleet.Addrs()
	if f.useLinks {
		f.Links, f.Addrs, err = f.fleet.Route(f.Addrs)
		require.NoError(tb, err)
	}
	return f
}

// Backend returns a process back end that is closed when the test ends.
func Backend(tb testing.TB) servers.Backend {
	tb.Helper()
	b, err := servers.NewProcessBackend()
	Require(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, b.Close()) })
	return b
}

// Require skips the test on a *server.UnavailableError and fails it on any other.
func Require(tb testing.TB, err error) {
	tb.Helper()
	if unavailable, ok := errors.AsType[*servers.UnavailableError](err); ok {
		tb.Skip(unavailable)
	}
	require.NoError(tb, err)
}

// Clients returns new go-redis clients with default options, one for each of
// Addrs. They are closed when the test ends.
func (f *Fleet) Clients() []redis.UniversalClient {
	clients := make([]redis.UniversalClient, len(f.Addrs))
	for i, addr := range f.Addrs {
		client := redis.NewClient(&redis.Options{Addr: addr, Password: f.config.Password})
		f.tb.Cleanup(func() { client.Close() })
		clients[i] = client
	}
	return clients
}

// Inject begins a fault, and returns what ends it.
func (f *Fleet) Inject(fault faults.Fault) (heal func()) {
	f.tb.Helper()
	end, err := f.fleet.Inject(f.tb.Context(), fault)
	Require(f.tb, err)
	return func() { require.NoError(f.tb, end(f.tb.Context())) }
}

// Kill kills the servers at the given indexes.
func (f *Fleet) Kill(nodes ...int) {
	f.tb.Helper()
	for _, i := range nodes {
		require.NoError(f.tb, f.Servers[i].Kill(f.tb.Context()))
	}
}

// Pause freezes the servers at the given indexes.
func (f *Fleet) Pause(nodes ...int) {
	f.tb.Helper()
	for _, i := range nodes {
		require.NoError(f.tb, f.Servers[i].Pause(f.tb.Context()))
	}
}

// Resume undoes Pause.
func (f *Fleet) Resume(nodes ...int) {
	f.tb.Helper()
	for _, i := range nodes {
		require.NoError(f.tb, f.Servers[i].Resume(f.tb.Context()))
	}
}

// Restart restarts the servers at the given indexes, dead or alive.
func (f *Fleet) Restart(data servers.Data, nodes ...int) {
	f.tb.Helper()
	for _, i := range nodes {
		require.NoError(f.tb, f.Servers[i].Restart(f.tb.Context(), data))
	}
}
