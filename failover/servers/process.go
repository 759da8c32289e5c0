package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const binaryVariable = "REDLOCK_REDIS_SERVER"

type processBackend struct {
	proc.Cleanups
	binary string
}

// NewProcessBackend returns a back end that runs the program in REDLOCK_REDIS_SERVER, else
// redis-server, else valkey-server from PATH. With none it returns an UnavailableError.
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
		return nil, UnavailableError("redis-server is not available: install it with: brew install redis")
	}
	return nil, NotInstalled("redis-server", "redis-server")
}

func (b *processBackend) Name() string { return "process" }

func (b *processBackend) Start(ctx context.Context, cfg Config) (Host, error) {
	daemon, err := proc.NewDaemon("redis", 1)
	if err != nil {
		return nil, err
	}
	if err := b.Add(daemon.Close); err != nil {
		return nil, err
	}
	if cfg.Sentinel != "" {
		if err := os.WriteFile(daemon.Path(SentinelFile), []byte(cfg.Sentinel), 0o600); err != nil {
			return nil, err
		}
	}
	p := &process{Daemon: daemon, binary: b.binary, args: append(cfg.Arguments(daemon.Ports[0].String()), "--bind", "127.0.0.1")}
	if cfg.FakeClock {
		p.clock = newFakeClock(daemon)
	}
	return p, p.Do(ctx, Empty)
}

// A process is the Host of a server that runs as a child.
type process struct {
	*proc.Daemon
	binary string
	args   []string
	clock  *FakeClock // nil on the real clock
}

func (p *process) Do(ctx context.Context, action Action) error {
	switch action {
	case Kill:
		p.Kill()
		return nil
	case Pause:
		return p.Child().Pause()
	case Resume:
		return p.Child().Resume()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	p.Kill()
	if action == Empty {
		if err := os.RemoveAll(p.Path(SnapshotFile)); err != nil {
			return err
		}
	}
	start := p.Start
	if p.clock != nil {
		start = p.clock.start
	}
	if err := start(exec.Command(p.binary, p.args...)); err != nil {
		return err
	}
	if p.clock != nil {
		defer p.clock.unlinkMemory()
	}
	return p.Await(ctx, p.ready)
}

// ready reads the log because PING would prove less: it may be refused by
// an ACL, or answered by a stranger that took the port.
func (p *process) ready(context.Context) error {
	if !ReadyLine.MatchString(p.Log()) {
		return errors.New(p.binary + " does not log that it is ready on " + p.Addr())
	}
	return nil
}
