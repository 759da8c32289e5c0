package redlock

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/doctor"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// Health is what [Locker.Check] found. Its structs may gain fields.
type Health struct {
	// Nodes is in the order of the locker's nodes.
	Nodes []NodeHealth
	// Voting is the number of nodes whose vote would count now.
	Voting int
	// Tolerates is how many more nodes may fail. It is negative if there is no quorum.
	Tolerates int
	Findings  []Finding
}

// NodeHealth describes one node. What the node did not tell is left zero.
type NodeHealth struct {
	Node              string
	Reachable, Voting bool
	RoundTrip         time.Duration
	Version, Role     string
	EvictionPolicy    string
	Cluster           bool
	// ClockOffset is how far the node's clock is ahead of this machine's.
	ClockOffset time.Duration
	// Quarantine is the time until the node's vote counts.
	Quarantine time.Duration
}

// Finding is one problem, and what to do about it.
type Finding struct {
	// Node is empty for a problem of the whole fleet.
	Node            string
	Problem, Remedy string
	// Unsafe is set if the problem can give two holders or misordered tokens, or if the
	// fleet is not the independent masters that the lock relies on. Other problems cost
	// availability or speed.
	Unsafe bool
}

// Check examines every node, for at most the node timeout, and confirms its master as an
// acquire would. It takes no lock and starts no quarantine.
// Problems are findings; it fails only if ctx ends or the locker is closed.
func (l *Locker) Check(ctx context.Context) (Health, error) {
	if err := l.interrupted(ctx); err != nil {
		return Health{}, err
	}
	exams := l.examine(ctx)
	if err := l.interrupted(ctx); err != nil {
		return Health{}, err
	}
	return healthOf(l.applyRules(exams)), nil
}

func (l *Locker) examine(ctx context.Context) []transport.Examination {
	type answer struct {
		node int
		exam transport.Examination
	}
	bounded, cancel := context.WithTimeout(ctx, l.rules.NodeTimeout)
	defer cancel()
	defer context.AfterFunc(l.lifetime, cancel)()
	// Default go-redis clients ignore a context's deadline, so the answers are not waited for beyond it.
	answers := make(chan answer, len(l.nodes))
	exams := make([]transport.Examination, len(l.nodes))
	for i, n := range l.nodes {
		go func() { answers <- answer{i, n.Examine(bounded, !l.rules.NoQuarantine)} }()
	}
	answered := make([]bool, len(l.nodes))
	for range l.nodes {
		select {
		case a := <-answers:
			exams[a.node], answered[a.node] = a.exam, true
		case <-bounded.Done():
		}
	}
	for i, n := range l.nodes {
		if !answered[i] {
			exams[i].Failure = &script.Failure{Err: n.Silence(nil)}
		}
	}
	return exams
}

// applyRules adds to each examination what the lock's rules make of its marker.
func (l *Locker) applyRules(exams []transport.Examination) doctor.Fleet {
	markers := make([]*script.Marker, len(exams))
	for i, e := range exams {
		markers[i] = e.Marker
	}
	nodes := make([]doctor.Node, len(exams))
	// The next acquire admits a new fleet, so its quarantine is no obstacle.
	for i, admitted := range l.rules.WouldAdmit(markers) {
		nodes[i] = doctor.Node{Examination: exams[i], Label: l.nodes[i].Label, InCluster: l.nodes[i].InCluster()}
		if markers[i] != nil && !admitted {
			nodes[i].Quarantine = markers[i].Quarantine
			nodes[i].QuarantineCause = l.quarantineCause(i, markers[i].Cause)
		}
	}
	for i := range nodes {
		if twin := twinOf(nodes, i); twin != i {
			problem, remedy := l.duplicate(i, twin)
			nodes[i].Duplicate = &doctor.Finding{Problem: problem, Remedy: remedy, Unsafe: !nodes[i].InCluster}
		}
	}
	return doctor.Fleet{Nodes: nodes, Quorum: tally.Quorum(len(nodes)), RejoinDelay: l.rules.RejoinDelay, NoQuarantine: l.rules.NoQuarantine}
}

// twinOf returns the node that speaks for the server behind node i: the first to leave quarantine.
func twinOf(nodes []doctor.Node, i int) int {
	twin := i
	for j, other := range nodes {
		same := other.Marker != nil && nodes[i].Marker != nil && tally.SameServer(other.Marker, nodes[i].Marker)
		if same && cmp.Or(cmp.Compare(other.Quarantine, nodes[twin].Quarantine), j-twin) < 0 {
			twin = j
		}
	}
	return twin
}

func healthOf(fleet doctor.Fleet) Health {
	h := Health{Voting: fleet.Voting(), Tolerates: fleet.Voting() - fleet.Quorum}
	for _, n := range fleet.Nodes {
		h.Nodes = append(h.Nodes, NodeHealth{
			Node:           n.Label,
			Reachable:      n.Info != nil,
			Voting:         n.Votes(),
			RoundTrip:      n.RoundTrip,
			Version:        cmp.Or(n.Info["valkey_version"], n.Info["redis_version"]),
			Role:           strings.Replace(n.Info["role"], "slave", "replica", 1),
			EvictionPolicy: n.Info["maxmemory_policy"],
			Cluster:        n.Info["cluster_enabled"] == "1",
			ClockOffset:    n.ClockOffset,
			Quarantine:     n.Quarantine,
		})
	}
	for _, f := range fleet.Diagnose() {
		h.Findings = append(h.Findings, Finding(f))
	}
	return h
}
