package stage

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Client returns a worker that talks straight to the present masters.
func (s *Stage) Client(name string) *Worker { return s.newWorker(s.config(name), s.nodeNames()) }

// LinkedClient returns a worker whose traffic can be harmed. It is connected
// already, so that a fault hits its commands and not its handshake.
func (s *Stage) LinkedClient(name string) *Worker {
	cfg := s.config(name)
	links := s.interpose(&cfg)
	w := s.newWorker(cfg, s.nodeNames())
	w.links = links
	s.exercise(w.client, s.Used())
	return w
}

// MajorityClient returns a worker that can reach the Majority and no other master,
// so that neither its acquire nor its renewals go further.
func (s *Stage) MajorityClient(name string) *Worker {
	cfg := s.config(name)
	reach := len(s.Majority())
	if rest := s.Used()[reach:]; len(rest) > 0 {
		s.announce("cut %s off from %s", name, names(rest))
		for i := range rest {
			deaf, err := proc.ReservePort()
			s.must(err)
			s.onClose(deaf.Release)
			cfg.Addrs[reach+i] = deaf.Addr()
		}
		s.record(history.Fault, name, "cannot reach %s", names(rest))
	}
	return s.newWorker(cfg, s.nodeNames())
}

func (s *Stage) nodeNames() (lanes []string) {
	for _, n := range s.Used() {
		lanes = append(lanes, n.Name)
	}
	return lanes
}

// interpose routes every address of cfg through a link of its own.
func (s *Stage) interpose(cfg *lock.Config) []*link.Link {
	links, addrs, err := s.fleet.Route(cfg.Addrs)
	s.must(err)
	cfg.Addrs = addrs
	return links
}

// Partition silently drops all traffic between w and the Majority.
func (s *Stage) Partition(w *Worker) {
	s.announce("cut %s off from %s", w.Name, names(s.Majority()))
	w.heal = s.inject(faults.Fault{Kind: faults.Partition, Links: w.links[:len(s.Majority())]})
	s.record(history.Fault, w.Name, "is cut off from %s", names(s.Majority()))
}

// DelayReplies makes every reply to w take d.
func (s *Stage) DelayReplies(w *Worker, d time.Duration) {
	s.announce("delay the replies to %s by %v", w.Name, d)
	w.heal = s.inject(faults.Fault{Kind: faults.SlowReplies, Links: w.links, Delay: d})
	s.record(history.Fault, w.Name, "gets every reply %v late; the TTL is %v", d, s.TTL)
}

// Heal ends the fault on w's links.
func (s *Stage) Heal(w *Worker) {
	w.heal()
	s.record(history.Repair, w.Name, "has a healthy network again")
}

// HoldRelease makes w leave, and catches its release on the way to the servers.
// The function that it returns lets the release arrive.
func (s *Stage) HoldRelease(w *Worker) (deliver func()) {
	s.announce("hold %s's release back in the network", w.Name)
	heal := s.inject(faults.Fault{Kind: faults.LateRequests, Links: w.links})
	lease := w.stepOut()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_ = release(s.ctx, lease) // it may time out, and arrives all the same
	}()
	s.onClose(func() { <-answered })

	inTransit := func() bool {
		return slices.ContainsFunc(w.links, func(l *link.Link) bool { return l.Held(link.Requests) > 0 })
	}
	s.Require(s.eventually(arrivalLimit, inTransit), "%s sent no release", w.Name)
	s.record(history.Fault, w.Name, "has its release held up in the network")

	return func() {
		s.announce("let %s's release arrive", w.Name)
		heal()
		s.Require(s.eventually(arrivalLimit, func() bool { return !inTransit() }), "%s's release did not arrive", w.Name)
		<-answered
		s.record(history.Fault, w.Name, "has its old release delivered at last")
	}
}

// Overwork records that w is about to work for d.
func (s *Stage) Overwork(w *Worker, d time.Duration) {
	s.announce("give %s %v of work", w.Name, d)
	s.record(history.Fault, w.Name, "starts %v of work; the TTL is %v", d, s.TTL)
}
