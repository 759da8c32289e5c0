// Package container is the server back end that runs each Redis in a container
// of a local Docker engine.
//
// testcontainers-go finds the engine, but does not start the containers: it would pull
// Ryuk for them, unless that were switched off for the whole process. Instead Close
// removes whatever carries the back end's label, and a reaper does if the program dies.
package container

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Label marks every container and network. Its value is Backend.Run.
const Label = "quorumlock.run"

const (
	imageVariable = "REDLOCK_REDIS_IMAGE"
	localImage    = "redlock-redis:local"
	officialImage = "redis:7"
)

// Backend implements server.Backend.
type Backend struct {
	docker     *testcontainers.DockerClient
	image      string
	run        string
	stopReaper func()

	// open is held shared while something is being created, so that Close's
	// sweep comes after it.
	open   sync.RWMutex
	closed bool

	mu       sync.Mutex
	cleanups []func()
}

// New connects to the Docker engine. The image is REDLOCK_REDIS_IMAGE, else the
// one that `make image` built, else the official one; a missing image is pulled.
// Without an engine or an image it returns a *server.UnavailableError.
func New(ctx context.Context) (*Backend, error) {
	docker, err := connect(ctx)
	b := &Backend{docker: docker, run: rand.Text()}
	if err == nil {
		if b.image, err = b.findImage(ctx); err == nil {
			b.stopReaper, err = startReaper(b.run)
		}
		if err == nil {
			return b, nil
		}
		docker.Close()
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, err
}

func connect(ctx context.Context) (*testcontainers.DockerClient, error) {
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err == nil {
		if _, err = docker.Ping(ctx, client.PingOptions{}); err == nil {
			return docker, nil
		}
		docker.Close()
	}
	return nil, &servers.UnavailableError{What: "a Docker engine", Remedy: fmt.Sprintf("install and start Docker (%v)", err)}
}

func (b *Backend) findImage(ctx context.Context) (string, error) {
	candidates := []string{localImage, officialImage}
	if image := os.Getenv(imageVariable); image != "" {
		candidates = []string{image}
	}
	var image string
	var err error
	for _, image = range candidates {
		if _, err = b.docker.ImageInspect(ctx, image); err == nil {
			return image, nil
		}
	}
	if image != localImage {
		// One attempt: testcontainers would retry a failed pull for 15 minutes.
		var pull client.ImagePullResponse
		if pull, err = b.docker.ImagePull(ctx, image, client.ImagePullOptions{}); err == nil {
			err = pull.Wait(ctx)
		}
	}
	if err != nil {
		return "", &servers.UnavailableError{
			What:   "the image " + image,
			Remedy: fmt.Sprintf("build one with `make image`, or name one in %s (%v)", imageVariable, err),
		}
	}
	return image, nil
}

// Name implements server.Backend.
func (b *Backend) Name() string { return "docker" }

// Image returns the image that the servers run.
func (b *Backend) Image() string { return b.image }

// Run returns the value of Label on everything that this back end makes.
func (b *Backend) Run() string { return b.run }

// reservePort reserves a port until Close.
func (b *Backend) reservePort() (*proc.Port, error) {
	port, err := proc.ReservePort()
	if err == nil {
		b.onClose(port.Release)
	}
	return port, err
}

func (b *Backend) onClose(cleanup func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, cleanup)
}

// create runs a step that makes something in the engine. A step that has begun
// is not cancelled: the engine would finish it anyway, perhaps after the sweep.
func (b *Backend) create(ctx context.Context, step func(context.Context) error) error {
	b.open.RLock()
	defer b.open.RUnlock()
	if b.closed {
		return servers.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), servers.ReadyTimeout)
	defer cancel()
	return step(ctx)
}

// Close implements server.Backend.
func (b *Backend) Close() error {
	b.open.Lock()
	defer b.open.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	ctx, cancel := context.WithTimeout(context.Background(), servers.ReadyTimeout)
	defer cancel()
	err := b.sweep(ctx)
	b.stopReaper()
	for _, cleanup := range b.cleanups {
		cleanup()
	}
	return errors.Join(err, b.docker.Close())
}

func (b *Backend) sweep(ctx context.Context) error {
	ours := client.Filters{}.Add("label", Label+"="+b.run)
	containers, err := b.docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ours})
	if err != nil {
		return fmt.Errorf("list containers to remove: %w", err)
	}
	errs := make([]error, len(containers.Items))
	var removing sync.WaitGroup
	for i, c := range containers.Items {
		removing.Go(func() {
			_, errs[i] = b.docker.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		})
	}
	removing.Wait()

	networks, err := b.docker.NetworkList(ctx, client.NetworkListOptions{Filters: ours})
	errs = append(errs, err)
	for _, n := range networks.Items {
		_, err := b.docker.NetworkRemove(ctx, n.ID, client.NetworkRemoveOptions{})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
