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
	keeper     *rpc.Client
	image, run string
	cleanups   *proc.Cleanups
	// In a group, the containers share the network stack of an idle one, so that any of them
	// can be killed. Each port is published under its own number: 127.0.0.1:port then means the
	// same inside and on the host, as Sentinels and the members of a Cluster need.
	stack string
	free  chan *proc.Port
}

// New connects to the Docker engine. The image is REDLOCK_REDIS_IMAGE, else the
// one that `make image` built, else the official one; a missing image is pulled.
// Without an engine or an image it returns a *servers.UnavailableError.
func New(ctx context.Context) (servers.Backend, error) {
	b := &Backend{run: rand.Text(), cleanups: new(proc.Cleanups)}
	if err := b.startKeeper(); err != nil {
		return nil, fmt.Errorf("start the containers' keeper: %w", err)
	}
	var found Engine
	err := b.call(ctx, "Open", b.run, &found)
	if err == nil && found.Missing != nil {
		err = found.Missing
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.image = found.Image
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
	if err := proc.StartSurvivor(cmd); err != nil {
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
			return servers.ErrClosed
		}
		return done.Error
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Name implements servers.Backend.
func (b *Backend) Name() string { return "docker" }

// Image returns the image that the servers run.
func (b *Backend) Image() string { return b.image }

// Run returns the value of Label on everything that this back end makes.
func (b *Backend) Run() string { return b.run }

// Close implements servers.Backend.
func (b *Backend) Close() error { return b.cleanups.Close() }

// Group implements servers.Backend.
func (b *Backend) Group(ctx context.Context, n int) (servers.Backend, error) {
	idle := Spec{Name: rand.Text(), Args: []string{"--port", "0", "--unixsocket", "idle.sock"}}
	g := *b
	g.stack, g.free = idle.Name, make(chan *proc.Port, n)
	for range n {
		port, err := b.reservePort()
		if err != nil {
			return nil, err
		}
		idle.Ports = append(idle.Ports, port.String())
		g.free <- port
	}
	return &g, b.call(ctx, "Start", idle, nil)
}

// reservePort pins a container's port on the host, since a restart would move it.
func (b *Backend) reservePort() (*proc.Port, error) {
	if b.stack != "" {
		select {
		case port := <-b.free:
			return port, nil
		default:
			return nil, fmt.Errorf("the group has room for %d servers only", cap(b.free))
		}
	}
	port, err := proc.ReservePort()
	if err != nil {
		return nil, err
	}
	return port, b.cleanups.Add(func() error { port.Release(); return nil })
}
