package servers

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// failoverPatience is how long Redis pursues one CLUSTER FAILOVER.
const failoverPatience = 5 * time.Second

// Member is a server of a Cluster, and a Replica while it follows a master. After
// Restart it has its old ID, slots and master.
type Member struct {
	Server
	Lockout // members find each other by gossip, past any link
	ID      string

	Cluster *Cluster
	stopped atomic.Bool // killed or paused, so there is no use in asking it
}

// Kill implements Server.
func (m *Member) Kill(ctx context.Context) error {
	m.stopped.Store(true)
	return m.Server.Kill(ctx)
}

// Pause implements Server.
func (m *Member) Pause(ctx context.Context) error {
	m.stopped.Store(true)
	return m.Server.Pause(ctx)
}

// Resume implements Server.
func (m *Member) Resume(ctx context.Context) error { return m.started(m.Server.Resume(ctx)) }

// Restart implements Server.
func (m *Member) Restart(ctx context.Context, data Data) error {
	m.stopped.Store(true)
	return m.started(m.Server.Restart(ctx, data))
}

func (m *Member) started(err error) error {
	if err == nil {
		m.stopped.Store(false)
	}
	return err
}

// Promote sends CLUSTER FAILOVER to a replica, and waits until it is the master.
func (m *Member) Promote(ctx context.Context) error {
	var asked time.Time
	return proc.Poll(ctx, func(ctx context.Context) error {
		view, err := m.view(ctx)
		if err != nil || view[m.ID].follows == "" {
			return err
		}
		if time.Since(asked) > failoverPatience {
			if err := m.cmd(ctx, "FAILOVER"); err != nil {
				return err
			}
			asked = time.Now()
		}
		return fmt.Errorf("%s is still a replica", m.Addr())
	})
}

// TakeOver makes a replica the master at once, however far it lags, and without an election.
func (m *Member) TakeOver(ctx context.Context) error { return m.cmd(ctx, "FAILOVER", "TAKEOVER") }

// Sync implements Replica.
func (m *Member) Sync(ctx context.Context) error {
	return proc.Poll(ctx, func(ctx context.Context) error {
		view, err := m.view(ctx)
		if err != nil {
			return err
		}
		for _, master := range m.Cluster.Members {
			if master.ID == view[m.ID].follows {
				return caughtUp(ctx, m.Client(), master, 1)
			}
		}
		return fmt.Errorf("%s is no replica", m.Addr())
	})
}

// cmd runs a subcommand of CLUSTER.
func (m *Member) cmd(ctx context.Context, args ...any) error {
	return Control{m.Client()}.do(ctx, append([]any{"CLUSTER"}, args...)...)
}

// role is a line of CLUSTER NODES.
type role struct {
	follows   string // the ID of a replica's master
	suspected bool
	epoch     int
	slots     []span
}

type span struct{ first, last int }

func (r role) serves(slot int) bool {
	return slices.ContainsFunc(r.slots, func(s span) bool { return s.first <= slot && slot <= s.last })
}

// view returns the roles that m knows of, by ID.
func (m *Member) view(ctx context.Context) (map[string]role, error) {
	nodes, err := m.Client().ClusterNodes(ctx).Result()
	if err != nil {
		return nil, fmt.Errorf("CLUSTER NODES on %s: %w", m.Addr(), err)
	}
	view := map[string]role{}
	for line := range strings.Lines(nodes) {
		// id address flags master ping pong epoch link slots...
		fields := strings.Fields(line)
		r := role{follows: strings.Trim(fields[3], "-"), suspected: strings.Contains(fields[2], "fail")}
		r.epoch, _ = strconv.Atoi(fields[6])
		for _, text := range fields[8:] {
			var s span
			// A slot on the move is listed once more, in brackets, and matches nothing.
			switch n, _ := fmt.Sscanf(text, "%d-%d", &s.first, &s.last); n {
			case 1:
				r.slots = append(r.slots, span{s.first, s.first})
			case 2:
				r.slots = append(r.slots, s)
			}
		}
		view[fields[0]] = r
	}
	return view, nil
}
