package stage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/register"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

const (
	// FleetSize is how many masters a quorum lock gets.
	FleetSize = 5

	lockName   = "orders"
	warmUpName = "warm-up"

	// arrivalLimit bounds the wait for something that is already on its way.
	arrivalLimit = 5 * time.Second
)

// Node is a server and its lane.
type Node struct {
	Name   string
	addr   string
	server servers.Server // nil in a contender's own deployment
}

func (s *Stage) addNode(name string, srv servers.Server) *Node {
	s.addLane(name, false)
	n := &Node{name, srv.Addr(), srv}
	s.everyNode = append(s.everyNode, n)
	return n
}

func (s *Stage) startServers() {
	var starting errgroup.Group
	backend := s.Backend
	starting.Go(func() error {
		srv, err := backend.Start(s.ctx, servers.Config{})
		if err == nil {
			s.counter = register.Register{Client: srv.Client()}
		}
		return err
	})
	defer func() { s.must(starting.Wait()) }()

	if s.Setup.Cluster {
		s.startCluster()
		return
	}
	if s.Setup.Sentinels {
		var err error
		s.Backend, err = backend.Group(s.ctx, sentinelGroupSize)
		s.must(err)
	}
	s.startMasters()
	if s.Contender.Deploy != nil {
		s.deploy()
		return
	}
	replicas := s.Setup.Replicas
	if len(replicas) == 0 && s.Contender.NeedsReplica {
		replicas = []string{"replica"}
	}
	for _, name := range replicas {
		s.Replicas = append(s.Replicas, s.addNode(name, s.startReplica()))
	}
	if s.Setup.Sentinels {
		var err error
		s.sentinels, err = s.Backend.StartSentinels(s.ctx, s.Replicas[0].replica(), sentinelCount)
		s.must(err)
	}
}

func (s *Stage) startMasters() {
	n := s.Setup.Masters
	if s.Contender.Deploy != nil {
		n = 0 // its fleet only injects the faults of holders
	} else if n == 0 {
		n = s.span(FleetSize)
	}
	var err error
	s.fleet, err = faults.Start(s.ctx, s.Backend, n, servers.Config{FakeClock: s.Setup.FakeClocks})
	if _, missing := errors.AsType[*servers.UnavailableError](err); missing && s.Setup.FakeClocks {
		s.emulated = true
		s.fleet, err = faults.Start(s.ctx, s.Backend, n, servers.Config{})
	}
	s.must(err)
	s.onClose(func() { _ = s.fleet.Close() }) // only links, since the back end is the caller's
	for i, master := range s.fleet.Servers {
		name := nodeName(i)
		if n == 1 {
			name = "master"
		}
		s.Nodes = append(s.Nodes, s.addNode(name, master))
	}
}

func nodeName(i int) string { return fmt.Sprintf("node %d", i+1) }

func (s *Stage) startReplica() servers.Replica {
	replica, err := s.Backend.StartReplica(s.ctx, s.Nodes[0].server, servers.Config{})
	s.must(err)
	return replica
}

func (n *Node) fault(kind faults.Kind) faults.Fault {
	return faults.Fault{Kind: kind, Servers: []servers.Server{n.server}}
}

func (n *Node) replica() servers.Replica { return n.server.(servers.Replica) }

func (s *Stage) deploy() {
	d, err := s.Contender.Deploy(s.ctx)
	if err == nil {
		s.deployment = d
		s.onClose(func() { _ = d.Close() }) // a failed clean-up does not change the history
	}
	s.must(err)
	for i, addr := range d.Addrs() {
		s.addLane(nodeName(i), false)
		s.Nodes = append(s.Nodes, &Node{Name: nodeName(i), addr: addr})
	}
}

// Deployed reports whether the contender brought its own servers.
func (s *Stage) Deployed() bool { return s.deployment != nil }

// span is how many of the available masters the lock uses.
func (s *Stage) span(available int) int {
	if s.Contender.Quorum || s.Deployed() || s.Setup.Cluster {
		return available
	}
	return 1
}

// Used returns the masters that the lock uses.
func (s *Stage) Used() []*Node { return s.Nodes[:s.span(len(s.Nodes))] }

