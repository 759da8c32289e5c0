package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	engine "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	redisPort = "6379"
	dataDir   = "/data"

	// emptySnapshot is an RDB file with no keys: the header, the end mark and a
	// zero checksum, which Redis does not verify. The engine can overwrite a file
	// in a stopped container, but cannot delete one.
	emptySnapshot = "REDIS0009\xff\x00\x00\x00\x00\x00\x00\x00\x00"
)

// redisContainer is a server in a container. Its host port is pinned, or a
// restart would move it.
type redisContainer struct {
	servers.Control
	backend *Backend
	id      string
}

// Start implements server.Backend.
func (b *Backend) Start(ctx context.Context, cfg servers.Config) (servers.Server, error) {
	s, err := b.start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (b *Backend) start(ctx context.Context, cfg servers.Config) (*redisContainer, error) {
	wanted, err := serverSpec(cfg, redisPort)
	if err != nil {
		return nil, err
	}
	var port *proc.Port
	if err := b.create(ctx, func(context.Context) (err error) { port, err = b.reservePort(); return err }); err != nil {
		return nil, err
	}
	wanted.published = map[string]*proc.Port{redisPort: port}
	return b.startAt(ctx, port, cfg, wanted)
}

// startAt starts a container that the host will find at port.
func (b *Backend) startAt(ctx context.Context, port *proc.Port, cfg servers.Config, wanted spec) (*redisContainer, error) {
	s := &redisContainer{backend: b}
	err := b.create(ctx, func(ctx context.Context) (err error) {
		s.Control = servers.NewControl(port.Addr(), cfg)
		b.onClose(func() { s.Client().Close() })
		s.id, err = b.launch(ctx, wanted)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("start a container of %s: %w", b.image, err)
	}
	return s, s.awaitReady(ctx)
}

func (s *redisContainer) inspect(ctx context.Context) (engine.InspectResponse, error) {
	result, err := s.backend.docker.ContainerInspect(ctx, s.id, client.ContainerInspectOptions{})
	return result.Container, err
}

// awaitReady waits for an answer from Redis. An open port proves nothing: the
// engine's proxy accepts connections before the server does.
func (s *redisContainer) awaitReady(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeout(ctx, servers.ReadyTimeout)
	defer cancel()
	err := proc.Poll(ctx, func(ctx context.Context) error {
		err := s.Client().Ping(ctx).Err()
		if _, answered := errors.AsType[redis.Error](err); err == nil || answered && !redis.IsLoadingError(err) {
			return nil
		}
		if c, inspectErr := s.inspect(ctx); inspectErr == nil && !c.State.Running {
			stop(fmt.Errorf("%w\n%s", proc.ErrExited, s.log(ctx)))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("container on %s: %w", s.Addr(), err)
	}
	return nil
}

func (s *redisContainer) log(ctx context.Context) string {
	log, err := s.backend.docker.ContainerLogs(ctx, s.id, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true})
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	var text strings.Builder
	_, _ = stdcopy.StdCopy(&text, &text, io.LimitReader(log, 4<<10))
	return text.String()
}

// Kill does not use the container's Stop, which would let Redis shut down in order.
func (s *redisContainer) Kill(ctx context.Context) error {
	c, err := s.inspect(ctx)
	if err != nil || !c.State.Running {
		return err
	}
	docker, id := s.backend.docker, s.id
	if _, err := docker.ContainerKill(ctx, id, client.ContainerKillOptions{Signal: "KILL"}); err != nil {
		return err
	}
	ended := docker.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: engine.WaitConditionNotRunning})
	select {
	case <-ended.Result:
		return nil
	case err := <-ended.Error:
		return err
	}
}

func (s *redisContainer) Pause(ctx context.Context) error  { return s.setPaused(ctx, true) }
func (s *redisContainer) Resume(ctx context.Context) error { return s.setPaused(ctx, false) }

func (s *redisContainer) setPaused(ctx context.Context, paused bool) error {
	c, err := s.inspect(ctx)
	switch {
	case err != nil:
	case !c.State.Running:
		err = fmt.Errorf("server %s is not running", s.Addr())
	case c.State.Paused == paused:
	case paused:
		_, err = s.backend.docker.ContainerPause(ctx, s.id, client.ContainerPauseOptions{})
	default:
		_, err = s.backend.docker.ContainerUnpause(ctx, s.id, client.ContainerUnpauseOptions{})
	}
	return err
}

func (s *redisContainer) Restart(ctx context.Context, data servers.Data) error {
	err := s.backend.create(ctx, func(ctx context.Context) error {
		if err := s.Kill(ctx); err != nil {
			return err
		}
		if data == servers.Empty {
			if err := s.backend.writeFile(ctx, s.id, path.Join(dataDir, servers.SnapshotFile), []byte(emptySnapshot)); err != nil {
				return err
			}
		}
		_, err := s.backend.docker.ContainerStart(ctx, s.id, client.ContainerStartOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("restart %s: %w", s.Addr(), err)
	}
	return s.awaitReady(ctx)
}

func (s *redisContainer) JumpClock(context.Context, time.Duration) error {
	return servers.NeedsProcesses("libfaketime")
}

func (s *redisContainer) SetClockRate(context.Context, float64) error {
	return servers.NeedsProcesses("libfaketime")
}
