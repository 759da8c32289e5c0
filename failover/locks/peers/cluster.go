package peers

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const clusterSize = 3

var errNoLeader = errors.New("no leader is elected")

// A cluster is the three servers of a consensus system, on loopback.
type cluster struct {
	name  string
	ports int // of each member; the first is for clients
	// command prepares the folder of the member at index i, and returns what starts it.
	command func(members []*proc.Daemon, i int) (*exec.Cmd, error)
	// leads fails unless the server at addr is the leader or follows one.
	leads func(ctx context.Context, addr string) (bool, error)

	proc.Cleanups
	members []*proc.Daemon
}

// start returns once every member is in the quorum.
func (c *cluster) start(ctx context.Context) (lock.Deployment, error) {
	if err := c.launch(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", c.name, err), c.Close())
	}
	return c, nil
}

func (c *cluster) launch(ctx context.Context) error {
	// The ports come first, because each member is told those of all.
	for range clusterSize {
		m, err := proc.NewDaemon(c.name, c.ports)
		if err != nil {
			return err
		}
		c.members = append(c.members, m)
		_ = c.Add(m.Close) // nobody can have closed the cluster yet
	}
	for i, m := range c.members {
		cmd, err := c.command(c.members, i)
		if err != nil {
			return err
		}
		if err := m.Start(cmd); err != nil {
			return err
		}
	}
	for _, m := range c.members {
		err := m.Await(ctx, func(ctx context.Context) error {
			_, err := c.leads(ctx, m.Addr())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) Addrs() []string { return servers.Addrs(c.members) }

// KillLeader asks every member, since a deposed leader claims the title for a while.
func (c *cluster) KillLeader(ctx context.Context) (int, error) {
	var claims []int
	err := proc.Poll(ctx, func(ctx context.Context) error {
		claims = nil
		for i, m := range c.members {
			if leads, _ := c.leads(ctx, m.Addr()); leads {
				claims = append(claims, i)
			}
		}
		if len(claims) != 1 {
			return fmt.Errorf("%d servers of %s claim to lead", len(claims), c.name)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	c.members[claims[0]].Kill()
	return claims[0], nil
}