// Majority returns the first masters that make a majority of Used.
func (s *Stage) Majority() []*Node { return s.Nodes[:len(s.Used())/2+1] }

// config describes the servers as they are now.
func (s *Stage) config(owner string) lock.Config {
	cfg := lock.Config{Owner: owner, TTL: s.TTL, NoRenewal: s.Setup.NoRenewal, DriftFactor: s.Setup.DriftFactor}
	if s.sentinels != nil {
		cfg.Addrs, cfg.SentinelMaster = servers.Addrs(s.sentinels.Servers), s.sentinels.MasterName
		return cfg
	}
	cfg.Cluster = s.Setup.Cluster
	for _, n := range s.Used() {
		cfg.Addrs = append(cfg.Addrs, n.addr)
	}
	return cfg
}

// warmUp makes the servers ones that have been in use: whatever the lock keeps on
// them exists, and has replicated.
func (s *Stage) warmUp() {
	client, err := s.Contender.Open(s.config("warm-up"))
	s.must(err)
	defer client.Close()
	_, s.hasQuarantine = client.(quarantiner)
	_, s.driven = client.(driven)
	s.exercise(client, s.Used())
	for _, r := range s.Replicas {
		s.must(r.replica().Sync(s.ctx))
	}
}

// takeFree tries for a lock that nobody holds, until limit has passed.
func (s *Stage) takeFree(client lock.Client, limit time.Duration) (lease lock.Lease, err error) {
	s.eventually(limit, func() bool {
		ctx, cancel := context.WithTimeout(s.ctx, attemptLimit)
		defer cancel()
		lease, err = client.TryAcquire(ctx, warmUpName)
		return err == nil
	})
	return lease, err
}

// exercise takes and releases another lock, which leaves client connected to nodes.
func (s *Stage) exercise(client lock.Client, nodes []*Node) {
	lease, err := s.takeFree(client, s.Patience()+arrivalLimit)
	if err != nil {
		s.must(fmt.Errorf("the lock cannot be taken even before the fault: %w", err))
	}
	// A quorum lock returns before every node has answered. One that never asks
	// them all is within its rights, so these waits may come to nothing.
	limit := min(s.TTL/2, time.Second)
	if !s.Deployed() && len(nodes) > 0 {
		if !faults.HasKeys(s.ctx, s.fleet.Servers) {
			s.doubt = faults.ErrUnused.Error()
		}
		s.eventually(limit, func() bool { return s.countKeepers(warmUpName, nodes) == len(nodes) })
	}
	_ = release(s.ctx, lease) // at worst the key expires
	if !s.Deployed() {
		s.eventually(limit, func() bool { return s.countKeepers(warmUpName, nodes) == 0 })
	}
}

func (s *Stage) keys(name string, n *Node) []string {
	keys, err := n.server.Client().Keys(s.ctx, "*"+name+"*").Result()
	s.must(err)
	return keys
}

func (s *Stage) countKeepers(name string, nodes []*Node) (count int) {
	for _, n := range nodes {
		if len(s.keys(name, n)) > 0 {
			count++
		}
	}
	return count
}

// Keeps reports whether the lock's key is on n.
func (s *Stage) Keeps(n *Node) bool { return len(s.keys(lockName, n)) > 0 }

// AwaitKey waits until the lock's key is on all of nodes.
func (s *Stage) AwaitKey(nodes ...*Node) {
	arrived := s.eventually(min(s.TTL, arrivalLimit), func() bool { return s.countKeepers(lockName, nodes) == len(nodes) })
	s.Require(arrived, "no key with %q in its name appeared on %s", lockName, names(nodes))
}

// AwaitExpiry waits until the lock's key is gone from every master.
func (s *Stage) AwaitExpiry() {
	gone := s.eventually(s.Patience(), func() bool { return s.countKeepers(lockName, s.Used()) == 0 })
	s.Require(gone, "the lock's key did not expire")
}

// names lists nodes in prose.
func names(nodes []*Node) string {
	text := nodes[0].Name
	for i, n := range nodes[1:] {
		if i == len(nodes)-2 {
			return text + " and " + n.Name
		}
		text += ", " + n.Name
	}
	return text
}
