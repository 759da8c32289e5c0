package stage

import (
	"context"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// electionLimit allows for several split votes among the Sentinels.
const electionLimit = 20 * time.Second

// FailOver kills master, and has heir take its place: through the Cluster or the Sentinels
// if there are any, or else by hand. Clients opened from now on use the new master.
func (s *Stage) FailOver(master, heir *Node) {
	s.Strike(faults.Kill, master)
	s.Require(!s.Keeps(heir), "the lock reached %s although replication was held", heir.Name)
	by := ""
	switch {
	case s.fleet.Cluster != nil:
		for _, replica := range s.Replicas {
			s.must(replica.server.ResumeReplication(s.ctx))
		}
		by = " by the Cluster"
		s.awaitElection(s.TTL, s.fleet.Cluster.AwaitHealthy)
	case s.fleet.Sentinels != nil:
		by = " by the Sentinels"
		s.awaitElection(s.TTL, func(ctx context.Context) error { return s.fleet.Sentinels.AwaitMaster(ctx, heir.server) })
	default:
		s.inject(faults.Fault{Kind: faults.Promote, Servers: []*servers.Server{heir.server}})
	}
	s.succeed(master, heir, by+", and has never seen the lock")
}

// Split silently cuts the master and its client w off from replica and the Sentinels, and
// waits until they have replaced it.
func (s *Stage) Split(w *Worker, replica *Node) {
	master, group := s.Nodes[0], s.fleet.Sentinels
	if group.PeerLink == nil {
		s.must(servers.UnavailableError("a partition between servers in containers is not available: install redis-server and use the process back end"))
	}
	s.must(replica.server.Sync(s.ctx))
	s.announce("cut %s and %s off from %s and the Sentinels", master.Name, w.Name, replica.Name)
	s.inject(faults.Fault{Kind: faults.Partition, Links: append(w.links, group.PeerLink)})
	s.record(history.Fault, faults.Partition, master.Name, "is cut off, with %s, from %s and the Sentinels", w.Name, replica.Name)
	s.awaitElection(electionLimit, func(ctx context.Context) error { return group.AwaitMaster(ctx, replica.server) })
	s.succeed(master, replica, " by the Sentinels, while the old master lives on")
}

func (s *Stage) awaitElection(limit time.Duration, await func(context.Context) error) {
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	err := await(ctx)
	s.Require(err == nil, "no failover came within %v: %v", limit, err)
}

// succeed puts a promoted replica in its master's place.
func (s *Stage) succeed(master, heir *Node, how string) {
	s.Nodes = slices.Clone(s.Nodes) // the workers keep the old list
	s.Nodes[slices.Index(s.Nodes, master)] = heir
	s.record(history.Repair, faults.Promote, heir.Name, "is promoted%s", how)
	switch {
	case !s.Contender.NeedsReplica:
	case s.fleet.Cluster != nil:
		s.must(master.server.Do(s.ctx, servers.Empty))
		s.must(s.fleet.Cluster.AwaitHealthy(s.ctx))
		s.record(history.Repair, faults.Kill, master.Name, "comes back as a replica")
	default:
		_, err := s.fleet.AddReplica(s.ctx, heir.server)
		s.must(err)
		s.record(history.Note, "", heir.Name, "gets a replica of its own")
	}
}

// requireRoles notices a failover in the Cluster that a stall of the machine has caused.
func (s *Stage) requireRoles() {
	if s.fleet.Cluster == nil {
		return
	}
	for i, master := range s.Nodes {
		replica, _ := s.fleet.Cluster.Replica(s.ctx, master.server) // one that was replaced has none
		s.Require(replica == s.Replicas[i].server, "%s failed over by itself", master.Name)
	}
}
