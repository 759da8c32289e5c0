package stage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
)

// Kill sends SIGKILL to nodes.
func (s *Stage) Kill(nodes ...*Node) {
	s.announce("kill %s", names(nodes))
	for _, n := range nodes {
		s.inject(n.fault(faults.Kill))
		s.record(history.Fault, n.Name, "is killed (SIGKILL)")
	}
}

// KillLeader kills the leader of a contender's own deployment.
func (s *Stage) KillLeader() {
	s.announce("kill the leader")
	i, err := s.deployment.KillLeader(s.ctx)
	s.must(err)
	s.record(history.Fault, s.Nodes[i].Name, "is the leader, and is killed (SIGKILL)")
}

// RestartEmpty crashes n and starts it again without its data.
func (s *Stage) RestartEmpty(n *Node) {
	s.announce("crash %s and restart it empty", n.Name)
	s.inject(n.fault(faults.Restart))
	s.record(history.Fault, n.Name, "crashes, and restarts empty")
}

// HoldReplication keeps the first master's later writes from reaching replica.
func (s *Stage) HoldReplication(replica *Node) {
	s.announce("hold back the replication from %s to %s", s.Nodes[0].Name, replica.Name)
	s.inject(replica.fault(faults.ReplicaLag))
	s.record(history.Fault, replica.Name, "falls behind %s: replication is held", s.Nodes[0].Name)
}

// Promote makes replica take the place of the first master, which is dead. Where
// there are Sentinels, they do it. Clients opened from now on use the new master.
func (s *Stage) Promote(replica *Node) {
	s.must(replica.replica().DropReplication(s.ctx))
	s.Require(!s.Keeps(replica), "the lock reached %s although replication was held", replica.Name)
	how := "is promoted"
	if s.sentinels == nil {
		s.must(replica.server.Promote(s.ctx))
	} else {
		s.awaitSentinels(replica, s.TTL)
		how = "is promoted by the Sentinels"
	}
	s.succeed(replica, how+", and has never seen the lock")
}

// succeed puts a promoted replica in the first master's place.
func (s *Stage) succeed(replica *Node, how string) {
	s.Nodes = slices.Concat([]*Node{replica}, s.Nodes[1:])
	s.record(history.Repair, replica.Name, "%s", how)
	if s.Contender.NeedsReplica {
		s.startReplica()
		s.record(history.Repair, replica.Name, "gets a replica of its own")
	}
}

const (
	cacheHeadroom  = 1 << 20
	cacheEntrySize = 64 << 10
	// maxCacheEntries is many times what fits in the headroom.
	maxCacheEntries = 500
)

// Evict sets a memory limit on nodes and fills them with cache entries until Redis
// itself throws the lock's key out.
func (s *Stage) Evict(nodes ...*Node) {
	s.announce("fill the memory of %s", names(nodes))
	for _, n := range nodes {
		s.fill(n)
		s.record(history.Fault, n.Name, "hits maxmemory; volatile-ttl evicts the lock")
	}
}

func (s *Stage) fill(n *Node) {
	client := n.server.Client()
	info := client.InfoMap(s.ctx, "memory")
	s.must(info.Err())
	used, err := strconv.Atoi(info.Item("Memory", "used_memory"))
	s.must(err)
	s.must(client.ConfigSet(s.ctx, "maxmemory-policy", "volatile-ttl").Err())
	s.must(client.ConfigSet(s.ctx, "maxmemory", strconv.Itoa(used+cacheHeadroom)).Err())

	// The entries outlive the lock, which makes it the policy's first choice.
	entry := strings.Repeat("x", cacheEntrySize)
	var keys []string
	for s.Keeps(n) {
		s.Require(len(keys) < maxCacheEntries, "%s did not evict the lock", n.Name)
		keys = append(keys, "cache:"+strconv.Itoa(len(keys)))
		s.must(client.Set(s.ctx, keys[len(keys)-1], entry, 100*s.TTL).Err())
	}
	s.Require(len(keys) > 0, "the lock had left %s before its memory filled", n.Name)
	// The burst passes, so that the next holder's key is not evicted as well.
	s.must(client.Del(s.ctx, keys...).Err())
}
