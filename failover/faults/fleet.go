// Package faults starts a set of real Redis servers, routes clients to them through
// links, and harms both. Scenarios, chaos runs, the sale, the benchmark and the tests
// all stand on it, and fault.go lists what they can do to it.
package faults

import (
	"context"
	"errors"
	"slices"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

// Fleet is a set of independent masters, or the members of a Cluster. Route, Inject, a
// Heal and Close must not run at the same time.
type Fleet struct {
	Backend servers.Backend
	Servers []servers.Server
	Cluster *servers.Cluster // nil for independent masters

	ownsBackend bool
	links       []*link.Link
	active      []*Fault
}

// Start starts n masters on backend, which the caller closes. Without a back end
// they are child processes, and end with the fleet's Close.
func Start(ctx context.Context, backend servers.Backend, n int, cfg servers.Config) (*Fleet, error) {
	return start(backend, func(f *Fleet) (err error) {
		f.Servers, err = servers.StartFleet(ctx, f.Backend, n, cfg)
		return err
	})
}

// StartCluster is Start for a Redis Cluster.
func StartCluster(ctx context.Context, backend servers.Backend, shape servers.Shape, cfg servers.Config) (*Fleet, error) {
	return start(backend, func(f *Fleet) (err error) {
		if f.Cluster, err = servers.StartCluster(ctx, f.Backend, shape, cfg); err == nil {
			f.Servers = f.Cluster.Servers()
		}
		return err
	})
}

func start(backend servers.Backend, launch func(*Fleet) error) (_ *Fleet, err error) {
	f := &Fleet{Backend: backend, ownsBackend: backend == nil}
	if f.ownsBackend {
		if f.Backend, err = servers.NewProcessBackend(); err != nil {
			return nil, err
		}
	}
	if err := launch(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Addrs returns the servers' own addresses.
func (f *Fleet) Addrs() []string { return servers.Addrs(f.Servers) }

// Route puts a new link in front of each target, and returns the addresses to dial
// in their place. The links last until Close.
func (f *Fleet) Route(targets []string) (links []*link.Link, addrs []string, err error) {
	for _, target := range targets {
		l, err := link.New(target)
		if err != nil {
			return nil, nil, err
		}
		f.links = append(f.links, l)
		links, addrs = append(links, l), append(addrs, l.Addr())
	}
	return links, addrs, nil
}

// ErrUnused is why a lock that was held while HasKeys was false gets no verdict. It
// may exclude the clients of one process, but no fault of the servers can test it.
var ErrUnused = errors.New("the lock left no key on the servers that it was given")

// HasKeys reports whether any of nodes is seen to store something.
func HasKeys(ctx context.Context, nodes []servers.Server) bool {
	return slices.ContainsFunc(nodes, func(s servers.Server) bool { return s.Client().DBSize(ctx).Val() > 0 })
}

// Close closes the links, and the back end if Start made it.
func (f *Fleet) Close() error {
	for _, l := range f.links {
		l.Close()
	}
	if f.ownsBackend {
		return f.Backend.Close()
	}
	return nil
}
