package stage

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Client returns a worker that talks straight to the present masters. A driver may be slow to
// start, so open every client before the first lease begins, unless Setup.OpensLate is set.
func (s *Stage) Client(name string) *Worker { return s.newWorker(s.Contender, s.config(name)) }

// LinkedClient returns a worker whose traffic can be harmed. It is connected
// already, so that a fault hits its commands and not its handshake.
func (s *Stage) LinkedClient(name string) *Worker { return s.linkedWorker(s.Contender, name) }

func (s *Stage) linkedWorker(c lock.Contender, name string) *Worker {
	cfg := s.config(name)
	var links []*link.Link
	if s.deployment == nil {
		var err error
		links, cfg.Addrs, err = s.fleet.Route(cfg.Addrs)
		s.must(err)
	}
	w := s.newWorker(c, cfg)
	w.links = links
	s.exercise(w.client)
	return w
}

// ClientOn returns a worker that can reach these masters and no other. A lock with
// one master has nothing to split, and always reaches it.
func (s *Stage) ClientOn(name string, reached []*Node) *Worker {
	cfg := s.config(name)
	var hidden []*Node
	for i, n := range s.Used() {
		if len(s.Used()) > 1 && !slices.Contains(reached, n) {
			deaf, err := proc.ReservePort()
			s.must(err)
			s.onClose(deaf.Release)
			cfg.Addrs[i] = deaf.Addr()
			hidden = append(hidden, n)
		}
	}
	w := s.newWorker(s.Contender, cfg)
	if len(hidden) > 0 {
		s.announce("cut %s off from %s", name, names(hidden))
		s.record(history.Fault, faults.Unreachable, name, "cannot reach %s", names(hidden))
	}
	return w
}

// harm injects a fault into links of w, and returns what heals it and records that.
func (s *Stage) harm(w *Worker, f faults.Fault, text string) (heal func()) {
	end := s.inject(f)
	s.record(history.Fault, f.Kind, w.Name, "%s", text)
	return func() {
		end()
		s.record(history.Repair, f.Kind, w.Name, "has a healthy network again")
	}
}

// Partition silently drops all traffic between w and the Majority.
func (s *Stage) Partition(w *Worker) (heal func()) {
	s.announce("cut %s off from %s", w.Name, names(s.Majority()))
	return s.harm(w, faults.Fault{Kind: faults.Partition, Links: w.links[:len(s.Majority())]}, "is cut off from "+names(s.Majority()))
}

// DelayReplies makes every reply to w take d.
func (s *Stage) DelayReplies(w *Worker, d time.Duration) (heal func()) {
	s.announce("delay the replies to %s by %v", w.Name, d)
	text := fmt.Sprintf("gets every reply %v late; the TTL is %v", d, s.TTL)
	return s.harm(w, faults.Fault{Kind: faults.SlowReplies, Links: w.links, Delay: d}, text)
}

// holdLastVotes holds back the replies that would complete a majority for w, and returns
// their links. The others pass, for a lock that asks its nodes one by one.
func (s *Stage) holdLastVotes(w *Worker) (held []*link.Link, deliver func()) {
	held = w.links[len(s.Majority())-1:]
	return held, s.inject(faults.Fault{Kind: faults.LateReplies, Links: held})
}

// TryWithLateGrant has w make one attempt, whose deciding reply is d late. It returns when
// that reply set out, by which time a majority had the key.
func (s *Stage) TryWithLateGrant(w *Worker, d time.Duration) (granted time.Time) {
	s.announce("delay the deciding reply to %s by %v", w.Name, d)
	held, deliver := s.holdLastVotes(w)
	s.record(history.Fault, faults.LateReplies, w.Name, "gets the deciding reply %v late; the TTL is %v", d.Round(time.Millisecond), s.TTL)
	answer := w.askInBackground()
	s.Require(s.eventually(arrivalLimit, func() bool { return holding(held) }), "%s got no reply", w.Name)
	granted = time.Now()
	s.Work(d)
	deliver()
	w.settle(<-answer)
	return granted
}

func holding(links []*link.Link) bool { return slices.ContainsFunc(links, (*link.Link).Holding) }

func hasRequests(l *link.Link) bool { return l.Held(link.Requests) > 0 }

func hasReplies(l *link.Link) bool { return l.Held(link.Replies) > 0 }

// passReplies calls deliver, which ends a hold on the replies of links, and then holds them anew.
// Requests wait meanwhile, so that no later reply slips through.
func (s *Stage) passReplies(links []*link.Link, deliver func()) (deliverNext func()) {
	passRequests := s.inject(faults.Fault{Kind: faults.LateRequests, Links: links})
	defer passRequests()
	deliver()
	s.eventually(arrivalLimit, func() bool { return !slices.ContainsFunc(links, hasReplies) })
	return s.inject(faults.Fault{Kind: faults.LateReplies, Links: links})
}

// TryWithLateWrite has w begin an attempt, and holds it back at its first write. finish lets
// the attempt go on, and returns when it is over.
func (s *Stage) TryWithLateWrite(w *Worker) (finish func()) {
	s.announce("hold %s's first write back in the network", w.Name)
	deliver := s.harm(w, faults.Fault{Kind: faults.LateWrites, Links: w.links}, "asks for the lock, and has its first write held up in the network")
	answer := w.askInBackground()
	s.eventually(arrivalLimit, func() bool { return holding(w.links) || len(answer) > 0 })
	return func() {
		deliver()
		w.settle(<-answer)
	}
}

// HoldRelease makes w leave under the fault LateRequests or LateWrites, which catches its
// release on the way to the servers. deliver lets that arrive.
func (s *Stage) HoldRelease(w *Worker, kind faults.Kind) (deliver func()) {
	s.announce("hold %s's release back in the network", w.Name)
	heal := s.inject(faults.Fault{Kind: kind, Links: w.links})
	lease := w.leave(leavesInOrder)
	s.Require(lease != nil, "%s had no lease to release", w.Name)
	releasing, done := context.WithCancel(s.ctx)
	go func() {
		defer done()
		_ = release(s.ctx, lease) // it may time out, and arrives all the same
	}()
	s.eventually(arrivalLimit, func() bool { return releasing.Err() != nil || holding(w.links) })
	text := "has its release held up in the network"
	if kind == faults.LateWrites {
		text = "has its release held up in the network, from its first write on"
	}
	s.record(history.Fault, kind, w.Name, "%s", text)
	return func() {
		s.announce("let %s's release arrive", w.Name)
		heal()
		<-releasing.Done()
		s.Require(s.eventually(arrivalLimit, func() bool { return !slices.ContainsFunc(w.links, hasRequests) }), "%s's release did not arrive", w.Name)
		s.record(history.Repair, kind, w.Name, "has its old release delivered at last")
	}
}

// HoldRenewal holds w's writes back, and returns once a renewal is caught or half of the TTL
// has shown that there is none. deliver lets it arrive.
func (s *Stage) HoldRenewal(w *Worker) (deliver func()) {
	s.announce("hold %s's next renewal back in the network", w.Name)
	deliver = s.harm(w, faults.Fault{Kind: faults.LateWrites, Links: w.links}, "has any renewal held up in the network")
	s.eventually(s.TTL/2-time.Since(w.asked), func() bool { return holding(w.links) })
	return deliver
}
