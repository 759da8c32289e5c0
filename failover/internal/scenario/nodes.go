package scenario

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/servers"
)

var fiveMasters = stage.Setup{TTL: shortTTL, Topology: servers.Topology{Masters: stage.FleetSize}}

var minorityDown = Scenario{
	Name:    "minority-down",
	Summary: "two of five nodes die, the single lock's among them",
	Danger:  "A lock on one master is down whenever that master is.",
	Defence: "A quorum of five carries on with any three.",
	Setup:   fiveMasters,
	Expect:  expect{unavailable, unavailable, unavailable, exclusive, exclusive},
	Story:   func(s *stage.Stage) { lockWithout(s, s.Nodes[:2]) },
}

var majorityDown = Scenario{
	Name:    "majority-down",
	Summary: "three of five nodes die",
	Danger:  "Without its master, or without a majority, a lock can be granted to nobody.",
	Defence: "Refusing is the right answer here: it gives up availability to keep exclusion.",
	Setup:   fiveMasters,
	Expect:  expect{unavailable, unavailable, unavailable, unavailable, unavailable},
	Story:   func(s *stage.Stage) { lockWithout(s, s.Nodes[:3]) },
}

func lockWithout(s *stage.Stage, victims []*stage.Node) {
	a, b := s.Client("A"), s.Client("B")
	turn(s, a)
	s.Strike(faults.Kill, victims...)
	if a.Await(s.Patience()) {
		a.Read()
		challenge(s, a, b, beforeExpiry(s))
	}
}

var nodeRestart = Scenario{
	Name:    "node-restart",
	Summary: "held on three of five; one of them restarts empty",
	Danger:  "A node that has forgotten its vote can vote again, and so let a second holder in.",
	Defence: "Quarantine keeps such a node out until what it forgot would have expired.",
	// Restarting a container can take seconds, and must be over before the first renewal.
	Setup:  stage.Setup{TTL: 3 * longTTL, OpensLate: true},
	Expect: onlyOurs,
	Story: func(s *stage.Stage) {
		a := s.ClientOn("A", s.Majority())
		begin(s, a)
		s.Strike(faults.Restart, s.Nodes[0])
		challenge(s, a, s.Client("B"), beforeRenewal(s))
	},
}

var eviction = Scenario{
	Name:    "eviction",
	Summary: "maxmemory with volatile-ttl evicts the held key",
	Danger:  "To a full Redis a lock is a cache entry that is about to expire.",
	Defence: "A node must also note its vote where eviction does not reach, or run with noeviction.",
	Setup:   stage.Setup{TTL: longTTL},
	Expect:  onlyOurs,
	Story: func(s *stage.Stage) {
		a, b := s.Client("A"), s.Client("B")
		begin(s, a)
		s.AwaitKey(s.Majority()...)
		s.Strike(faults.Evict, s.Majority()...)
		challenge(s, a, b, beforeRenewal(s))
	},
}

// drifting has a drift factor twenty times the usual one, so that it can be seen.
// Its TTL leaves two overlapping holders more than a second, which a busy machine keeps to.
var drifting = stage.Setup{TTL: 6 * time.Second, NoRenewal: true, DriftFactor: 0.2, Topology: servers.Topology{FakeClocks: stage.FleetSize}}

var driftWithinBudget = Scenario{
	Name:    "drift-within-budget",
	Summary: "server clocks run 18% fast; the lock allows for 20%",
	Danger:  "A fast server clock ends a lease early, even for a holder that finishes within its TTL.",
	Defence: "An allowance for drift makes the holder stop earlier still.",
	Setup:   drifting,
	Expect:  quorums,
	Story:   func(s *stage.Stage) { outrunLease(s, 1.18, s.TTL) },
}

var driftBeyondBudget = Scenario{
	Name:    "drift-beyond-budget",
	Summary: "server clocks run 100% fast; the lock allows for 20%",
	Danger:  "Plain Redlock assumes a bound on clock drift. Beyond it, two leases are valid at once.",
	Defence: "A node must not free a lock by its own clock alone.",
	Setup:   drifting,
	Expect:  onlyOurs,
	Story:   func(s *stage.Stage) { outrunLease(s, 2, s.TTL*3/4) },
}

// outrunLease speeds the servers' clocks up under a holder that is done within work.
func outrunLease(s *stage.Stage, rate float64, work time.Duration) {
	a, b := s.Client("A"), s.Client("B")
	a.Take()
	a.Read()
	s.AwaitKey(s.Used()...)
	s.SpeedClocks(rate)
	if !b.Contend(time.Duration(float64(s.TTL) / rate)) {
		// A server's clock changes pace when it next reads it, which on a busy
		// machine is later than it was told to.
		s.AwaitExpiry()
		b.Contend(beat)
	}
	race(s, a, b)
	a.RequireYounger(work)
	finish(s, a, b)
}

var clockJump = Scenario{
	Name:    "clock-jump",
	Summary: "held on three of five; the clock of one jumps ahead",
	Danger:  "Redis expires keys by its wall clock, so a jump ends one vote early and frees it for a second holder.",
	Defence: "A node must not free a lock by its own clock alone.",
	Setup:   stage.Setup{TTL: longTTL, Topology: servers.Topology{FakeClocks: 1}},
	Expect:  onlyOurs,
	Story: func(s *stage.Stage) {
		a, b := s.ClientOn("A", s.Majority()), s.Client("B")
		begin(s, a)
		s.JumpClock(s.Nodes[0], time.Minute)
		challenge(s, a, b, beforeRenewal(s))
	},
}
