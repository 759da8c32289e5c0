package servers

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Topology says which servers to start, and how they belong together.
type Topology struct {
	Masters    int    // independent ones, or the shards of a Cluster
	Replicas   int    // of the first master, or of each shard
	Sentinels  int    // they watch the first master, which needs a replica
	Cluster    bool   // the masters form a Redis Cluster
	FakeClocks int    // how many of the masters, from the first, get Config.FakeClock
	Config     Config // of every master, and every member of a Cluster
}

// Fleet is a running Topology. Roles are as they were at the start.
type Fleet struct {
	Masters   []*Server
	Replicas  []*Server  // in a Cluster, each follows the master at its index
	Sentinels *Sentinels // nil without any
	Cluster   *Cluster   // nil for independent masters

	backend  Backend
	cleanups proc.Cleanups
}

// Start starts a topology on backend, or as child processes if that is nil. The back end is
// closed with the fleet, or at once after an error.
func Start(ctx context.Context, backend Backend, t Topology) (_ *Fleet, err error) {
	if backend == nil {
		if backend, err = NewProcessBackend(); err != nil {
			return nil, err
		}
	}
	f := &Fleet{backend: backend}
	_ = f.cleanups.Add(backend.Close) // nobody can have closed the fleet yet
	start := f.startIndependent
	if t.Cluster {
		start = f.startCluster
	}
	if err := start(ctx, t); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fleet) startIndependent(ctx context.Context, t Topology) (err error) {
	if f.Masters, err = f.addEach(ctx, t.Masters, t); err != nil {
		return err
	}
	f.Replicas = make([]*Server, t.Replicas)
	for i := range f.Replicas {
		if f.Replicas[i], err = f.AddReplica(ctx, f.Masters[0]); err != nil {
			return err
		}
	}
	if t.Sentinels > 0 {
		f.Sentinels, err = f.AddSentinels(ctx, f.Replicas[0], t.Sentinels)
	}
	return err
}

// addEach starts n servers at once, each as t configures it.
func (f *Fleet) addEach(ctx context.Context, n int, t Topology) ([]*Server, error) {
	started := make([]*Server, n)
	group, ctx := errgroup.WithContext(ctx)
	for i := range started {
		group.Go(func() (err error) {
			cfg := t.Config
			cfg.FakeClock = cfg.FakeClock || i < t.FakeClocks
			started[i], err = f.Add(ctx, cfg)
			return err
		})
	}
	return started, group.Wait()
}

// Add starts one more server, which has no part in the topology and lasts until Close.
func (f *Fleet) Add(ctx context.Context, cfg Config) (*Server, error) {
	host, err := f.backend.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	opts := &redis.Options{Addr: host.Addr(), Password: cfg.Password, ContextTimeoutEnabled: true}
	if cfg.TLSCertFile != "" {
		// The peer is our own child, and its certificate may be bad on purpose.
		opts.TLSConfig = &tls.Config{InsecureSkipVerify: true}
	}
	s := &Server{Host: host, client: redis.NewClient(opts)}
	if child, ok := host.(*process); ok {
		s.Clock = child.clock
	}
	return s, f.cleanups.Add(s.client.Close)
}

// AddReplica is Add for a replica of master. It returns once writes are reaching it.
func (f *Fleet) AddReplica(ctx context.Context, master *Server) (*Server, error) {
	s, err := f.Add(ctx, Config{Password: master.client.Options().Password})
	if err != nil {
		return nil, err
	}
	s.master = master
	return s, s.follow(ctx, master.Addr())
}

// Servers returns the masters, and then the replicas.
func (f *Fleet) Servers() []*Server { return slices.Concat(f.Masters, f.Replicas) }

// Route puts a new link in front of each target, and returns the addresses to dial
// in their place. The links last until Close. See link.New for markers.
func (f *Fleet) Route(targets []string, markers ...string) (links []*link.Link, addrs []string, err error) {
	for _, target := range targets {
		l, err := link.New(target, markers...)
		if err != nil {
			return nil, nil, err
		}
		if err := f.cleanups.Add(func() error { l.Close(); return nil }); err != nil {
			return nil, nil, err
		}
		links = append(links, l)
	}
	return links, Addrs(links), nil
}

// HasKeys reports whether any master is seen to store something.
func (f *Fleet) HasKeys(ctx context.Context) bool {
	return slices.ContainsFunc(f.Masters, func(s *Server) bool { return s.client.DBSize(ctx).Val() > 0 })
}

// Close removes every link and server. It is safe twice.
func (f *Fleet) Close() error { return f.cleanups.Close() }
