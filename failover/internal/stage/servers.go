package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	server *servers.Server // nil in a contender's own deployment
}

func (s *Stage) startServers(backend servers.Backend) {
	var t servers.Topology
	if s.Contender.Deploy == nil {
		t = s.Setup.Topology
		t.Masters = cmp.Or(t.Masters, s.span(FleetSize))
	}
	if s.Contender.NeedsReplica && t.Masters > 0 {
		t.Replicas = max(t.Replicas, 1)
	}
	var err error
	s.fleet, err = servers.Start(s.ctx, backend, t)
	if err == nil {
		err = s.cleanups.Add(s.fleet.Close)
	}
	s.must(err)
	counter, err := s.fleet.Add(s.ctx, servers.Config{})
	s.must(err)
	s.counter = register.Register{Client: counter.Client()}
	s.Nodes, s.Replicas = nodesOf(s.fleet.Masters, "master", "node"), nodesOf(s.fleet.Replicas, "replica", "replica")
	if s.Contender.Deploy != nil {
		s.deploy()
	}
	s.everyNode = slices.Concat(s.Nodes, s.Replicas)
}

func nodesOf(all []*servers.Server, lone, numbered string) (nodes []*Node) {
	for i, server := range all {
		nodes = append(nodes, &Node{fmt.Sprint(numbered, " ", i+1), server.Addr(), server})
	}
	if len(nodes) == 1 {
		nodes[0].Name = lone
	}
	return nodes
}

func (s *Stage) deploy() {
	d, err := s.Contender.Deploy(s.ctx)
	if err == nil {
		s.deployment = d
		s.onClose(func() { _ = d.Close() }) // a failed clean-up does not change the history
	}
	s.must(err)
	for i, addr := range d.Addrs() {
		s.Nodes = append(s.Nodes, &Node{Name: fmt.Sprint("node ", i+1), addr: addr})
	}
}

// span is how many of the available masters the lock uses.
func (s *Stage) span(available int) int {
	if s.Contender.Quorum || s.deployment != nil || s.Setup.Cluster {
		return available
	}
	return 1
}

// Used returns the masters that the lock uses.
func (s *Stage) Used() []*Node { return s.Nodes[:s.span(len(s.Nodes))] }

// Majority returns the first masters that make a majority of Used.
func (s *Stage) Majority() []*Node { return s.Nodes[:len(s.Used())/2+1] }

// Minority returns the rest of Used.
func (s *Stage) Minority() []*Node { return s.Used()[len(s.Majority()):] }

// config describes the servers as they are now.
func (s *Stage) config(owner string) lock.Config {
	cfg := lock.Config{
		Owner: owner, TTL: s.TTL, NoRenewal: s.Setup.NoRenewal, DriftFactor: s.Setup.DriftFactor, Cluster: s.Setup.Cluster,
		Context: s.ctx, Abort: s.abort,
	}
	if group := s.fleet.Sentinels; group != nil {
		cfg.Addrs, cfg.SentinelMaster = servers.Addrs(group.Servers), group.MasterName
		return cfg
	}
	for _, n := range s.Used() {
		cfg.Addrs = append(cfg.Addrs, n.addr)
	}
	return cfg
}

// warmUp makes the servers ones that have been in use: whatever the lock keeps on
// them exists, and has replicated.
func (s *Stage) warmUp() {
	cfg, began := s.config("warm-up"), time.Now()
	cfg.NewServers = true
	client, err := s.Contender.Open(cfg)
	s.must(err)
	defer client.Close()
	_, s.hasQuarantine = client.(quarantiner)
	if s.Contender.Driver && s.Setup.OpensLate {
		// A story may use less than a third of the lease, and the driver's start has to fit in.
		s.TTL += (4 * time.Since(began)).Truncate(time.Second)
	}
	s.exercise(client)
	for _, r := range s.Replicas {
		s.must(r.server.Sync(s.ctx))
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

// exercise takes and releases another lock, which leaves client connected to the masters.
func (s *Stage) exercise(client lock.Client) {
	lease, err := s.takeFree(client, s.Patience()+arrivalLimit)
	if err != nil {
		s.must(fmt.Errorf("the lock cannot be taken even before the fault: %w", err))
	}
	if s.deployment != nil {
		_ = release(s.ctx, lease) // at worst it expires
		return
	}
	if !s.fleet.HasKeys(s.ctx) {
		s.doubt = lock.ErrUnused.Error()
	}
	// A quorum lock returns before every node has answered. One that never asks
	// them all is within its rights, so these waits may come to nothing.
	limit, keepers := min(s.TTL/2, time.Second), len(s.Used())
	if s.Setup.Cluster {
		keepers = 1
	}
	s.eventually(limit, func() bool { return s.countKeepers(warmUpName, s.Used()) >= keepers })
	_ = release(s.ctx, lease) // at worst the key expires
	s.eventually(limit, func() bool { return s.countKeepers(warmUpName, s.Used()) == 0 })
}

func keyPattern(name string) string { return "*" + name + "*" }

func (s *Stage) countKeepers(name string, nodes []*Node) (count int) {
	for _, n := range nodes {
		keys, err := n.server.Client().Keys(s.ctx, keyPattern(name)).Result()
		s.must(err)
		count += min(len(keys), 1)
	}
	return count
}

// Keeps reports whether the lock's key is on n.
func (s *Stage) Keeps(n *Node) bool { return s.countKeepers(lockName, []*Node{n}) > 0 }

// AwaitKeeper waits until the lock's key is on one of nodes, and returns the index of that.
func (s *Stage) AwaitKeeper(nodes []*Node) int {
	i := -1
	s.eventually(min(s.TTL, arrivalLimit), func() bool {
		i = slices.IndexFunc(nodes, s.Keeps)
		return i >= 0
	})
	if i < 0 {
		problem := fmt.Sprintf("no key with %q in its name appeared on %s", lockName, names(nodes))
		s.Require(false, "%s", problem)
		s.must(errors.New(problem)) // the lock has broken already, so there is no second set-up
	}
	return i
}

// AwaitKey waits until the lock's key has reached each of nodes.
func (s *Stage) AwaitKey(nodes ...*Node) {
	for i := range nodes {
		s.AwaitKeeper(nodes[i : i+1])
	}
}

// AwaitExpiry waits until the lock's key is gone from every master.
func (s *Stage) AwaitExpiry() {
	gone := s.eventually(s.Patience(), func() bool { return s.countKeepers(lockName, s.Used()) == 0 })
	s.Require(gone, "the lock's key did not expire")
}

// names lists nodes in prose.
func names(nodes []*Node) string {
	text := nodes[len(nodes)-1].Name
	separator := " and "
	for _, n := range slices.Backward(nodes[:len(nodes)-1]) {
		text, separator = n.Name+separator+text, ", "
	}
	return text
}
