package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// ErrClosed reports a start or restart after the back end's Close.
var ErrClosed = errors.New("the server back end is closed")

// portAttempts allows for a foreign program taking a port that was just free.
const portAttempts = 5

const binaryVariable = "REDLOCK_REDIS_SERVER"

type processBackend struct {
	binary string

	mu       sync.Mutex
	closed   bool
	cleanups []func() error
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
	install := "sudo apt-get install redis-server"
	if runtime.GOOS == "darwin" {
		install = "brew install redis"
	}
	return nil, &UnavailableError{What: "redis-server", Remedy: "install it with: " + install}
}

func (b *processBackend) Name() string { return "process" }

func (b *processBackend) Group(context.Context, int) (Backend, error) { return b, nil }

func (b *processBackend) Start(ctx context.Context, cfg Config) (Server, error) {
	s, err := b.start(ctx, cfg, "")
	if err != nil {
		return nil, err
	}
	return s, nil
}

// start starts a server, or a Sentinel if it is given a configuration for one.
func (b *processBackend) start(ctx context.Context, cfg Config, sentinelConfig string) (*processServer, error) {
	for attempt := 1; ; attempt++ {
		s, err := b.prepare(cfg, sentinelConfig)
		if err != nil {
			return nil, err
		}
		if err = s.Restart(ctx, Empty); err == nil {
			return s, nil
		}
		if !errors.Is(err, errPortTaken) || attempt == portAttempts {
			return nil, err
		}
	}
}

// prepare gives a server its folder and port, without starting it.
func (b *processBackend) prepare(cfg Config, sentinelConfig string) (*processServer, error) {
	s := &processServer{binary: b.binary}
	err := b.own(func() (_ func() error, err error) {
		if s.port, err = proc.ReservePort(); err != nil {
			return nil, err
		}
		if s.dir, err = proc.TempDir("redis"); err != nil {
			s.port.Release()
			return nil, err
		}
		s.Control = NewControl(s.port.Addr(), cfg)
		return s.remove, nil
	})
	if err != nil {
		return nil, err
	}
	s.args = append([]string{"--bind", "127.0.0.1"}, cfg.Arguments(s.port.String())...)
	s.readyLine = "ready to accept connections"
	if sentinelConfig != "" {
		s.args = []string{"sentinel.conf", "--sentinel", "--bind", "127.0.0.1", "--port", s.port.String()}
		s.readyLine = "+monitor"
		err = os.WriteFile(s.path("sentinel.conf"), []byte(sentinelConfig), 0o600)
	} else if cfg.FakeClock {
		s.clock, err = newFakeClock(s.path("clock"))
	}
	return s, err
}

// own makes a resource and records its cleanup in one step, so that nothing can
// slip past a concurrent Close.
func (b *processBackend) own(create func() (cleanup func() error, err error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return ErrClosed
	}
	cleanup, err := create()
	if err == nil {
		b.cleanups = append(b.cleanups, cleanup)
	}
	return err
}

func (b *processBackend) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for _, cleanup := range slices.Backward(b.cleanups) {
		errs = append(errs, cleanup())
	}
	b.closed, b.cleanups = true, nil
	return errors.Join(errs...)
}
