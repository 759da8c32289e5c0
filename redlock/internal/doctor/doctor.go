// Package doctor turns what the nodes told a check into findings. It asks nothing itself.
package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// Fleet is a locker's nodes and the rules that it goes by.
type Fleet struct {
	Nodes        []Node
	Quorum       int
	RejoinDelay  time.Duration
	NoQuarantine bool
}

// Node is what one node told, and what the lock's rules make of its marker.
type Node struct {
	transport.Examination
	Label     string
	InCluster bool
	// Quarantine is the time until the node votes, and QuarantineCause says why.
	Quarantine      time.Duration
	QuarantineCause error
	// Duplicate is set if another node speaks for the same server.
	Duplicate *Finding
}

// Finding is one problem. It has the fields of redlock.Finding, which describes them.
type Finding struct {
	Node            string
	Problem, Remedy string
	Unsafe          bool
}

// Diagnose returns the findings: those of each node in turn, and then the fleet's.
func (f Fleet) Diagnose() []Finding {
	var findings []Finding
	for _, n := range f.Nodes {
		for _, finding := range n.diagnose(f.looksNew()) {
			finding.Node = n.Label
			if n.Master != "" {
				finding.Problem = "on master " + n.Master + ": " + finding.Problem // the label has another address
			}
			findings = append(findings, finding)
		}
	}
	return slices.Concat(findings, f.size(), f.quarantineOff(), f.clocks())
}

// Voting is the number of nodes whose vote would count now.
func (f Fleet) Voting() int {
	voting := 0
	for _, n := range f.Nodes {
		if n.Votes() {
			voting++
		}
	}
	return voting
}

// looksNew reports a fleet that Init could found.
func (f Fleet) looksNew() bool {
	return !slices.ContainsFunc(f.Nodes, func(n Node) bool { return n.Marker == nil || !n.Marker.New })
}

func (f Fleet) size() []Finding {
	var findings []Finding
	if f.Voting() < f.Quorum {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("no quorum: %d of %d nodes can vote, and a lock needs %d", f.Voting(), len(f.Nodes), f.Quorum),
			Remedy:  "mend the nodes above",
		})
	}
	if len(f.Nodes)%2 == 0 {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("%d nodes tolerate no more failures than %d", len(f.Nodes), len(f.Nodes)-1),
			Remedy:  "use an odd number of nodes",
		})
	}
	return findings
}

func (f Fleet) quarantineOff() []Finding {
	if !f.NoQuarantine {
		return nil
	}
	return []Finding{{
		Problem: "quarantine is off, so a restart or a failover can give two holders",
		Remedy:  "leave it on outside development, or have the resource check the fencing token",
		Unsafe:  true,
	}}
}

func (f Fleet) clocks() []Finding {
	skew := f.clockSkew()
	if skew <= f.RejoinDelay/2 {
		return nil
	}
	return []Finding{{
		Problem: fmt.Sprintf("node clocks are %s apart, more than half the rejoin delay of %s, so tokens may fall after data loss",
			skew.Round(time.Millisecond), f.RejoinDelay),
		Remedy: "synchronize the clocks",
		Unsafe: true,
	}}
}

// clockSkew returns the least spread of node clocks that the measurements allow.
func (f Fleet) clockSkew() time.Duration {
	var skew time.Duration
	for _, a := range f.Nodes {
		for _, b := range f.Nodes {
			if a.RoundTrip > 0 && b.RoundTrip > 0 {
				skew = max(skew, a.ClockOffset-b.ClockOffset-(a.RoundTrip+b.RoundTrip)/2)
			}
		}
	}
	return skew
}
