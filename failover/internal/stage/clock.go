package stage

import (
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// JumpClock steps the wall clock of n ahead by d.
func (s *Stage) JumpClock(n *Node, d time.Duration) {
	s.announce("move the clock of %s ahead by %v", n.Name, d)
	if s.emulated {
		s.shortenExpiry(n, func(left time.Duration) time.Duration { return left - d })
	} else {
		s.inject(faults.Fault{Kind: faults.ClockJump, Servers: []servers.Server{n.server}, Delay: d})
	}
	s.record(history.Fault, n.Name, "has its clock jump %v ahead%s", d, s.emulationMark())
}

// SpeedClocks makes the wall clock of every master run at rate times real time.
func (s *Stage) SpeedClocks(rate float64) {
	percent := (rate - 1) * 100
	s.announce("make the servers' clocks run %.0f%% fast", percent)
	for _, n := range s.Used() {
		if s.emulated {
			s.shortenExpiry(n, func(left time.Duration) time.Duration { return time.Duration(float64(left) / rate) })
		} else {
			s.inject(faults.Fault{Kind: faults.ClockRate, Servers: []servers.Server{n.server}, Rate: rate})
		}
		s.record(history.Fault, n.Name, "has its clock run %.0f%% fast%s", percent, s.emulationMark())
	}
}

// shortenExpiry does to the lock's key what a fast clock would.
func (s *Stage) shortenExpiry(n *Node, shorten func(left time.Duration) time.Duration) {
	client := n.server.Client()
	for _, key := range s.keys(lockName, n) {
		left, err := client.PTTL(s.ctx, key).Result()
		s.must(err)
		if left > 0 {
			s.must(client.PExpire(s.ctx, key, shorten(left)).Err())
		}
	}
}

func (s *Stage) emulationMark() string {
	if s.emulated {
		return " (emulated)"
	}
	return ""
}
