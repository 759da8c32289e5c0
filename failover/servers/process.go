package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const binaryVariable = "REDLOCK_REDIS_SERVER"

type processBackend struct {
	proc.Cleanups
	binary string
}

// NewProcessBackend returns a back end that runs the program in REDLOCK_REDIS_SERVER, else
// redis-server, else valkey-server from PATH. With none it returns an *UnavailableError.
func NewProcessBackend() (Backend, error) {
	if name := os.Getenv(binaryVariable); name != "" {
		// A wrong name is a failure: tests that skipped would seem to pass on that server.
		binary, err := exec.LookPath(name)
		if err == nil {
			binary, err = filepath.Abs(binary) // each server runs in a folder of its own
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", binaryVariable, err)
		}
		return &processBackend{binary: binary}, nil
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if binary, err := exec.LookPath(name); err == nil {
			return &processBackend{binary: binary}, nil
		}
	}
	if runtime.GOOS == "darwin" {
		return nil, &UnavailableError{What: "redis-server", Remedy: "install it with: brew install redis"}
	}
	return nil, NotInstalled("redis-server", "redis-server")
}

func (b *processBackend) Name() string { return "process" }

func (b *processBackend) Group(context.Context, int) (Backend, error) { return b, nil }

// prepare gives a server its folder and its port, without starting it.
func (b *processBackend) prepare(cfg Config) (*processServer, error) {
	daemon, err := proc.NewDaemon("redis", 1)
	if err != nil {
		return nil, err
	}
	s := &processServer{Control: NewControl(daemon.Addr(), cfg), daemon: daemon, binary: b.binary}
	return s, b.Add(func() error { return errors.Join(s.client.Close(), daemon.Close()) })
}

func (b *processBackend) Start(ctx context.Context, cfg Config) (Server, error) {
	s, err := b.prepare(cfg)
	if err != nil {
		return nil, err
	}
	s.args = cfg.Arguments(s.daemon.Ports[0].String())
	if cfg.FakeClock {
		if s.clock, err = newFakeClock(s.daemon.Path("clock")); err != nil {
			return nil, err
		}
	}
	return s, s.Restart(ctx, Empty)
}

func (b *processBackend) StartReplica(ctx context.Context, master Server, cfg Config) (Replica, error) {
	s, err := b.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// Sentinels and their clients use this link too, and must not be held.
	way, err := link.NewSelective(master.Addr(), "PSYNC")
	if err != nil {
		return nil, err
	}
	if err := b.Add(func() error { way.Close(); return nil }); err != nil {
		return nil, err
	}
	r := &processReplica{processServer: s.(*processServer), master: master, link: way}
	return r, r.Follow(ctx, master, way.Addr())
}

func (b *processBackend) StartSentinels(ctx context.Context, replica Replica, n int) (*Sentinels, error) {
	r, ok := replica.(*processReplica)
	if !ok {
		return nil, fmt.Errorf("cannot start Sentinels for a %T: need a replica of this back end", replica)
	}
	g, err := Watch(ctx, r.link.Addr(), n, func(config string) (Server, error) {
		s, err := b.prepare(Config{})
		if err != nil {
			return nil, err
		}
		s.args = []string{"sentinel.conf", "--sentinel", "--port", s.daemon.Ports[0].String()}
		if err := os.WriteFile(s.daemon.Path("sentinel.conf"), []byte(config), 0o600); err != nil {
			return nil, err
		}
		return s, s.Restart(ctx, Empty)
	})
	if err == nil {
		g.link = r.link
	}
	return g, err
}
