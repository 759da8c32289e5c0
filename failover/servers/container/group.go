package container

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// group is containers that share one network stack. Sentinels and the members of a Cluster
// hand out each other's addresses, so each port is published under its own number: then
// 127.0.0.1:port means the same inside and on the host, also under Docker Desktop.
type group struct {
	*Backend
	// owner is an idle container that keeps the stack, so that any of the others can be killed.
	owner string
	free  chan *proc.Port
}

// Group implements server.Backend.
func (b *Backend) Group(ctx context.Context, n int) (servers.Backend, error) {
	g := &group{Backend: b, free: make(chan *proc.Port, n)}
	err := b.create(ctx, func(ctx context.Context) (err error) {
		published := map[string]*proc.Port{}
		for range n {
			port, err := b.reservePort()
			if err != nil {
				return err
			}
			published[port.String()] = port
			g.free <- port
		}
		g.owner, err = b.launch(ctx, spec{args: []string{"--port", "0", "--unixsocket", "idle.sock"}, published: published})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("start a container of %s: %w", b.image, err)
	}
	return g, nil
}

func (g *group) Start(ctx context.Context, cfg servers.Config) (servers.Server, error) {
	return g.join(ctx, cfg, func(port string) (spec, error) { return serverSpec(cfg, port) })
}

func (g *group) join(ctx context.Context, cfg servers.Config, describe func(port string) (spec, error)) (servers.Server, error) {
	var port *proc.Port
	select {
	case port = <-g.free:
	default:
		return nil, fmt.Errorf("the group has room for %d servers only", cap(g.free))
	}
	wanted, err := describe(port.String())
	if err != nil {
		return nil, err
	}
	wanted.stackOf = g.owner
	s, err := g.startAt(ctx, port, cfg, wanted)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// groupReplica has no network of its own to be unplugged from.
type groupReplica struct {
	*redisContainer
	servers.Lockout
	master servers.Server
}

func (r *groupReplica) Sync(ctx context.Context) error { return r.SyncWith(ctx, r.master) }

func (g *group) StartReplica(ctx context.Context, master servers.Server, cfg servers.Config) (servers.Replica, error) {
	s, err := g.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	r := &groupReplica{s.(*redisContainer), servers.Lockout{Replica: s.Client()}, master}
	return r, r.Follow(ctx, master, master.Addr())
}

func (g *group) StartSentinels(ctx context.Context, replica servers.Replica, n int) (*servers.Sentinels, error) {
	r, ok := replica.(*groupReplica)
	if !ok {
		return nil, errOutsideGroup
	}
	return servers.Watch(ctx, r.master.Addr(), n, func(config string) (servers.Server, error) {
		return g.join(ctx, servers.Config{}, func(port string) (spec, error) {
			const file = dataDir + "/sentinel.conf"
			return spec{args: []string{file, "--sentinel", "--port", port}, files: map[string][]byte{file: []byte(config)}}, nil
		})
	})
}

var errOutsideGroup = errors.New("a Sentinel in a container needs its master and replica in the same Group")

// StartSentinels implements server.Backend.
func (b *Backend) StartSentinels(context.Context, servers.Replica, int) (*servers.Sentinels, error) {
	return nil, errOutsideGroup
}
