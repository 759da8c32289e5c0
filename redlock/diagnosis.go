package redlock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// diagnose is pure: it turns what the nodes told Check into findings.
func (l *Locker) diagnose(exams []examination) Health {
	markers := make([]*script.Marker, len(exams))
	for i, e := range exams {
		markers[i] = e.Marker
	}
	// The next acquire admits a new fleet, so its quarantine is no obstacle.
	for i, admitted := range l.rules.WouldAdmit(markers) {
		if markers[i] != nil && !admitted {
			exams[i].health.Quarantine = markers[i].Quarantine
		}
	}

	var h Health
	for i, e := range exams {
		var findings []Finding
		switch twin := twinOf(exams, i); {
		case e.Failure != nil:
			findings = []Finding{e.failure()}
		case twin != i:
			problem, remedy := l.duplicate(i, twin)
			findings = []Finding{{Problem: problem, Remedy: remedy, Unsafe: !e.node.InCluster()}}
		default:
			findings = slices.Concat(l.judgeVoter(&e), l.oldMaster(&e), e.coverage())
		}
		for _, f := range slices.Concat(findings, e.permissions(), e.memory()) {
			if f.Node = e.health.Node; e.Master != "" {
				f.Problem = "on master " + e.Master + ": " + f.Problem // the label has only the Cluster's first address
			}
			h.Findings = append(h.Findings, f)
		}
		if h.Nodes = append(h.Nodes, e.health); e.health.Voting {
			h.Voting++
		}
	}
	h.Tolerates = h.Voting - tally.Quorum(len(exams))
	h.Findings = append(h.Findings, l.fleetFindings(h)...)
	return h
}

// twinOf returns the node that speaks for the server behind node i: the first to leave quarantine.
func twinOf(exams []examination, i int) int {
	twin := i
	for j := len(exams) - 1; j >= 0 && exams[i].Marker != nil; j-- {
		if m := exams[j].Marker; m != nil && tally.SameServer(m, exams[i].Marker) &&
			cmp.Or(cmp.Compare(exams[j].health.Quarantine, exams[twin].health.Quarantine), j-twin) < 0 {
			twin = j
		}
	}
	return twin
}

func (e *examination) failure() Finding {
	err := e.Failure.Err
	f := Finding{Problem: err.Error()}
	switch mistake, known := errors.AsType[*transport.Mistake](err); {
	case known:
		f.Problem, f.Remedy, f.Unsafe = mistake.Problem, mistake.Remedy, mistake.Unsafe
	case strings.Contains(f.Problem, "NODELIST"):
		f.Remedy, f.Unsafe = "list the same nodes as the other clients; to resize a fleet, go one node at a time, a rejoin delay apart", true
	case strings.Contains(f.Problem, "NEWFORMAT"):
		f.Remedy = "upgrade this client"
	case strings.Contains(f.Problem, "CLUSTERDOWN"), errors.Is(err, redis.ErrClusterTopologyUnhealthy):
		f.Remedy = "wait for the failover, or start the master again; redis-cli --cluster check shows what is missing"
	case e.node.InCluster() && strings.Contains(f.Problem, "NOPERM") && strings.Contains(f.Problem, "cluster"):
		f.Remedy = "grant +cluster|shards +cluster|slots"
	case !e.health.Reachable:
		f.Remedy = "start the server, or correct its address and TLS settings"
	default:
		f.Remedy = "correct the user and password, and let the user run EVAL and EVALSHA on the prefix's keys"
	}
	return f
}

// judgeVoter settles whether a node that runs the script would count.
func (l *Locker) judgeVoter(e *examination) []Finding {
	var findings []Finding
	if e.health.Quarantine > 0 {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("quarantined for another %s: %v", roundUp(e.health.Quarantine), l.quarantineCause(e.index, e.Marker.Cause)),
			Remedy:  "wait before restarting another node; the time runs from the first lock request that reaches it",
		})
	}
	blind := e.Marker.Run == ""
	if blind {
		f := Finding{Problem: "INFO is denied, so a restart from saved data, a promotion and the eviction policy go unseen", Remedy: "grant +info", Unsafe: !l.rules.Strict}
		if e.health.Version != "" {
			f.Problem = "INFO tells scripts no run_id, so a restart from saved data and a promotion go unseen"
			f.Remedy = "use a server that lets scripts call INFO, or have the resource check the fencing token"
		}
		findings = append(findings, f)
	}
	denied := slices.ContainsFunc(e.Denied, func(command string) bool { return !optional(command) })
	if e.Unwritable != "" && !denied && !e.full() {
		findings = append(findings, Finding{Problem: "it refuses writes, so it grants no lock: " + e.Unwritable, Remedy: writeRemedy(e.Unwritable)})
	}
	e.health.Voting = e.health.Quarantine == 0 && (!blind || !l.rules.Strict) && !denied && !e.full() && e.Unwritable == ""
	return findings
}

