package chaos

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
)

const (
	longestFault = 1500 // milliseconds, for the faults of links and of independent nodes
	every        = 5    // picks all nodes, or all clients
	clockStep    = 2 * ttl
)

// forAnyServers are in every deck.
var forAnyServers = []round{
	strike(faults.Evict, 1, every, 0, 0),
	strike(faults.DeleteKeys, 3, every, 0, 0),
	afterCalm(strike(faults.Flush, every, every, 0, 0)),
	jumpClock,
}

// forLinkedNodes need nodes that are reached through links, and can restart by themselves.
var forLinkedNodes = []round{
	afterCalm(strike(faults.Restart, every, every, 0, 0)),
	noisy(strike(faults.Kill, 1, 3, 200, longestFault)),
	noisy(strike(faults.Freeze, 1, 3, 200, longestFault)),
	noisy(strike(faults.StaleRestart, 1, every, 200, longestFault)),
	noisy(isolateClient),
	noisy(onRegister(faults.LateWrites)),
	noisy(onRegister(faults.LostAcks)),
}

var oneServerDeck = deck{
	topology: servers.Topology{Masters: 1, FakeClocks: 1},
	rounds:   slices.Concat(forAnyServers, forLinkedNodes),
	gap:      [2]int64{500, 1500}, // most rounds stop all locks, so there has to be time for some work
}

var fiveNodesDeck = deck{
	topology: servers.Topology{Masters: 5, FakeClocks: 1},
	rounds: slices.Concat(forAnyServers, forLinkedNodes, []round{
		bareMajority(faults.Kill, faults.Restart), bareMajority(faults.Partition, faults.Restart), bareMajority(faults.Partition, faults.StaleRestart),
		noisy(restartSeveral), noisy(splitViews),
	}),
	gap: [2]int64{150, 600},
}

// The nemesis lets a Cluster recover after each round.
var clusterDeck = deck{
	topology: servers.Topology{Cluster: true, Masters: 3, Replicas: 1, FakeClocks: 1},
	rounds: slices.Concat(forAnyServers, []round{
		// Before cluster-node-timeout the master comes back as the master, and after it as a replica.
		strike(faults.Kill, 1, 1, 0, 1000), strike(faults.Kill, 1, 1, 2500, 4000),
		// The longest freezes outlast both the failover and the new master's quarantine.
		strike(faults.Freeze, 1, 1, 200, 1500), strike(faults.Freeze, 1, 1, 2500, 6500),
		strike(faults.OldMaster, 1, 1, 500, 4000), strike(faults.Failover, 1, 1, 0, 0),
		killAheadOfReplica, takeOver(1), takeOver(2), takeOver(3),
		moveAndReturn, onRegister(faults.LateWrites),
	}),
	gap: [2]int64{1500, 4000}, // some rounds begin while a vote is still in quarantine, and some after it
}

// strike harms from fewest to most nodes, for from shortest to longest milliseconds.
func strike(kind faults.Kind, fewest, most int, shortest, longest int64) round {
	return func(d *dealer) []Fault {
		return []Fault{{Kind: kind, For: d.millis(shortest, longest), Nodes: d.pick(d.nodes, fewest, most)}}
	}
}

// afterCalm first gives the keys time to find holders.
func afterCalm(r round) round {
	return func(d *dealer) []Fault {
		round := r(d)
		round[0].At = d.millis(500, 1000)
		return round
	}
}

// jumpClock steps the first node's clock ahead, and later back. The guarantee excepts a jump
// together with a wipe of every node, so nothing harms the nodes for a step's length before it,
// nor until the true time has passed the latest that the node has seen.
func jumpClock(d *dealer) []Fault {
	jump := Fault{Kind: faults.ClockJump, At: clockStep, For: d.span(), Delay: clockStep, Nodes: []int{1}}
	after := onRegister(faults.LostAcks)(d)[0]
	after.At = jump.end() + clockStep - after.For/2
	return []Fault{jump, after}
}

