package container

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/moby/moby/client"

	"github.com/quorumlock/quorumlock/failover/servers"
)

// replica follows its master over a network that only the two share, and that
// carries nothing else. Holding replication unplugs the replica from it, so the
// writes wait in the master's TCP buffer and die with the master. A proxy on
// the host would not do: containers cannot reach the host's loopback on Linux.
type replica struct {
	*redisContainer
	master  *redisContainer
	network string

	mu      sync.Mutex
	plugged bool
}

// StartReplica implements server.Backend.
func (b *Backend) StartReplica(ctx context.Context, master servers.Server, cfg servers.Config) (servers.Replica, error) {
	r := &replica{network: "quorumlock-" + rand.Text()}
	switch m := master.(type) {
	case *redisContainer:
		r.master = m
	case *replica:
		r.master = m.redisContainer
	default:
		return nil, fmt.Errorf("master %s is not a container", master.Addr())
	}
	// An unplugged replica must not give up and look for another route.
	cfg.Args = append([]string{"--repl-timeout", "86400"}, cfg.Args...)
	var err error
	if r.redisContainer, err = b.start(ctx, cfg); err != nil {
		return nil, err
	}
	if err := b.create(ctx, r.wire); err != nil {
		return nil, fmt.Errorf("connect replica %s to its master: %w", r.Addr(), err)
	}
	details, err := r.master.inspect(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.Follow(ctx, master, details.NetworkSettings.Networks[r.network].IPAddress.String()+":"+redisPort); err != nil {
		return nil, err
	}
	return r, nil
}

// wire makes the network. It is internal, so that joining and leaving it never
// moves a container's default route and, with that, its published port.
func (r *replica) wire(ctx context.Context) error {
	docker := r.backend.docker
	_, err := docker.NetworkCreate(ctx, r.network, client.NetworkCreateOptions{
		Internal: true,
		Labels:   map[string]string{Label: r.backend.run},
	})
	if err != nil {
		return err
	}
	if _, err := docker.NetworkConnect(ctx, r.network, client.NetworkConnectOptions{Container: r.master.id}); err != nil {
		return err
	}
	return r.setPlugged(ctx, true)
}

func (r *replica) setPlugged(ctx context.Context, plugged bool) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	docker, id := r.backend.docker, r.id
	switch {
	case r.plugged == plugged:
	case plugged:
		_, err = docker.NetworkConnect(ctx, r.network, client.NetworkConnectOptions{Container: id})
	default:
		_, err = docker.NetworkDisconnect(ctx, r.network, client.NetworkDisconnectOptions{Container: id})
	}
	if err == nil {
		r.plugged = plugged
	}
	return err
}

func (r *replica) Sync(ctx context.Context) error { return r.SyncWith(ctx, r.master) }

func (r *replica) HoldReplication(ctx context.Context) error { return r.setPlugged(ctx, false) }

// DropReplication has nothing to discard: only the master has the held writes.
func (r *replica) DropReplication(ctx context.Context) error { return r.setPlugged(ctx, false) }

// ResumeReplication makes the replica reconnect, since its address may be new.
func (r *replica) ResumeReplication(ctx context.Context) error {
	if err := r.setPlugged(ctx, true); err != nil {
		return err
	}
	return r.Client().ClientKillByFilter(ctx, "TYPE", "master").Err()
}
