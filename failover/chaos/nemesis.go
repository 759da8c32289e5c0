package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// voteSlots are quorumlock's, one in each shard. Only they move, so the slot after each
// always tells where its shard is.
var voteSlots = []int{2730, 8192, 13653}

// A step is the start or the end of a fault.
type step struct {
	at    time.Duration
	fault int
	ends  bool
}

// playSchedule injects and heals every fault, and knows nothing of the lock. When
// it falls behind, it shortens no gap by more than a tenth: catching up at once
// would push a wipe closer to a clock's jump than the guarantee allows.
func (r *run) playSchedule(ctx context.Context, schedule []Fault) error {
	var steps []step
	for i, f := range schedule {
		steps = append(steps, step{f.At, i, false}, step{f.end(), i, true})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })

	heals := make([]faults.Heal, len(schedule))
	var planned time.Duration
	active := 0
	start := time.Now()
	actual := start
	for _, s := range steps {
		if !proc.Sleep(ctx, max(s.at-time.Since(start), (s.at-planned)*9/10-time.Since(actual))) {
			return ctx.Err()
		}
		planned, actual = s.at, time.Now()
		f := schedule[s.fault]
		var err error
		if s.ends {
			active--
			err = heals[s.fault](ctx)
		} else {
			active++
			if begun, acquisitions := r.log.faultBegan(f); r.Progress != nil {
				r.Progress(begun, acquisitions)
			}
			heals[s.fault], err = r.inject(ctx, f)
		}
		if err == nil && active == 0 && r.fleet.Cluster != nil {
			err = r.fleet.Cluster.AwaitHealthy(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f, err)
		}
	}
	return nil
}

// inject finds the servers and links that f has numbers for.
func (r *run) inject(ctx context.Context, f Fault) (faults.Heal, error) {
	aimed, nodes := faults.Fault{Kind: f.Kind, Delay: f.Delay, Keys: longKeys, Links: r.linksOf(f)}, f.Nodes
	if f.Kind == faults.Reshard {
		aimed.Slot, nodes = voteSlots[f.Nodes[0]-1], []int{f.To}
	}
	for _, node := range nodes {
		victims, err := r.victims(ctx, f.Kind, node)
		if err != nil {
			return nil, err
		}
		aimed.Servers = append(aimed.Servers, victims...)
	}
	return faults.Inject(ctx, aimed)
}

func (r *run) linksOf(f Fault) (links []*link.Link) {
	for _, client := range f.Clients {
		if len(f.Nodes) == 0 {
			links = append(links, r.links[client-1][0])
		}
		for _, node := range f.Nodes {
			links = append(links, r.links[client-1][node])
		}
	}
	return links
}

func (r *run) victims(ctx context.Context, kind faults.Kind, node int) ([]*servers.Server, error) {
	if r.fleet.Cluster == nil {
		return r.fleet.Masters[node-1 : node], nil
	}
	master, err := r.fleet.Cluster.Master(ctx, voteSlots[node-1]+1)
	if err != nil || !slices.Contains([]faults.Kind{faults.ReplicaLag, faults.Failover, faults.Takeover, faults.OldMaster}, kind) {
		return []*servers.Server{master}, err
	}
	replica, err := r.fleet.Cluster.Replica(ctx, master)
	if kind == faults.OldMaster {
		return []*servers.Server{master, replica}, err
	}
	return []*servers.Server{replica}, err
}
