package container

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers"
)

// redisContainer is a server in a container.
type redisContainer struct {
	servers.Control
	backend *Backend
	name    string
	inside  string // the address at which other containers reach it
}

// Start implements servers.Backend.
func (b *Backend) Start(ctx context.Context, cfg servers.Config) (servers.Server, error) {
	if cfg.FakeClock {
		return nil, errNoFakeClock
	}
	if cfg.TLSCertFile != "" {
		return nil, servers.NeedsProcesses("TLS")
	}
	return b.start(ctx, cfg, nil, cfg.Arguments)
}

func (b *Backend) start(ctx context.Context, cfg servers.Config, files map[string][]byte, args func(port string) []string) (servers.Server, error) {
	port, err := b.reservePort()
	if err != nil {
		return nil, err
	}
	spec := Spec{Name: rand.Text(), Args: args(port.String()), Files: files, StackOf: b.stack}
	s := &redisContainer{Control: servers.NewControl(port.Addr(), cfg), backend: b, name: spec.Name, inside: port.Addr()}
	if b.stack == "" {
		spec.Ports = []string{port.String()}
		s.inside = net.JoinHostPort(spec.Name, port.String())
	}
	if err := b.cleanups.Add(s.Client().Close); err != nil {
		return nil, err
	}
	return s, b.call(ctx, "Start", spec, nil)
}

// replica is held back by a lockout. A link would not do: on Linux, containers cannot
// reach the host's loopback.
type replica struct {
	*redisContainer
	servers.Lockout
	master servers.Server
}

// StartReplica implements servers.Backend.
func (b *Backend) StartReplica(ctx context.Context, master servers.Server, cfg servers.Config) (servers.Replica, error) {
	source, ok := master.(interface{ insideAddr() string })
	if !ok {
		return nil, fmt.Errorf("master %s is not a container", master.Addr())
	}
	s, err := b.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	r := &replica{s.(*redisContainer), servers.Lockout{Replica: s.Client()}, master}
	return r, r.Follow(ctx, master, source.insideAddr())
}

// StartSentinels implements servers.Backend.
func (b *Backend) StartSentinels(ctx context.Context, watched servers.Replica, n int) (*servers.Sentinels, error) {
	r, ok := watched.(*replica)
	if !ok || b.stack == "" {
		return nil, errors.New("a Sentinel in a container needs its master and replica in the same Group")
	}
	const file = dataDir + "/sentinel.conf"
	return servers.Watch(ctx, r.master.Addr(), n, func(config string) (servers.Server, error) {
		args := func(port string) []string { return []string{file, "--sentinel", "--port", port} }
		return b.start(ctx, servers.Config{}, map[string][]byte{file: []byte(config)}, args)
	})
}

func (r *replica) Sync(ctx context.Context) error { return r.SyncWith(ctx, r.master) }

func (s *redisContainer) insideAddr() string { return s.inside }

func (s *redisContainer) Kill(ctx context.Context) error {
	return s.backend.call(ctx, "Kill", s.name, nil)
}

func (s *redisContainer) Pause(ctx context.Context) error {
	return s.backend.call(ctx, "Freeze", Order{Name: s.name, Frozen: true}, nil)
}

func (s *redisContainer) Resume(ctx context.Context) error {
	return s.backend.call(ctx, "Freeze", Order{Name: s.name}, nil)
}

func (s *redisContainer) Restart(ctx context.Context, data servers.Data) error {
	return s.backend.call(ctx, "Restart", Order{Name: s.name, Data: data}, nil)
}

var errNoFakeClock = servers.NeedsProcesses("libfaketime")

func (*redisContainer) JumpClock(context.Context, time.Duration) error { return errNoFakeClock }
func (*redisContainer) SetClockRate(context.Context, float64) error    { return errNoFakeClock }
