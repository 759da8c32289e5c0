package servers

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Topology says which servers to start, and how they belong together.
type Topology struct {
	Masters   int  // independent ones, or the shards of a Cluster
	Replicas  int  // of the first master, or of each shard
	Sentinels int  // they watch the first master, which needs a replica
	Cluster   bool // the masters form a Redis Cluster
	// FakeClocks is how many of the masters, from the first, get a clock that can be harmed.
	// Where libfaketime cannot run they keep the real one, and Fleet.RealClocks says so.
	FakeClocks int
	Config     Config // of every server but a Sentinel
}

// Fleet is a running Topology. Roles are as they were at the start.
type Fleet struct {
	Backend    Backend
	Masters    []Server
	Replicas   []Replica  // in a Cluster, each follows the master at its index
	Sentinels  *Sentinels // nil without any
	Cluster    *Cluster   // nil for independent masters
	RealClocks bool

	cleanups proc.Cleanups
}

// Start starts a topology on backend, which the caller closes. Without a back end the
// servers are child processes, and end with the fleet's Close.
func Start(ctx context.Context, backend Backend, t Topology) (_ *Fleet, err error) {
	f := &Fleet{Backend: backend}
	if backend == nil {
		if f.Backend, err = NewProcessBackend(); err != nil {
			return nil, err
		}
		_ = f.cleanups.Add(f.Backend.Close) // nobody can have closed the fleet yet
	}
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
	if t.Sentinels > 0 {
		// The spare place is for a replica of the master that the Sentinels promote.
		if f.Backend, err = f.Backend.Group(ctx, t.Masters+t.Replicas+t.Sentinels+1); err != nil {
			return err
		}
	}
	if f.Masters, err = f.startEach(ctx, f.Backend, t.Masters, t); err != nil {
		return err
	}
	for range t.Replicas {
		replica, err := f.Backend.StartReplica(ctx, f.Masters[0], t.Config)
		if err != nil {
			return err
		}
		f.Replicas = append(f.Replicas, replica)
	}
	if t.Sentinels > 0 {
		f.Sentinels, err = f.Backend.StartSentinels(ctx, f.Replicas[0], t.Sentinels)
	}
	return err
}

// startEach starts n servers at once. After an error, those that did start are left to
// the back end's Close.
func (f *Fleet) startEach(ctx context.Context, b Backend, n int, t Topology) ([]Server, error) {
	started := make([]Server, n)
	var realClocks atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	for i := range started {
		group.Go(func() (err error) {
			cfg := t.Config
			cfg.FakeClock = cfg.FakeClock || i < t.FakeClocks
			started[i], err = b.Start(ctx, cfg)
			if IsUnavailable(err) && i < t.FakeClocks {
				realClocks.Store(true)
				started[i], err = b.Start(ctx, t.Config)
			}
			return err
		})
	}
	err := group.Wait()
	f.RealClocks = realClocks.Load()
	return started, err
}

// Servers returns the masters, and then the replicas.
func (f *Fleet) Servers() []Server {
	all := slices.Clone(f.Masters)
	for _, replica := range f.Replicas {
		all = append(all, replica)
	}
	return all
}

// Route puts a new link in front of each target, and returns the addresses to dial
// in their place. The links last until Close.
func (f *Fleet) Route(targets []string) (links []*link.Link, addrs []string, err error) {
	for _, target := range targets {
		l, err := link.New(target)
		if err != nil {
			return nil, nil, err
		}
		if err := f.cleanups.Add(func() error { l.Close(); return nil }); err != nil {
			return nil, nil, err
		}
		links = append(links, l)
		addrs = append(addrs, l.Addr())
	}
	return links, addrs, nil
}

// HasKeys reports whether any master is seen to store something.
func (f *Fleet) HasKeys(ctx context.Context) bool {
	return slices.ContainsFunc(f.Masters, func(s Server) bool { return s.Client().DBSize(ctx).Val() > 0 })
}

// Close closes the links, and the back end if Start made it.
func (f *Fleet) Close() error { return f.cleanups.Close() }
