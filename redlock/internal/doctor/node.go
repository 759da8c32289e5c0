package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// Votes reports whether the node's vote would count now.
func (n Node) Votes() bool {
	return n.Failure == nil && n.Duplicate == nil && n.Quarantine == 0 && n.Unwritable == "" && len(n.deniedNeeds()) == 0 && !n.full()
}

func (n Node) diagnose(newFleet bool) []Finding {
	var findings []Finding
	switch {
	case n.Failure != nil:
		findings = []Finding{n.failure()}
	case n.Duplicate != nil:
		findings = []Finding{*n.Duplicate}
	default:
		findings = slices.Concat(n.quarantine(newFleet), n.writes(), n.coverage())
	}
	return slices.Concat(findings, n.permissions(), n.memory())
}

func (n Node) failure() Finding {
	if mistake, known := errors.AsType[*transport.Mistake](n.Failure.Err); known {
		return Finding{Problem: mistake.Problem, Remedy: mistake.Remedy, Unsafe: mistake.Unsafe}
	}
	f := Finding{Problem: n.Failure.Err.Error()}
	says := func(text string) bool { return strings.Contains(f.Problem, text) }
	switch {
	case says("NODELIST"):
		f.Remedy = "list the same nodes as the other clients; to resize a fleet, go one node at a time, a rejoin delay apart"
		f.Unsafe = true
	case says("SETTINGS"):
		f.Remedy = "use the rejoin delay of the other clients; to change it, stop them all and wait for that long"
		f.Unsafe = true
	case says("NEWFORMAT"):
		f.Remedy = "upgrade this client"
	case transport.ClusterIsDown(n.Failure.Err):
		f.Remedy = "wait for the failover, or start the master again; redis-cli --cluster check shows what is missing"
	case n.InCluster && says("NOPERM") && says("cluster"):
		f.Remedy = "grant +cluster|shards +cluster|slots"
	case n.Info == nil && n.InCluster:
		f.Remedy = "start the server, or correct the address that it announces, or the TLS settings"
	case n.Info == nil:
		f.Remedy = "start the server, or correct its address and TLS settings"
	case says("NOPERM"), says("ACL"), says("user executing the script"):
		f.Remedy = "let the user run EVAL and EVALSHA on the prefix's keys"
	default:
		f.Remedy = "see the server's log"
	}
	return f
}

func (n Node) quarantine(newFleet bool) []Finding {
	if n.Quarantine == 0 {
		return nil
	}
	remedy := "wait before restarting another node; the time runs from the first lock request that reaches it"
	if newFleet {
		remedy = "if these servers are new and no lock is held, run redlock init; otherwise wait, from the first lock request that reaches them"
	}
	const step = 100 * time.Millisecond
	return []Finding{{
		Problem: fmt.Sprintf("quarantined for another %s: %v", (n.Quarantine + step - 1).Truncate(step), n.QuarantineCause),
		Remedy:  remedy,
	}}
}

// writes reports a refusal of writes that no other finding explains.
func (n Node) writes() []Finding {
	if n.Unwritable == "" || len(n.deniedNeeds()) > 0 || n.full() {
		return nil
	}
	f := Finding{Problem: "it refuses writes, so it grants no lock: " + n.Unwritable, Remedy: "see the server's log"}
	switch {
	case strings.Contains(n.Unwritable, "NOREPLICAS"):
		f.Remedy = "bring its replicas back, or set min-replicas-to-write 0, which is safe for locks"
	case strings.Contains(n.Unwritable, "MISCONF"):
		f.Remedy = "let it save to disk again, or turn saving off"
	}
	return []Finding{f}
}

// coverage warns of a Cluster that would not outlive this master, whatever the count of votes says.
func (n Node) coverage() []Finding {
	if !n.NeedsFullCoverage || n.Info["connected_slaves"] != "0" {
		return nil
	}
	return []Finding{{
		Problem: "it has no replica, so if it dies, cluster-require-full-coverage stops the other masters too",
		Remedy:  "give every master a replica, or set cluster-require-full-coverage no",
	}}
}
