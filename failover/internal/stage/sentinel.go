package stage

import (
	"context"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

const (
	sentinelCount = 3
	// sentinelGroupSize has room for the master, its replica, and a replica of that one.
	sentinelGroupSize = sentinelCount + 3
	// electionLimit allows for several split votes among the Sentinels.
	electionLimit = 20 * time.Second
)

// MasterClient returns a worker that stays with the present master whatever the
// Sentinels decide, as one does that cannot hear them.
func (s *Stage) MasterClient(name string) *Worker {
	cfg := s.config(name)
	cfg.Addrs, cfg.SentinelMaster = []string{s.Nodes[0].addr}, ""
	return s.newWorker(cfg, s.nodeNames())
}

// Split silently cuts replica and the Sentinels off from the master, which lives on,
// and waits until they have replaced it.
func (s *Stage) Split(replica *Node) {
	master := s.Nodes[0]
	way, err := s.sentinels.MasterLink()
	s.must(err)
	s.must(replica.replica().Sync(s.ctx))
	s.announce("cut %s off from %s and the Sentinels", master.Name, replica.Name)
	s.inject(faults.Fault{Kind: faults.Partition, Links: []*link.Link{way}})
	s.record(history.Fault, master.Name, "is cut off from %s and the Sentinels", replica.Name)
	s.awaitSentinels(replica, electionLimit)
	s.succeed(replica, "is promoted by the Sentinels, while the old master lives on")
}

func (s *Stage) awaitSentinels(master *Node, limit time.Duration) {
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	err := s.sentinels.AwaitMaster(ctx, master.server)
	s.Require(err == nil, "the Sentinels did not fail over within %v: %v", limit, err)
}
