package scenario

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/internal/stage"
)

var holderPartitioned = Scenario{
	Name:    "holder-partitioned",
	Summary: "the holder loses its network to the majority",
	Danger:  "The servers cannot tell a cut-off holder that its lock has expired.",
	Defence: "A holder has to stop by its own clock, before the servers let the next one in.",
	Setup:   stage.Setup{TTL: shortTTL},
	Expect:  quorums,
	Story: func(s *stage.Stage) {
		a, b := s.LinkedClient("A"), s.Client("B")
		begin(s, a)
		a.RequireYounger(beforeExpiry(s))
		heal := s.Partition(a)
		b.Contend(s.Patience())
		race(s, a, b)
		heal()
		finish(s, a, b)
	},
}

var slowWork = Scenario{
	Name:    "slow-work",
	Summary: "the work outlasts the TTL",
	Danger:  "A TTL is a guess at how long the work takes.",
	Defence: "Renewal keeps the lease for as long as its holder lives.",
	Setup:   stage.Setup{TTL: shortTTL},
	Expect:  quorums,
	Story: func(s *stage.Stage) {
		a, b := s.Client("A"), s.Client("B")
		a.Take()
		a.Read()
		s.Overwork(a, 2*s.TTL)
		b.Contend(2 * s.TTL)
		race(s, a, b)
		finish(s, a, b)
	},
}

var slowGrant = Scenario{
	Name:    "slow-grant",
	Summary: "the grants arrive after the TTL",
	Danger:  "The TTL runs from when the server sets the key, not from when the client hears of it.",
	Defence: "A lock must refuse a grant that has taken longer than its TTL.",
	// The TTL is below the quorum locks' one-second timeouts.
	Setup:  stage.Setup{TTL: 800 * time.Millisecond},
	Expect: quorums,
	Story: func(s *stage.Stage) {
		a, b := s.LinkedClient("A"), s.Client("B")
		heal := s.DelayReplies(a, s.TTL+beat)
		a.Try()
		a.Read()
		b.Contend(s.Patience())
		race(s, a, b)
		heal()
		finish(s, a, b)
	},
}

var holderCrash = Scenario{
	Name:    "holder-crash",
	Summary: "the holder is killed just after it sets its key",
	Danger:  "A crash between setting a key and setting its expiry leaves a lock that never frees.",
	Defence: "A key and its expiry must be set in one command.",
	Setup:   stage.Setup{TTL: shortTTL},
	Expect:  expect{stuck, exclusive, exclusive, exclusive, exclusive},
	Story: func(s *stage.Stage) {
		a, b := s.Holder("A"), s.Client("B")
		s.CrashAfterFirstCommand(a)
		turn(s, b)
	},
	// The harness cannot see a command arrive on a server that it does not know.
	DeployedStory: crashAtWork,
}

func crashAtWork(s *stage.Stage) {
	a, b := s.Holder("A"), s.Client("B")
	begin(s, a)
	s.Crash(a)
	turn(s, b)
}

var processPause = Scenario{
	Name:    "process-pause",
	Summary: "the holder is frozen past the TTL, just before its write",
	Danger:  "No lease can stop a holder that is paused after its last check.",
	Defence: "Only the resource can save the data, by refusing a token lower than one it has seen.",
	Setup:   stage.Setup{TTL: shortTTL},
	Expect:  expect{corrupting, corrupting, corrupting, corrupting, fencedOff},
	// A holder that was fenced off knows that its update failed, and makes it again.
	Story:         func(s *stage.Stage) { turn(s, pauseBeforeWrite(s)) },
	DeployedStory: func(s *stage.Stage) { pauseBeforeWrite(s) },
}

func pauseBeforeWrite(s *stage.Stage) (paused *stage.Worker) {
	a, b := s.Holder("A"), s.Client("B")
	a.Take()
	a.Read()
	thaw := s.Freeze(a)
	b.Contend(s.Patience())
	update(s, b)
	thaw()
	a.Write()
	finish(s, a, b)
	return a
}
