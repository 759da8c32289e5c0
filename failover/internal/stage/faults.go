package stage

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
)

var errReplay = errors.New("leases ran on during BeforeFault")

// promptHook is how long BeforeFault may take without showing on a timeline.
const promptHook = 20 * time.Millisecond

// announce must come before each fault.
func (s *Stage) announce(format string, args ...any) {
	for _, w := range s.workers {
		if w.mustHold && !w.Holds() {
			s.doubt = cmp.Or(s.doubt, w.Name+"'s lease was over before the fault")
		}
	}
	s.look()
	events := s.log.Events()
	s.faults++
	if s.BeforeFault != nil && s.faults > s.shown {
		s.shown++
		asked := time.Now()
		s.must(s.BeforeFault(fmt.Sprintf(format, args...), events[s.stepped:]))
		if time.Since(asked) > promptHook && !s.broken {
			s.must(errReplay)
		}
	}
	s.stepped = len(events)
}

// inject begins a fault, and returns what ends it.
func (s *Stage) inject(f faults.Fault) (heal func()) {
	end, err := faults.Inject(s.ctx, f)
	s.must(err)
	return func() { s.must(end(s.ctx)) }
}

func (s *Stage) record(kind history.Kind, cause faults.Kind, lane, format string, args ...any) {
	s.log.Add(history.Event{Kind: kind, Cause: cause, Lane: lane, Text: fmt.Sprintf(format, args...)})
	s.look()
}

// strike announces a fault, and injects it into one of nodes after the other. order has a
// %s for their names, and text is what the history says of each.
func (s *Stage) strike(f faults.Fault, nodes []*Node, order, text string) {
	s.announce(order, names(nodes))
	for _, n := range nodes {
		if (f.Kind == faults.ClockJump || f.Kind == faults.ClockRate) && n.server.Clock == nil && !s.emulated {
			s.emulated, text = true, text+" (emulated)"
		}
		f.Servers = []*servers.Server{n.server}
		s.inject(f)
		s.record(history.Fault, f.Kind, n.Name, "%s", text)
	}
}

// wording has the order and the text of each fault that Strike knows.
var wording = map[faults.Kind]struct{ order, text string }{
	faults.Kill:       {"kill %s", "is killed (SIGKILL)"},
	faults.Restart:    {"crash %s and restart it empty", "crashes, and restarts empty"},
	faults.Evict:      {"put a memory limit on %s", "hits maxmemory; volatile-ttl evicts the lock"},
	faults.DeleteKeys: {"delete the key on %s", "has the lock's key deleted"},
	faults.ReplicaLag: {"hold back the replication to %s", "falls behind its master: replication is held"},
}

// Strike injects a fault that needs no figure into nodes.
func (s *Stage) Strike(kind faults.Kind, nodes ...*Node) {
	s.requireRoles()
	s.strike(faults.Fault{Kind: kind, Keys: keyPattern(lockName)}, nodes, wording[kind].order, wording[kind].text)
}

// KillLeader kills the leader of a contender's own deployment.
func (s *Stage) KillLeader() {
	s.announce("kill the leader")
	i, err := s.deployment.KillLeader(s.ctx)
	s.must(err)
	s.record(history.Fault, faults.Kill, s.Nodes[i].Name, "is the leader, and is killed (SIGKILL)")
}

// JumpClock steps the wall clock of n ahead by d.
func (s *Stage) JumpClock(n *Node, d time.Duration) {
	order, text := "move the clock of %s ahead by "+d.String(), fmt.Sprintf("has its clock jump %v ahead", d)
	s.strike(faults.Fault{Kind: faults.ClockJump, Delay: d}, []*Node{n}, order, text)
}

// SpeedClocks makes the wall clock of every master run at rate times real time.
func (s *Stage) SpeedClocks(rate float64) {
	text := fmt.Sprintf("has its clock run %.0f%% fast", (rate-1)*100)
	s.strike(faults.Fault{Kind: faults.ClockRate, Rate: rate}, s.Used(), "speed up the clock of %s", text)
}

// Overwork records that w is about to work for d.
func (s *Stage) Overwork(w *Worker, d time.Duration) {
	s.announce("give %s %v of work", w.Name, d)
	s.record(history.Fault, faults.SlowWork, w.Name, "starts %v of work; the TTL is %v", d, s.TTL)
}
