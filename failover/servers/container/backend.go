// Package container is the server back end that runs each Redis in a container
// of a local Docker engine.
//
// testcontainers-go starts, awaits and removes the containers and their network. It does so
// in the keeper, a second copy of this program, for two reasons. The keeper outlives a
// SIGKILL of its parent, and so can clean up without Ryuk, whose image would have to be
// pulled. And testcontainers-go has one set of settings for a whole process, which stay the user's.
package container

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Label marks every container and network. Its value is Backend.Run.
const Label = "quorumlock.run"

// Backend implements servers.Backend.
type Backend struct {
	Image string // that the servers run
	Run   string

	keeper   *rpc.Client
	cleanups proc.Cleanups
}

// New connects to the Docker engine. The image is REDLOCK_REDIS_IMAGE, else the
// one that `make image` built, else the official one; a missing image is pulled.
// Without an engine or an image it returns a servers.UnavailableError.
func New(ctx context.Context) (servers.Backend, error) {
	b := &Backend{Run: rand.Text()}
	if err := b.startKeeper(); err != nil {
		return nil, fmt.Errorf("start the containers' keeper: %w", err)
	}
	err := b.call(ctx, "Open", b.Run, &b.Image)
	if missing, ok := errors.AsType[rpc.ServerError](err); ok {
		err = servers.UnavailableError(missing)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Backend) startKeeper() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), keeperVariable+"=1", "TESTCONTAINERS_RYUK_DISABLED=true")
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	requests, inErr := cmd.StdinPipe()
	replies, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	cmd.SysProcAttr = proc.OwnGroup() // it has to outlive this process and its group
	if err := cmd.Start(); err != nil {
		return err
	}
	b.keeper = rpc.NewClient(pipes{replies, requests})
	return b.cleanups.Add(func() error {
		_ = b.keeper.Close() // the end of its input tells the keeper to remove everything
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("remove the containers: %w: %s", err, &complaints)
		}
		return nil
	})
}

// call stops waiting when ctx ends. The keeper goes on, and removes what it makes at Close.
func (b *Backend) call(ctx context.Context, method string, args, reply any) error {
	select {
	case done := <-b.keeper.Go("Keeper."+method, args, reply, nil).Done:
		if errors.Is(done.Error, rpc.ErrShutdown) {
			return proc.ErrClosed
		}
		return done.Error
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Name implements servers.Backend.
func (b *Backend) Name() string { return "docker" }

// Close implements servers.Backend.
func (b *Backend) Close() error { return b.cleanups.Close() }

// Start implements servers.Backend.
func (b *Backend) Start(ctx context.Context, cfg servers.Config) (servers.Host, error) {
	h := &host{backend: b}
	return h, b.call(ctx, "Start", cfg, &h.addr)
}

// A host is a container, which the keeper knows by its address.
type host struct {
	backend *Backend
	addr    string
}

func (h *host) Addr() string { return h.addr }

func (h *host) Do(ctx context.Context, action servers.Action) error {
	return h.backend.call(ctx, "Do", Order{h.addr, action}, nil)
}
