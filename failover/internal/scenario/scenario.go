// Package scenario holds the stories. Each injects one fault and declares what it
// expects of each lock; none of them judges its own run.
package scenario

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// Scenario is one story.
type Scenario struct {
	Name, Summary string
	// Danger is how the fault breaks a lock, and Defence what it takes to hold.
	Danger, Defence string
	Setup           stage.Setup
	Expect          expect
	Story           func(*stage.Stage)
	// DeployedStory is the story for a lock that brings its own servers, if there is one.
	DeployedStory func(*stage.Stage)
}

// All returns the scenarios, ending with the one that no lease survives.
func All() []Scenario {
	return []Scenario{
		masterFailover, sentinelFailover, clusterFailover, staleReplica, sentinelPartition,
		minorityDown, majorityDown, nodeRestart, eviction, driftWithinBudget, driftBeyondBudget, clockJump,
		lateRelease, twoStepRelease, lateRenewal, lateGrant, twoOfFive, splitVote,
		holderPartitioned, slowWork, slowGrant, holderCrash, processPause,
	}
}

// expect has the outcomes of naive, single, single-wait, redsync and redlock, in that order.
type expect [5]lock.Outcome

// The most common expectations, named for the locks that hold.
var (
	everyLock = expect{exclusive, exclusive, exclusive, exclusive, exclusive}
	quorums   = expect{corrupting, corrupting, corrupting, exclusive, exclusive}
	onlyOurs  = expect{corrupting, corrupting, corrupting, corrupting, exclusive}
)

var (
	exclusive   = lock.Outcome{Verdict: history.Exclusive, Data: history.Intact}
	unavailable = lock.Outcome{Verdict: history.Unavailable, Data: history.Intact}
	stuck       = lock.Outcome{Verdict: history.Stuck, Data: history.Intact}
	corrupting  = lock.Outcome{Verdict: history.TwoHolders, Data: history.Corrupted}
	fencedOff   = lock.Outcome{Verdict: history.TwoHolders, Data: history.Intact}
)

const (
	// longTTL is for stories in which nothing is meant to expire.
	longTTL = 10 * time.Second
	// shortTTL is for stories that wait for an expiry, and outlasts a busy machine's stalls.
	shortTTL = 1500 * time.Millisecond
	// beat is a stretch of work long enough to be seen on a timeline.
	beat = 150 * time.Millisecond
	// turnLeases keeps one stall of the machine from passing for leases that are of no use.
	turnLeases = 3
)

// begin has w take the lock and start its update.
func begin(s *stage.Stage, w *stage.Worker) {
	w.Take()
	w.Read()
	s.Work(beat)
}

// update has w, if it is inside, increment the counter. Its losing the lock
// meanwhile is no part of any story, and would hide a lost update.
func update(s *stage.Stage, w *stage.Worker) {
	if !w.Holds() {
		return
	}
	w.Read()
	s.Work(beat)
	w.Write()
	s.Require(w.Holds(), "%s lost its lease in the middle of a short update", w.Name)
}

// turn has w wait for the lock and use it, unless it has made its update already.
func turn(s *stage.Stage, w *stage.Worker) {
	for range turnLeases {
		if w.Wrote || !w.Await(s.Patience()) {
			return
		}
		update(s, w)
		w.Leave()
	}
}

// race is the heart of most stories. The holder has read the counter and the rival
// has just tried for the lock. Each of them that is inside now writes, the holder last.
func race(s *stage.Stage, holder, rival *stage.Worker) {
	update(s, rival)
	holder.Write()
}

// finish has both leave. A rival that was kept out then gets its turn.
func finish(s *stage.Stage, holder, rival *stage.Worker) {
	holder.Leave()
	rival.Leave()
	turn(s, rival)
}

// challenge has a rival try for the lock while the holder's lease is younger than
// limit, and plays the story to its end.
func challenge(s *stage.Stage, holder, rival *stage.Worker, limit time.Duration) {
	rival.Contend(beat)
	rival.RequireNoTimeout()
	race(s, holder, rival)
	holder.RequireYounger(limit)
	finish(s, holder, rival)
}

// beforeRenewal is the limit for a challenge that the holder's first renewal would
// get in the way of, by noticing the damage or by repairing it.
func beforeRenewal(s *stage.Stage) time.Duration { return s.TTL * 3 / 10 }

// beforeExpiry is the limit for a challenge that the end of the lease would spoil.
func beforeExpiry(s *stage.Stage) time.Duration { return s.TTL * 95 / 100 }
