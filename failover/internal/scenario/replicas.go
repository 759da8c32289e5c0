package scenario

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/servers"
)

var (
	sentinels = servers.Topology{Masters: 1, Replicas: 1, Sentinels: 3}
	cluster   = servers.Topology{Masters: 3, Replicas: 1, Cluster: true}
)

var masterFailover = Scenario{
	Name:    "master-failover",
	Summary: "a master dies before the lock reaches its replica",
	Danger:  "Redis replicates after it has answered, so a promoted replica can lack a lock that was granted.",
	Defence: "A lock must be on more than one server before its holder starts. In a quorum, the lost master is one vote of five.",
	Setup:   stage.Setup{TTL: longTTL, OpensLate: true, Topology: servers.Topology{Replicas: 1}},
	Expect:  expect{corrupting, corrupting, exclusive, exclusive, exclusive},
	Story:   loseLockInFailover,
	DeployedStory: func(s *stage.Stage) {
		a, b := s.Client("A"), s.Client("B")
		begin(s, a)
		s.KillLeader()
		// B keeps trying through the election, so that the new leader gets to answer.
		b.ContendUntilAnswered()
		race(s, a, b)
		finish(s, a, b)
	},
}

var sentinelFailover = Scenario{
	Name:    "sentinel-failover",
	Summary: "the same on one master under three real Sentinels",
	Danger:  "Sentinel brings a master back, but not the writes that died with the old one.",
	Defence: "A lock that notices the promotion can wait until every forgotten lease is over.",
	// The lease has to outlast the Sentinels' election. Whether a renewal then finds the key
	// gone before the rival comes would be luck, so there is none.
	Setup:  stage.Setup{TTL: 8 * time.Second, NoRenewal: true, OpensLate: true, Topology: sentinels},
	Expect: expect{corrupting, corrupting, exclusive, corrupting, exclusive},
	Story:  loseLockInFailover,
}

var staleReplica = Scenario{
	Name:    "stale-replica",
	Summary: "one replica acknowledges WAIT 1; the other is promoted",
	Danger:  "WAIT says that some replica has the lock. It has no say in which replica is promoted.",
	Defence: "Only independent masters keep a lock whichever replica takes over.",
	Setup:   stage.Setup{TTL: longTTL, OpensLate: true, Topology: servers.Topology{Replicas: 2}},
	Expect:  expect{corrupting, corrupting, corrupting, exclusive, exclusive},
	Story:   loseLockInFailover,
}

// loseLockInFailover promotes a replica that the lock never reached: the last one, or in a
// Cluster that of the master with the key. Which master that is, is the lock's own choice.
func loseLockInFailover(s *stage.Stage) {
	a, laggards, shard := s.Client("A"), s.Replicas[s.Setup.Replicas-1:], 0
	s.Strike(faults.ReplicaLag, laggards...)
	if s.Contender.NeedsReplica && s.Setup.Replicas == 1 {
		a.Try() // refusing is how a lock that waits for its only replica survives
	} else {
		a.Take()
	}
	if a.Holds() {
		shard = s.AwaitKeeper(s.Nodes[:len(laggards)])
	}
	a.Read()
	s.Work(beat)
	s.FailOver(s.Nodes[shard], laggards[shard])
	b := s.Client("B")
	if s.Setup.Cluster {
		b.TryAnotherName()
	}
	challenge(s, a, b, beforeExpiry(s))
}

var clusterFailover = Scenario{
	Name:    "cluster-failover",
	Summary: "the same on a real Cluster of three shards",
	Danger:  "A Cluster keeps a key on one master, and replicates it as late as any other.",
	Defence: "A lock with a key on each of three masters loses one vote, and goes on with the other two.",
	Setup:   stage.Setup{TTL: longTTL, OpensLate: true, Topology: cluster},
	Expect:  expect{corrupting, corrupting, exclusive, corrupting, exclusive},
	Story:   loseLockInFailover,
}

var sentinelPartition = Scenario{
	Name:    "sentinel-partition",
	Summary: "the holder stays with a master that Sentinels replace",
	Danger:  "A master that is cut off does not know that it was replaced, and goes on renewing its holder's lease.",
	Defence: "A holder may trust a master only while the Sentinels confirm it, and the new master has to wait that trust out.",
	// The holder has to go on renewing through the election and a quarantine, whatever the machine does.
	Setup:  stage.Setup{TTL: 2 * shortTTL, Topology: sentinels},
	Expect: expect{corrupting, corrupting, corrupting, corrupting, exclusive},
	Story: func(s *stage.Stage) {
		a := s.LinkedClient("A")
		begin(s, a)
		s.Split(a, s.Replicas[0])
		b := s.Client("B")
		b.Contend(s.Patience())
		race(s, a, b)
		finish(s, a, b)
	},
}