func writeRemedy(refusal string) string {
	switch {
	case strings.Contains(refusal, "NOREPLICAS"):
		return "bring its replicas back, as min-replicas-to-write demands"
	case strings.Contains(refusal, "MISCONF"):
		return "let it save to disk again, or turn saving off"
	}
	return "see the server's log"
}

func optional(command string) bool { return command == "publish" || command == "subscribe" }

func (e *examination) permissions() []Finding {
	var findings []Finding
	if needed := slices.DeleteFunc(slices.Clone(e.Denied), optional); len(needed) > 0 {
		findings = append(findings, Finding{
			Problem: "the user may not run " + strings.ToUpper(strings.Join(needed, ", ")) + " on the prefix's keys",
			Remedy:  "grant +" + strings.Join(needed, " +") + " and a key pattern for the prefix",
		})
	}
	if slices.ContainsFunc(e.Denied, optional) {
		findings = append(findings, Finding{
			Problem: "pub/sub is denied, so waiters poll, and a free lock may stand idle for 250ms",
			Remedy:  "grant +publish +subscribe and a channel pattern for the prefix",
		})
	}
	return findings
}

func (e *examination) number(field string) uint64 {
	n, _ := strconv.ParseUint(e.Info[field], 10, 64) // 0 if the node did not tell
	return n
}

func (e *examination) full() bool {
	limit := e.number("maxmemory")
	return limit > 0 && e.health.EvictionPolicy == "noeviction" && e.number("used_memory") >= limit
}

func (e *examination) memory() []Finding {
	switch {
	case e.full():
		return []Finding{{Problem: "memory is full, so it grants no lock", Remedy: "raise maxmemory, or move other data away"}}
	case e.Info["maxmemory"] != "0" && e.health.EvictionPolicy != "" && e.health.EvictionPolicy != "noeviction": // hosted servers hide their limit
		return []Finding{{
			Problem: fmt.Sprintf("maxmemory-policy %s can evict a held lock", e.health.EvictionPolicy),
			Remedy:  "set maxmemory-policy noeviction",
			Unsafe:  true,
		}}
	}
	return nil
}

func (l *Locker) fleetFindings(h Health) []Finding {
	var findings []Finding
	if h.Tolerates < 0 {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("no quorum: %d of %d nodes can vote, and a lock needs %d", h.Voting, len(l.nodes), tally.Quorum(len(l.nodes))),
			Remedy:  "mend the nodes above",
		})
	}
	if len(l.nodes)%2 == 0 {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("%d nodes tolerate no more failures than %d", len(l.nodes), len(l.nodes)-1),
			Remedy:  "use an odd number of nodes",
		})
	}
	if l.rules.NoQuarantine {
		findings = append(findings, Finding{
			Problem: "quarantine is off, so a restart can give two holders",
			Remedy:  "leave it on outside development",
			Unsafe:  true,
		})
	}
	if skew := clockSkew(h.Nodes); skew > l.rules.RejoinDelay/2 {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("node clocks are %s apart, more than half the rejoin delay of %s, so tokens may fall after data loss",
				skew.Round(time.Millisecond), l.rules.RejoinDelay),
			Remedy: "synchronize the clocks by slewing, or while no lock is held",
			Unsafe: true,
		})
	}
	return findings
}

// clockSkew returns the least spread of node clocks that the measurements allow.
func clockSkew(nodes []NodeHealth) time.Duration {
	var skew time.Duration
	for _, a := range nodes {
		for _, b := range nodes {
			if a.RoundTrip > 0 && b.RoundTrip > 0 {
				skew = max(skew, a.ClockOffset-b.ClockOffset-(a.RoundTrip+b.RoundTrip)/2)
			}
		}
	}
	return skew
}
