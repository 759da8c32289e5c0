package stage

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// startCluster fills Nodes in the order of their slots. Replicas[i] follows Nodes[i].
func (s *Stage) startCluster() {
	var err error
	s.fleet, err = faults.StartCluster(s.ctx, s.Backend, servers.UsualShape, servers.Config{})
	s.must(err)
	s.onClose(func() { _ = s.fleet.Close() })
	shards := servers.UsualShape.Shards
	for i, master := range s.fleet.Servers[:shards] {
		s.Nodes = append(s.Nodes, s.addNode(nodeName(i), master))
		s.Replicas = append(s.Replicas, s.addNode("replica "+strconv.Itoa(i+1), s.fleet.Servers[shards+i]))
	}
	s.requireRoles()
}

// requireRoles notices a failover that a stall of the machine has caused.
func (s *Stage) requireRoles() {
	for i, master := range s.Nodes {
		replicas, err := s.fleet.Cluster.Replicas(s.ctx, master.member())
		s.must(err)
		s.Require(slices.Contains(replicas, s.Replicas[i].member()), "%s failed over by itself", master.Name)
	}
}

func (n *Node) member() *servers.Member { return n.server.(*servers.Member) }

// HoldShards keeps every master's later writes from reaching its replica, until FailOver.
func (s *Stage) HoldShards() {
	s.requireRoles()
	s.announce("hold back the replication in every shard")
	for i, replica := range s.Replicas {
		s.inject(replica.fault(faults.ReplicaLag))
		s.record(history.Fault, replica.Name, "falls behind %s: replication is held", s.Nodes[i].Name)
	}
}

// Keeper returns the first master that has the lock's key.
func (s *Stage) Keeper() *Node {
	i := -1
	arrived := s.eventually(arrivalLimit, func() bool { i = slices.IndexFunc(s.Nodes, s.Keeps); return i >= 0 })
	s.Require(arrived, "no key with %q in its name appeared on %s", lockName, names(s.Nodes))
	return s.Nodes[i]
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
	s.record(history.Repair, heir.Name, "is promoted by the Cluster, and has never seen the lock")
	if s.Contender.NeedsReplica {
		s.must(master.server.Restart(s.ctx, servers.Empty))
		s.must(s.fleet.Cluster.AwaitHealthy(s.ctx))
		s.record(history.Repair, master.Name, "comes back as a replica")
	}
}

// TryAnotherName notes whether a free lock can be had at once. A quarantine that stops
// every name lasts a TTL, so a fifth of that tells the two apart.
func (w *Worker) TryAnotherName() {
	start := time.Now()
	lease, err := w.s.takeFree(w.client, w.s.TTL/5)
	if err != nil {
		w.s.record(history.Note, w.Name, "cannot take a lock of another name")
		return
	}
	took := time.Since(start).Round(time.Millisecond)
	_ = release(w.s.ctx, lease) // at worst the key expires
	w.s.record(history.Note, w.Name, "takes a lock of another name within %v", took)
}
