package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	// Slots is the number of hash slots in every Cluster.
	Slots = 16384
	// NodeTimeout is the cluster-node-timeout of a Cluster, unless Config.Args sets another.
	NodeTimeout = 1500 * time.Millisecond
)

// Cluster is a real Redis Cluster. Roles change, also by themselves when the machine
// stalls, so ask Master and Replicas each time. It is safe for concurrent use.
type Cluster struct {
	// Members has the first masters in the order of their slots, and then their replicas.
	Members []*Member
}

// startCluster splits the slots evenly, and returns once the Cluster is healthy.
func (f *Fleet) startCluster(ctx context.Context, t Topology) error {
	t.Config.Args = append([]string{
		"--cluster-enabled", "yes", "--cluster-node-timeout", strconv.FormatInt(NodeTimeout.Milliseconds(), 10),
		// CLUSTER SLOTS leaves a replica out until it has been sent something.
		"--repl-ping-replica-period", "1",
		// A replica may take over however long a fault has kept it behind, and stays with its shard.
		"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
	}, t.Config.Args...)
	n := t.Masters * (1 + t.Replicas)
	group, err := f.Backend.Group(ctx, n)
	if err != nil {
		return err
	}
	started, err := f.startEach(ctx, group, n, t)
	if err != nil {
		return err
	}
	f.Cluster = new(Cluster)
	for i, s := range started {
		id, err := s.Client().ClusterMyID(ctx).Result()
		if err != nil {
			return fmt.Errorf("CLUSTER MYID on %s: %w", s.Addr(), err)
		}
		m := &Member{Server: s, Lockout: Lockout{s.Client()}, ID: id, Cluster: f.Cluster}
		f.Cluster.Members = append(f.Cluster.Members, m)
		if i < t.Masters {
			f.Masters = append(f.Masters, m)
		} else {
			f.Replicas = append(f.Replicas, m)
		}
	}
	if err := f.Cluster.form(ctx, t.Masters); err != nil {
		return fmt.Errorf("form a Cluster: %w", err)
	}
	return f.Cluster.AwaitHealthy(ctx)
}

// form takes the steps of redis-cli --cluster create.
func (c *Cluster) form(ctx context.Context, shards int) error {
	for i, m := range c.Members {
		// With equal epochs the members would take seconds to settle on different ones.
		err := m.cmd(ctx, "SET-CONFIG-EPOCH", i+1)
		if err == nil && i < shards {
			boundary := func(shard int) int { return (2*shard*Slots + shards) / (2 * shards) }
			err = m.Client().ClusterAddSlotsRange(ctx, boundary(i), boundary(i+1)-1).Err()
		}
		if err != nil {
			return err
		}
	}
	for i, m := range c.Members {
		for _, other := range c.Members[:i] {
			host, port, _ := net.SplitHostPort(other.Addr())
			if err := m.cmd(ctx, "MEET", host, port); err != nil {
				return err
			}
		}
	}
	for i, replica := range c.Members[shards:] {
		// This fails until the replica has met its master.
		err := proc.Poll(ctx, func(ctx context.Context) error { return replica.cmd(ctx, "REPLICATE", c.Members[i%shards].ID) })
		if err != nil {
			return err
		}
	}
	return nil
}

// Options returns go-redis's default options for a client of the Cluster.
func (c *Cluster) Options() *redis.ClusterOptions {
	return &redis.ClusterOptions{Addrs: Addrs(c.Members), Password: c.Members[0].Client().Options().Password}
}

// ClusterURL returns the address for redlock.Open of the Cluster with these members.
func ClusterURL(addrs []string) string {
	return "redis+cluster://" + strings.Replace(strings.Join(addrs, "&addr="), "&", "?", 1)
}

// Master returns the running member that serves slot. If there is none, it waits for a failover.
func (c *Cluster) Master(ctx context.Context, slot int) (master *Member, err error) {
	err = proc.Poll(ctx, func(ctx context.Context) error {
		roles, err := c.roles(ctx)
		if err != nil {
			return err
		}
		master = nil
		for m, r := range roles {
			// A master that was replaced goes on claiming its slots until it hears of a higher epoch.
			if r.serves(slot) && (master == nil || r.epoch > roles[master].epoch) {
				master = m
			}
		}
		if master == nil {
			return fmt.Errorf("no running member serves slot %d", slot)
		}
		return nil
	})
	return master, err
}

// Replicas returns the running members that follow master.
func (c *Cluster) Replicas(ctx context.Context, master *Member) ([]*Member, error) {
	roles, err := c.roles(ctx)
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return roles[m].follows != master.ID }), err
}

// AllowFailovers says whether running replicas may replace a master by themselves.
func (c *Cluster) AllowFailovers(ctx context.Context, allow bool) error {
	forbid := map[bool]string{true: "no", false: "yes"}[allow]
	for _, m := range c.running() {
		if err := m.Client().ConfigSet(ctx, "cluster-replica-no-failover", forbid).Err(); err != nil {
			return fmt.Errorf("member %s: %w", m.Addr(), err)
		}
	}
	return nil
}

// roles returns what each running member says of itself.
func (c *Cluster) roles(ctx context.Context) (map[*Member]role, error) {
	roles := map[*Member]role{}
	for _, m := range c.running() {
		view, err := m.view(ctx)
		if err != nil {
			return nil, err
		}
		roles[m] = view[m.ID]
	}
	return roles, nil
}

func (c *Cluster) running() []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return m.stopped.Load() })
}

// AwaitHealthy waits until the running members serve every slot, agree on their roles and
// suspect none among them, and until each running replica has caught up.
func (c *Cluster) AwaitHealthy(ctx context.Context) error {
	return proc.Poll(ctx, func(ctx context.Context) error {
		roles, err := c.roles(ctx)
		if err != nil {
			return err
		}
		served := 0
		for m, r := range roles {
			if err := m.agrees(ctx, roles); err != nil {
				return err
			}
			for _, span := range r.slots {
				served += span.last - span.first + 1
			}
		}
		if served != Slots {
			return fmt.Errorf("the running masters serve %d slots of %d", served, Slots)
		}
		return nil
	})
}

func (m *Member) agrees(ctx context.Context, roles map[*Member]role) error {
	info, err := m.Client().ClusterInfo(ctx).Result()
	if err == nil && !strings.Contains(info, "cluster_state:ok") {
		err = errors.New("its cluster_state is not ok")
	}
	if err != nil {
		return fmt.Errorf("member %s: %w", m.Addr(), err)
	}
	view, err := m.view(ctx)
	if err != nil {
		return err
	}
	for other, own := range roles {
		seen, known := view[other.ID]
		if !known || seen.suspected || seen.follows != own.follows || !slices.Equal(seen.slots, own.slots) {
			return fmt.Errorf("member %s takes %s for %+v, not %+v", m.Addr(), other.Addr(), seen, own)
		}
		if roles[m].follows == other.ID {
			if err := caughtUp(ctx, m.Client(), other, 1); err != nil {
				return err
			}
		}
	}
	return nil
}
