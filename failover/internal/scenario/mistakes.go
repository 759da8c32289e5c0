package scenario

// The scenarios in this file each aim at one mistake that is often made in writing a lock.

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
)

var lateRelease = Scenario{
	Name:    "late-release",
	Summary: "the work ends in time; its release arrives after expiry",
	Danger:  "A late DEL frees somebody else's lock. So does a late compare-and-delete, if all holders store the same value.",
	Defence: "Each holder stores a value of its own, and a release deletes the key only if it still has that value.",
	Setup:   stage.Setup{TTL: shortTTL, NoRenewal: true},
	Expect:  expect{corrupting, exclusive, exclusive, exclusive, exclusive},
	Story:   func(s *stage.Stage) { releaseLate(s, faults.LateRequests) },
}

var twoStepRelease = Scenario{
	Name:    "two-step-release",
	Summary: "a release reads in time; its write arrives after expiry",
	Danger:  "Between a GET that finds the holder's value and the DEL after it, the key can expire and pass to another.",
	Defence: "Comparing and deleting must be one step, as in a Lua script.",
	Setup:   stage.Setup{TTL: shortTTL, NoRenewal: true},
	Expect:  expect{corrupting, exclusive, exclusive, exclusive, exclusive},
	Story:   func(s *stage.Stage) { releaseLate(s, faults.LateWrites) },
}

// releaseLate gives B a bare majority, so that one wrongly deleted key lets C in. A lock that
// releases node by node has only one command in the network.
func releaseLate(s *stage.Stage, fault faults.Kind) {
	a, c := s.LinkedClient("A"), s.Client("C")
	b := s.ClientOn("B", s.Majority())
	a.Take()
	update(s, a)
	deliver := s.HoldRelease(a, fault)
	a.RequireYounger(beforeExpiry(s))
	if !b.Await(s.Patience()) {
		return
	}
	b.Read()
	deliver()
	challenge(s, b, c, beforeExpiry(s))
}

// In lateRenewal, B waits for A's renewal before it enters. No lock can know of a deleted key
// sooner, so the only question left is whether the renewal notices.
var lateRenewal = Scenario{
	Name:    "late-renewal",
	Summary: "a renewal arrives after the key has passed to a rival",
	Danger:  "A holder that never renews, or whose renewal does not compare, never learns that the key is somebody else's.",
	Defence: "A renewal must compare and extend in one step, and the holder must stop when it fails.",
	Setup:   stage.Setup{TTL: 2 * shortTTL},
	Expect:  quorums,
	Story: func(s *stage.Stage) {
		a, b := s.LinkedClient("A"), s.Client("B")
		begin(s, a)
		a.RequireYounger(beforeRenewal(s))
		deliver := s.HoldRenewal(a)
		caught := time.Now()
		s.Strike(faults.DeleteKeys, s.Majority()...)
		b.TryAndWait(func() {
			s.Require(a.Holds() || time.Since(caught) < s.TTL/10, "A's renewal was held for so long that it gave up")
			a.AwaitRenewal(deliver)
		})
		b.RequireNoTimeout()
		race(s, a, b)
		finish(s, a, b)
	},
}

var lateGrant = Scenario{
	Name:    "late-grant",
	Summary: "a grant is a little late; the work uses the whole lease",
	Danger:  "A holder that counts its TTL from the reply is still at work when its key expires.",
	Defence: "A lock must take the time that acquiring took off the lease.",
	Setup:   stage.Setup{TTL: 4 * time.Second, NoRenewal: true},
	// The naive lock sends its EXPIRE after the late reply, so its key lasts that much longer.
	Expect: expect{exclusive, corrupting, corrupting, exclusive, exclusive},
	Story: func(s *stage.Stage) {
		// The delay is within a patient lock's timeout, and well above any allowance for drift.
		delay := s.TTL / 6
		a, b := s.LinkedClient("A"), s.Client("B")
		expiry := s.TryWithLateGrant(a, delay).Add(s.TTL)
		if a.Holds() {
			a.Read()
			s.Work(time.Until(expiry) + delay/8)
			// Keys that outlive the TTL make up for the delay, and then B has nothing to find.
			exposed := a.LastLook() && !slices.ContainsFunc(s.Majority(), s.Keeps)
			s.Require(time.Since(expiry) < delay*2/3, "A looked at its lease too long after the key's expiry")
			if exposed {
				b.Contend(beat)
			}
		}
		race(s, a, b)
		finish(s, a, b)
	},
}

var twoOfFive = Scenario{
	Name:    "two-of-five",
	Summary: "one client reaches two nodes, another the other three",
	Danger:  "If two nodes of five are enough, or most of those that answer, then two clients can each have enough.",
	Defence: "A quorum is more than half of all nodes, so that any two quorums share one.",
	Setup:   stage.Setup{TTL: longTTL},
	Expect:  everyLock,
	Story: func(s *stage.Stage) {
		a, b := s.ClientOn("A", s.Minority()), s.ClientOn("B", s.Majority())
		a.Try()
		a.Read()
		challenge(s, a, b, beforeExpiry(s))
	},
}

var splitVote = Scenario{
	Name:    "split-vote",
	Summary: "two clients get two votes each; then a third one asks",
	Danger:  "The keys of failed attempts block everybody until they expire, although nobody holds the lock.",
	Defence: "An attempt that fails must release the keys that it did get.",
	Setup:   stage.Setup{TTL: longTTL},
	Expect:  everyLock,
	Story: func(s *stage.Stage) {
		c := s.Client("C")
		a, b := s.ClientOn("A", s.Nodes[:len(s.Minority())]), s.ClientOn("B", s.Minority())
		began := time.Now()
		a.Try()
		b.Try()
		a.Leave()
		b.Leave()
		c.Await(s.TTL / 5)
		s.Require(time.Since(began) < beforeExpiry(s), "the keys of the failed attempts had time to expire")
		update(s, c)
		c.Leave()
	},
}
