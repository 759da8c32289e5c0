package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

// A nemesis plays a schedule on a fleet. It knows nothing of the clients' lock.
type nemesis struct {
	fleet    *faults.Fleet             // the lock's nodes, and last the register's server
	links    [clientCount][]*link.Link // from each client to each of them
	schedule []Fault
}

// A step is the start or the end of a fault.
type step struct {
	at    time.Duration
	fault int
	ends  bool
}

// play injects and heals every fault, and calls began as each one starts. When
// it falls behind, it shortens no gap by more than a tenth: catching up at once
// would push restarts closer together than the lock's conditions allow.
func (n *nemesis) play(ctx context.Context, began func(Fault)) error {
	var steps []step
	for i, f := range n.schedule {
		steps = append(steps, step{f.At, i, false}, step{f.end(), i, true})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })

	heals := make([]faults.Heal, len(n.schedule))
	var planned time.Duration
	active := 0
	start := time.Now()
	actual := start
	for _, s := range steps {
		if !sleep(ctx, max(s.at-time.Since(start), (s.at-planned)*9/10-time.Since(actual))) {
			return ctx.Err()
		}
		planned, actual = s.at, time.Now()
		f := n.schedule[s.fault]
		var err error
		if s.ends {
			active--
			err = heals[s.fault](ctx)
		} else {
			active++
			began(f)
			heals[s.fault], err = n.inject(ctx, f)
		}
		if err == nil && active == 0 && n.fleet.Cluster != nil {
			err = n.fleet.Cluster.AwaitHealthy(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f, err)
		}
	}
	return nil
}

func (n *nemesis) inject(ctx context.Context, f Fault) (faults.Heal, error) {
	if _, onRegister := ofRegister[f.Kind]; onRegister || n.fleet.Cluster == nil {
		return n.fleet.Inject(ctx, n.aim(f))
	}
	aimed, err := n.aimAtCluster(ctx, f)
	if err != nil {
		return nil, err
	}
	return n.fleet.Inject(ctx, aimed)
}

// registerAt is the index of the register's server, and so the number of the lock's servers.
func (n *nemesis) registerAt() int { return len(n.fleet.Servers) - 1 }

// aim finds the servers and links that f has numbers for.
func (n *nemesis) aim(f Fault) faults.Fault {
	aimed, targets := faults.Fault{Kind: faults.Kind(f.Kind), Delay: f.Delay}, f.Nodes
	if kind, ok := ofRegister[f.Kind]; ok {
		aimed.Kind, targets = kind, []int{n.registerAt() + 1}
	}
	for _, target := range targets {
		aimed.Servers = append(aimed.Servers, n.fleet.Servers[target-1])
		for _, client := range f.Clients {
			aimed.Links = append(aimed.Links, n.links[client-1][target-1])
		}
	}
	return aimed
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
