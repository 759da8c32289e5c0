package stage

import (
	"context"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

// electionLimit allows for several split votes among the Sentinels.
const electionLimit = 20 * time.Second

// HoldReplication keeps their masters' later writes from reaching replicas.
func (s *Stage) HoldReplication(replicas ...*Node) {
	s.requireRoles()
	s.strike(faults.Fault{Kind: faults.ReplicaLag}, replicas, "hold back the replication to %s", "falls behind its master: replication is held")
}

// Promote makes replica take the place of the first master, which is dead. Where
// there are Sentinels, they do it. Clients opened from now on use the new master.
func (s *Stage) Promote(replica *Node) {
	s.Require(!s.Keeps(replica), "the lock reached %s although replication was held", replica.Name)
	if s.fleet.Sentinels == nil {
		s.inject(faults.Fault{Kind: faults.Promote, Servers: []servers.Server{replica.server}})
		s.succeed(replica, "is promoted, and has never seen the lock")
		return
	}
	s.must(replica.replica().DropReplication(s.ctx))
	s.awaitSentinels(replica, s.TTL)
	s.succeed(replica, "is promoted by the Sentinels, and has never seen the lock")
}

// succeed puts a promoted replica in the first master's place.
func (s *Stage) succeed(replica *Node, how string) {
	s.Nodes = slices.Concat([]*Node{replica}, s.Nodes[1:])
	s.record(history.Repair, faults.Promote, replica.Name, "%s", how)
	if s.Contender.NeedsReplica {
		_, err := s.fleet.Backend.StartReplica(s.ctx, replica.server, servers.Config{})
		s.must(err)
		s.record(history.Note, "", replica.Name, "gets a replica of its own")
	}
}

// Split silently cuts the master and its client w off from replica and the Sentinels, and
// waits until they have replaced it.
func (s *Stage) Split(w *Worker, replica *Node) {
	master := s.Nodes[0]
	way, err := s.fleet.Sentinels.PeerLink()
	s.must(err)
	s.must(replica.replica().Sync(s.ctx))
	s.announce("cut %s and %s off from %s and the Sentinels", master.Name, w.Name, replica.Name)
	s.inject(faults.Fault{Kind: faults.Partition, Links: append([]*link.Link{way}, w.links...)})
	s.record(history.Fault, faults.Partition, master.Name, "is cut off, with %s, from %s and the Sentinels", w.Name, replica.Name)
	s.awaitSentinels(replica, electionLimit)
	s.succeed(replica, "is promoted by the Sentinels, while the old master lives on")
}

func (s *Stage) awaitSentinels(master *Node, limit time.Duration) {
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	err := s.fleet.Sentinels.AwaitMaster(ctx, master.server)
	s.Require(err == nil, "the Sentinels did not fail over within %v: %v", limit, err)
}

// requireRoles notices a failover in the Cluster that a stall of the machine has caused.
func (s *Stage) requireRoles() {
	if s.fleet.Cluster == nil {
		return
	}
	for i, master := range s.Nodes {
		replicas, err := s.fleet.Cluster.Replicas(s.ctx, master.server.(*servers.Member))
		s.must(err)
		s.Require(slices.Contains(replicas, s.Replicas[i].server.(*servers.Member)), "%s failed over by itself", master.Name)
	}
}

// FailOver kills a master of the Cluster, and waits until the others have put its replica in its place.
func (s *Stage) FailOver(master *Node) {
	s.requireRoles()
	shard := slices.Index(s.Nodes, master)
	heir := s.Replicas[shard]
	s.Kill(master)
	s.Require(!s.Keeps(heir), "the lock reached %s although replication was held", heir.Name)
	for _, replica := range s.Replicas {
		s.must(replica.replica().ResumeReplication(s.ctx))
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.TTL)
	defer cancel()
	err := s.fleet.Cluster.AwaitHealthy(ctx)
	s.Require(err == nil, "the Cluster did not fail over within the TTL: %v", err)
	s.Nodes = slices.Clone(s.Nodes)
	s.Nodes[shard], s.Replicas[shard] = heir, master
	s.record(history.Repair, faults.Promote, heir.Name, "is promoted by the Cluster, and has never seen the lock")
	if s.Contender.NeedsReplica {
		s.must(master.server.Restart(s.ctx, servers.Empty))
		s.must(s.fleet.Cluster.AwaitHealthy(s.ctx))
		s.record(history.Repair, faults.Kill, master.Name, "comes back as a replica")
	}
}
