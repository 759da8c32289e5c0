package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// In a Cluster, a Fault's nodes are shards, and mean whichever member has the role just then.
const (
	replicaLag = Kind(faults.ReplicaLag)
	failover   = Kind(faults.Failover)
	takeover   = Kind(faults.Takeover)
	reshard    = Kind(faults.Reshard)
)

const shardCount = 3

// voteSlots are redlock's, one in each shard. Only they move, so the slot after each
// always tells where its shard is.
var voteSlots = [shardCount]int{2730, 8192, 13653}

// newClusterSchedule is newSchedule for a Cluster.
//
// The nemesis lets the Cluster recover after each round, and a master that restarts refuses
// writes for 2 s. No round wipes more than one shard, so within a rejoin delay one keeps its data.
func newClusterSchedule(seed int64, length time.Duration) []Fault {
	d := &dealer{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	faults := []Fault{}
	for now := time.Second; ; {
		// Some rounds begin while a vote is still in quarantine, and some after it.
		start := now + d.millis(1500, 4000)
		round := deal(d, &d.rounds, clusterRounds)(d)
		for i := range round {
			round[i].At += start
			now = max(now, round[i].end())
		}
		if now > length {
			return faults
		}
		faults = append(faults, round...)
	}
}

// These rounds return their faults in order.
var clusterRounds = []round{
	// Before cluster-node-timeout the master comes back as the master, and after it as a replica.
	masterFault(kill, 0, 1000), masterFault(kill, 2500, 4000),
	// The longest freezes outlast both the failover and the new master's quarantine.
	masterFault(freeze, 200, 1500), masterFault(freeze, 2500, 6500),
	masterFault(failover, 0, 0),
	killAheadOfReplica,
	takeOver(1), takeOver(2), takeOver(3),
	moveAndReturn, moveAndReturn,
	registerFault(lateWrites),
}

func masterFault(kind Kind, shortest, longest int64) round {
	return func(d *dealer) []Fault {
		return []Fault{{Kind: kind, For: d.millis(shortest, longest), Nodes: d.pick(shardCount, 1, 1)}}
	}
}

func killAheadOfReplica(d *dealer) []Fault {
	shard, lag, dead := d.pick(shardCount, 1, 1), d.span(), d.millis(2500, 4000)
	return []Fault{{Kind: replicaLag, For: lag + dead, Nodes: shard}, {Kind: kill, At: lag, For: dead, Nodes: shard}}
}

// takeOver promotes replicas that lag by over a TTL, and so have no live key. An election
// takes longer than a lease lasts, so only this round loses keys that are still held. Two
// such shards make a quorum for a second holder, unless they are kept from voting.
func takeOver(shards int) round {
	return func(d *dealer) []Fault {
		nodes, lag := d.pick(shardCount, shards, shards), d.millis(1000, 1300)
		return []Fault{{Kind: replicaLag, For: lag + time.Millisecond, Nodes: nodes}, {Kind: takeover, At: lag, Nodes: nodes}}
	}
}

// moveAndReturn puts two votes on one master for a while.
func moveAndReturn(d *dealer) []Fault {
	shards := d.pick(shardCount, 2, 2)
	away := Fault{Kind: reshard, For: d.span(), Nodes: shards[:1], To: shards[1]}
	return []Fault{away, {Kind: reshard, At: away.For + d.millis(200, 4000), For: d.span(), Nodes: shards[:1], To: shards[0]}}
}

// startCluster starts a Cluster and, last, the register's server.
func startCluster(ctx context.Context) (*faults.Fleet, error) {
	f, err := faults.StartCluster(ctx, nil, servers.Shape{Shards: shardCount, Replicas: 1}, servers.Config{})
	if err != nil {
		return nil, err
	}
	register, err := f.Backend.Start(ctx, servers.Config{})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.Servers = append(f.Servers, register)
	return f, nil
}

// aimAtCluster finds the members that f is for.
func (n *nemesis) aimAtCluster(ctx context.Context, f Fault) (faults.Fault, error) {
	aimed, shards := faults.Fault{Kind: faults.Kind(f.Kind)}, f.Nodes
	if f.Kind == reshard {
		aimed.Slot, shards = voteSlots[f.Nodes[0]-1], []int{f.To}
	}
	for _, shard := range shards {
		member, err := n.fleet.Cluster.Master(ctx, voteSlots[shard-1]+1)
		if err != nil {
			return aimed, err
		}
		if f.Kind == replicaLag || f.Kind == failover || f.Kind == takeover {
			replicas, err := n.fleet.Cluster.Replicas(ctx, member)
			if len(replicas) == 0 {
				return aimed, errors.Join(fmt.Errorf("shard %d has no replica", shard), err)
			}
			member = replicas[0]
		}
		aimed.Servers = append(aimed.Servers, member)
	}
	return aimed, nil
}
