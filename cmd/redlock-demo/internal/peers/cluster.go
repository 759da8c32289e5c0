package peers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const clusterSize = 3

var errNoLeader = errors.New("no leader is elected")

// A clusterKind says how to run the servers of a consensus system.
type clusterKind struct {
	name      string
	peerPorts int // how many a member needs beside the one for clients
	// command prepares m's folder and returns what starts m.
	command func(m *member, all []*member) (*exec.Cmd, error)
	// leads fails unless the server at addr is the leader or follows one.
	leads func(ctx context.Context, addr string) (bool, error)
}

type member struct {
	id    string
	dir   string
	ports []*proc.Port // the first is for clients
	child *proc.Process
}

func (m *member) addr() string    { return m.ports[0].Addr() }
func (m *member) logPath() string { return filepath.Join(m.dir, "log") }

// A cluster is three servers on loopback.
type cluster struct {
	clusterKind
	dir     string
	members []*member
}

// start returns once every member is in the quorum.
func (k clusterKind) start(ctx context.Context) (lock.Deployment, error) {
	dir, err := proc.TempDir(k.name)
	if err != nil {
		return nil, err
	}
	c := &cluster{clusterKind: k, dir: dir}
	if err = c.allot(); err == nil {
		err = c.launch(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", k.name, err), c.Close())
	}
	return c, nil
}

// allot comes first, because each member is told the ports of all.
func (c *cluster) allot() error {
	for i := range clusterSize {
		id := strconv.Itoa(i + 1)
		m := &member{id: id, dir: filepath.Join(c.dir, id)}
		c.members = append(c.members, m)
		for range 1 + c.peerPorts {
			port, err := proc.ReservePort()
			if err != nil {
				return err
			}
			m.ports = append(m.ports, port)
		}
		if err := os.Mkdir(m.dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) launch(ctx context.Context) error {
	for _, m := range c.members {
		cmd, err := c.command(m, c.members)
		if err != nil {
			return err
		}
		cmd.Dir = m.dir
		if m.child, err = proc.StartLogged(cmd, m.logPath()); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, servers.ReadyTimeout)
	defer cancel()
	joining, ctx := errgroup.WithContext(ctx)
	for _, m := range c.members {
		joining.Go(func() error { return c.awaitJoin(ctx, m) })
	}
	return joining.Wait()
}

func (c *cluster) awaitJoin(ctx context.Context, m *member) error {
	err := m.child.Await(ctx, func(ctx context.Context) error {
		_, err := c.leads(ctx, m.addr())
		return err
	})
	if err != nil {
		return fmt.Errorf("server %s: %w\n%s", m.id, err, proc.LogTail(m.logPath()))
	}
	return nil
}

func (c *cluster) Addrs() []string {
	var addrs []string
	for _, m := range c.members {
		addrs = append(addrs, m.addr())
	}
	return addrs
}

func (c *cluster) KillLeader(ctx context.Context) (leader int, err error) {
	ctx, cancel := context.WithTimeout(ctx, servers.ReadyTimeout)
	defer cancel()
	err = proc.Poll(ctx, func(ctx context.Context) (err error) {
		leader, err = c.leader(ctx)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("find the leader of %s: %w", c.name, err)
	}
	c.members[leader].child.Kill()
	return leader, nil
}

// leader asks every member, since a deposed leader claims the title for a while.
func (c *cluster) leader(ctx context.Context) (int, error) {
	var claims []int
	for i, m := range c.members {
		if leads, err := c.leads(ctx, m.addr()); err == nil && leads {
			claims = append(claims, i)
		}
	}
	if len(claims) != 1 {
		return 0, fmt.Errorf("%d servers claim to lead", len(claims))
	}
	return claims[0], nil
}

func (c *cluster) Close() error {
	for _, m := range c.members {
		if m.child != nil {
			m.child.Kill()
		}
		for _, port := range m.ports {
			port.Release()
		}
	}
	return os.RemoveAll(c.dir)
}
