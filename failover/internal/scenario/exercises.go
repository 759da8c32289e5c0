package scenario

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
)

// Exercises returns the stories that only the course plays, for a lock that is half written.
// They are in no matrix, and expect nothing.
func Exercises() []Scenario {
	return []Scenario{
		exercise("no-fault", noFault),
		exercise("two-step-acquire", twoStepAcquire),
		{Name: "crash-at-work", Setup: stage.Setup{TTL: time.Second}, Story: crashAtWork},
		{Name: "short-holder-crash", Setup: stage.Setup{TTL: time.Second}, Story: holderCrash.Story},
		exercise("short-two-of-five", twoOfFive.Story),
		exercise("short-split-vote", splitVote.Story),
		exercise("short-node-restart", restartUnderLease),
		exercise("shifting-majority", shiftingMajority),
	}
}

// exerciseTTL stands in for longTTL. A hand-made lock that has learnt to distrust a restarted
// node waits for one TTL on new servers too, before the story can begin.
const exerciseTTL = 3 * time.Second

func exercise(name string, story func(*stage.Stage)) Scenario {
	return Scenario{Name: name, Setup: stage.Setup{TTL: exerciseTTL, NoRenewal: true}, Story: story}
}

// In noFault, B gives up long before A's key would expire, so only a release can let it in.
func noFault(s *stage.Stage) {
	a, b := s.Client("A"), s.Client("B")
	begin(s, a)
	b.Try()
	race(s, a, b)
	a.Leave()
	if !b.Holds() && b.Await(s.TTL/5) {
		update(s, b)
	}
	a.RequireYounger(beforeExpiry(s))
	b.Leave()
}

func twoStepAcquire(s *stage.Stage) {
	a, b := s.LinkedClient("A"), s.Client("B")
	finishAttempt := s.TryWithLateWrite(a)
	b.Try()
	b.Read()
	finishAttempt()
	race(s, b, a)
	b.RequireYounger(beforeExpiry(s))
	finish(s, b, a)
}

// In restartUnderLease, A has to wait until all of its three nodes are old enough for it.
func restartUnderLease(s *stage.Stage) {
	b, a := s.Client("B"), s.ClientOn("A", s.Majority())
	if !a.Await(s.Patience()) {
		return
	}
	a.Read()
	s.Strike(faults.Restart, s.Nodes[0])
	challenge(s, a, b, beforeExpiry(s))
}

// In shiftingMajority, A's and B's majorities share one node, and that is not the one whose
// count of attempts is ahead. B's token is higher only if A has passed its own on.
func shiftingMajority(s *stage.Stage) {
	const lead, highestCount = 5, 300
	shared := len(s.Majority()) - 1
	c := s.ClientOn("C", s.Nodes[:shared])
	a, b := s.ClientOn("A", s.Majority()), s.ClientOn("B", s.Nodes[shared:])
	for _, w := range []*stage.Worker{b, a} { // after that the lock is content with every node
		if !w.Await(s.Patience()) {
			return
		}
		w.Leave()
	}
	// C must push its nodes' counts past A's token. highestCount bounds that where a token is a timestamp.
	for range min(a.Token, highestCount) + lead {
		c.Try()
		c.Leave()
	}
	turn(s, a)
	turn(s, b)
}
