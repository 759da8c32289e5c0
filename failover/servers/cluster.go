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

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	// Slots is the number of hash slots in every Cluster.
	Slots = 16384
	// NodeTimeout is the cluster-node-timeout of a Cluster, unless Config.Args sets another.
	NodeTimeout = 1500 * time.Millisecond
)

// Cluster is a real Redis Cluster. Roles change, also by themselves when the machine
// stalls, so ask Master and Replica each time. It is safe for concurrent use.
type Cluster struct {
	// Members has the first masters in the order of their slots, and then their replicas.
	Members []*Server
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
	members, err := f.addEach(ctx, t.Masters*(1+t.Replicas), t)
	if err != nil {
		return err
	}
	f.Cluster, f.Masters, f.Replicas = &Cluster{members}, members[:t.Masters], members[t.Masters:]
	if err := f.Cluster.form(ctx, t.Masters); err != nil {
		return fmt.Errorf("form a Cluster: %w", err)
	}
	return f.Cluster.AwaitHealthy(ctx)
}

// form takes the steps of redis-cli --cluster create.
func (c *Cluster) form(ctx context.Context, shards int) error {
	boundary := func(shard int) int { return (2*shard*Slots + shards) / (2 * shards) }
	for i, m := range c.Members {
		steps := m.client.Pipeline()
		id := steps.ClusterMyID(ctx)
		// With equal epochs the members would take seconds to settle on different ones.
		steps.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < shards {
			steps.Do(ctx, "CLUSTER", "ADDSLOTSRANGE", boundary(i), boundary(i+1)-1)
		}
		for _, other := range c.Members[:i] {
			host, port, _ := net.SplitHostPort(other.Addr())
			steps.ClusterMeet(ctx, host, port)
		}
		if _, err := steps.Exec(ctx); err != nil {
			return err
		}
		m.Cluster, m.ID = c, id.Val()
	}
	for i, replica := range c.Members[shards:] {
		// This fails until the replica has met its master.
		err := proc.Poll(ctx, func(ctx context.Context) error {
			return replica.do(ctx, "CLUSTER", "REPLICATE", c.Members[i%shards].ID)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ClusterURL returns the address for redlock.Open of the Cluster with these members.
func ClusterURL(addrs []string) string {
	return "redis+cluster://" + strings.Replace(strings.Join(addrs, "&addr="), "&", "?", 1)
}

// Master returns the running member that serves slot. If there is none, it waits for a failover.
func (c *Cluster) Master(ctx context.Context, slot int) (master *Server, err error) {
	err = proc.Poll(ctx, func(ctx context.Context) error {
		// A master that was replaced goes on claiming its slots until it hears of that.
		claimants := slices.DeleteFunc(c.running(), func(m *Server) bool { return !m.view(ctx)[m.ID].serves(slot) })
		if len(claimants) != 1 {
			return fmt.Errorf("%d running members serve slot %d", len(claimants), slot)
		}
		master = claimants[0]
		return nil
	})
	return master, err
}

// Replica returns a running member that follows master.
func (c *Cluster) Replica(ctx context.Context, master *Server) (*Server, error) {
	for _, m := range c.running() {
		if m.view(ctx)[m.ID].follows == master.ID {
			return m, nil
		}
	}
	return nil, fmt.Errorf("member %s has no replica", master.Addr())
}

// AllowFailovers says whether running replicas may replace a master by themselves.
func (c *Cluster) AllowFailovers(ctx context.Context, allow bool) (err error) {
	forbid := map[bool]string{true: "no", false: "yes"}[allow]
	for _, m := range c.running() {
		err = errors.Join(err, m.do(ctx, "CONFIG", "SET", "cluster-replica-no-failover", forbid))
	}
	return err
}

func (c *Cluster) running() []*Server {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Server) bool { return m.stopped.Load() })
}

// AwaitHealthy waits until the running members serve every slot, agree on their roles and
// suspect none among them, and until each running replica has caught up.
func (c *Cluster) AwaitHealthy(ctx context.Context) error {
	return proc.Poll(ctx, func(ctx context.Context) error {
		views := map[*Server]map[string]role{}
		for _, m := range c.running() {
			if !strings.Contains(m.client.ClusterInfo(ctx).Val(), "cluster_state:ok") {
				return fmt.Errorf("member %s does not say that its cluster_state is ok", m.Addr())
			}
			views[m] = m.view(ctx)
		}
		for m := range views {
			if err := m.agrees(ctx, views); err != nil {
				return err
			}
		}
		return nil
	})
}

// agrees compares what s says of each member with what that says of itself. One that does not
// run says nothing, and must have lost its slots.
func (s *Server) agrees(ctx context.Context, views map[*Server]map[string]role) error {
	for _, other := range s.Cluster.Members {
		seen, known := views[s][other.ID]
		own, runs := views[other][other.ID]
		if !known || seen.slots != own.slots || runs && seen != own {
			return fmt.Errorf("member %s takes %s for %+v, not %+v", s.Addr(), other.Addr(), seen, own)
		}
		if runs && views[s][s.ID].follows == other.ID {
			if err := s.caughtUp(ctx, other, 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// role is a line of CLUSTER NODES.
type role struct {
	follows   string // the ID of a replica's master
	slots     string // such as "0-5460 8192"
	suspected bool
}

func (r role) serves(slot int) bool {
	return slices.ContainsFunc(strings.Fields(r.slots), func(span string) bool {
		var first, last int
		_, _ = fmt.Sscanf(span, "%d-%d", &first, &last) // a single slot has no last
		return first <= slot && slot <= max(first, last)
	})
}

// view returns the roles that s knows of, by ID, or none if it does not answer.
func (s *Server) view(ctx context.Context) map[string]role {
	view := map[string]role{}
	for line := range strings.Lines(s.client.ClusterNodes(ctx).Val()) {
		line, _, _ = strings.Cut(line, " [") // a slot on the move is listed once more, in brackets
		fields := strings.Fields(line)       // id address flags master ping pong epoch link slots...
		view[fields[0]] = role{fields[3], strings.Join(fields[8:], " "), strings.Contains(fields[2], "fail")}
	}
	return view
}

// failOver sends CLUSTER FAILOVER to a replica, and waits until it is the master.
func (s *Server) failOver(ctx context.Context) error {
	const patience = 5 * time.Second // how long Redis pursues one such command
	var asked time.Time
	return proc.Poll(ctx, func(ctx context.Context) error {
		if s.view(ctx)[s.ID].slots != "" {
			return nil
		}
		if time.Since(asked) > patience {
			if err := s.do(ctx, "CLUSTER", "FAILOVER"); err != nil {
				return err
			}
			asked = time.Now()
		}
		return fmt.Errorf("%s is still a replica", s.Addr())
	})
}

// TakeOver makes a Cluster's replica the master at once, however far it lags, and without an election.
func (s *Server) TakeOver(ctx context.Context) error {
	return s.do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER")
}
