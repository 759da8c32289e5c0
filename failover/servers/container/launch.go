package container

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"

	engine "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// spec describes a container of redis-server.
type spec struct {
	args      []string
	files     map[string][]byte     // by path
	published map[string]*proc.Port // by the port inside
	stackOf   string                // the container whose network it shares, if any
}

func serverSpec(cfg servers.Config, port string) (s spec, err error) {
	if cfg.FakeClock {
		return s, servers.NeedsProcesses("libfaketime")
	}
	s = spec{args: cfg.Arguments(port), files: map[string][]byte{}}
	if cfg.TLSCertFile != "" {
		for _, file := range []string{cfg.TLSCertFile, cfg.TLSKeyFile} {
			if s.files[file], err = os.ReadFile(file); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

// launch creates and starts a container. Call it inside create.
func (b *Backend) launch(ctx context.Context, s spec) (id string, err error) {
	config := &engine.Config{
		Image:        b.image,
		Cmd:          slices.Concat([]string{"redis-server"}, s.args, []string{"--dir", dataDir, "--protected-mode", "no"}),
		Labels:       map[string]string{Label: b.run},
		ExposedPorts: network.PortSet{},
	}
	host := &engine.HostConfig{PortBindings: network.PortMap{}}
	for inside, outside := range s.published {
		port := network.MustParsePort(inside + "/tcp")
		config.ExposedPorts[port] = struct{}{}
		host.PortBindings[port] = []network.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: outside.String()}}
	}
	if s.stackOf != "" {
		host.NetworkMode = engine.NetworkMode("container:" + s.stackOf)
	}
	created, err := b.docker.ContainerCreate(ctx, client.ContainerCreateOptions{Config: config, HostConfig: host})
	if err != nil {
		return "", err
	}
	for name, content := range s.files {
		if err := b.writeFile(ctx, created.ID, name, content); err != nil {
			return "", err
		}
	}
	_, err = b.docker.ContainerStart(ctx, created.ID, client.ContainerStartOptions{})
	return created.ID, err
}

func (b *Backend) writeFile(ctx context.Context, id, name string, content []byte) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	headerErr := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	_, err := w.Write(content)
	if err := errors.Join(headerErr, err, w.Close()); err != nil {
		return err
	}
	_, err = b.docker.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/", Content: &archive})
	return err
}