// bareMajority hides two nodes for over a TTL, so that every lease rests on the
// other three. One of those forgets them just as the two come back. Unless it
// is kept from voting, it makes a second majority with them.
//
// Half of the clients are cut off at that moment. Otherwise a holder's renewal
// would mostly put its keys back before anybody else could take them.
func bareMajority(hide, forget faults.Kind) round {
	return func(d *dealer) []Fault {
		nodes, hidden := d.pick(d.nodes, every, every), d.millis(1000, 1300)
		wipe := Fault{Kind: forget, At: hidden, Nodes: nodes[2:3]}
		if forget == faults.StaleRestart {
			wipe.At, wipe.For = 0, hidden
		}
		absence := Fault{Kind: hide, For: hidden + time.Millisecond, Nodes: nodes[:2]}
		if hide == faults.Partition {
			absence.Clients = d.pick(clientCount, every, every)
		}
		cutOff := Fault{Kind: faults.Partition, At: hidden - time.Millisecond, For: ttl * 3 / 4, Nodes: nodes, Clients: d.pick(clientCount, 2, 2)}
		return []Fault{wipe, absence, cutOff}
	}
}

// restartSeveral rolls through the nodes faster than they can rejoin.
func restartSeveral(d *dealer) (round []Fault) {
	for _, n := range d.pick(d.nodes, 2, every) {
		round = append(round, Fault{Kind: faults.Restart, At: d.millis(0, 600), Nodes: []int{n}})
	}
	return round
}

// isolateClient keeps one client from a majority until its leases have run out.
func isolateClient(d *dealer) []Fault {
	round := strike(faults.Partition, 3, every, longestFault, longestFault)(d)
	round[0].Clients = d.pick(clientCount, 1, 1)
	return round
}

// splitViews leaves each client a majority of its own.
func splitViews(d *dealer) (round []Fault) {
	for c := range clientCount {
		round = append(round, Fault{Kind: faults.Partition, For: d.span(), Nodes: d.pick(d.nodes, 2, 2), Clients: []int{c + 1}})
	}
	return round
}

func onRegister(kind faults.Kind) round {
	return func(d *dealer) []Fault {
		return []Fault{{Kind: kind, For: d.millis(700, 1200), Clients: d.pick(clientCount, 1, 2)}}
	}
}

var noise = []faults.Kind{faults.Partition, faults.Delay, faults.LateRequests, faults.LostReplies, faults.Cut}

// noisy lays one or two faults of random links over a round.
func noisy(r round) round {
	return func(d *dealer) []Fault {
		round := r(d)
		for range 1 + d.IntN(2) {
			f := Fault{Kind: deal(d, &d.noise, noise), For: d.span(), Nodes: d.pick(d.nodes, 1, 3), Clients: d.pick(clientCount, 1, clientCount)}
			// It ends with the longest fault at the latest.
			f.At = min(d.millis(0, 600), longestFault*time.Millisecond-f.For)
			switch f.Kind {
			case faults.Delay:
				f.Delay = d.millis(5, 300)
			case faults.Cut:
				f.For = 0
			}
			round = append(round, f)
		}
		return round
	}
}

func killAheadOfReplica(d *dealer) []Fault {
	shard, lag, dead := d.pick(d.nodes, 1, 1), d.span(), d.millis(2500, 4000)
	return []Fault{{Kind: faults.ReplicaLag, For: lag + dead, Nodes: shard}, {Kind: faults.Kill, At: lag, For: dead, Nodes: shard}}
}

// takeOver promotes replicas that lag by over a TTL, and so have no live key. An election
// takes longer than a lease lasts, so only a takeover loses keys that are still held. Two
// such shards make a quorum for a second holder, unless they are kept from voting.
func takeOver(shards int) round {
	return func(d *dealer) []Fault {
		nodes, lag := d.pick(d.nodes, shards, shards), d.millis(1000, 1300)
		return []Fault{{Kind: faults.ReplicaLag, For: lag + time.Millisecond, Nodes: nodes}, {Kind: faults.Takeover, At: lag, Nodes: nodes}}
	}
}

// moveAndReturn puts two votes on one master for a while.
func moveAndReturn(d *dealer) []Fault {
	shards := d.pick(d.nodes, 2, 2)
	away := Fault{Kind: faults.Reshard, For: d.span(), Nodes: shards[:1], To: shards[1]}
	return []Fault{away, {Kind: faults.Reshard, At: away.For + d.millis(200, 4000), For: d.span(), Nodes: shards[:1], To: shards[0]}}
}
