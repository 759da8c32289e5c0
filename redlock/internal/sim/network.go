package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/model"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// link is the way between a client and a node.
type link struct {
	latency time.Duration
	// armed are the faults that wait for a call.
	armed                             []Step
	requestsCutUntil, repliesCutUntil moment
	troubledUntil                     moment
	// oldMaster gets the link's calls until oldMasterUntil. With toldOfNew, the client can still ask who the master is.
	oldMaster      *node
	oldMasterUntil moment
	toldOfNew      bool
}

var (
	timedOut = &script.Failure{Err: errors.New("timeout")}
	refused  = &script.Failure{Err: errors.New("connection refused")}
)

func (w *world) cut(c *client, n *node, step Step) {
	k := &c.links[n.index]
	side, until := &k.requestsCutUntil, w.now+step.For.duration()
	if step.Do == CutReplies {
		side = &k.repliesCutUntil
	}
	*side = max(*side, until)
	w.trouble(&k.troubledUntil, until)
	w.result.Faults++
	w.tell("client %d, node %d: %s", c.index, n.index, step.Do)
}

// strike returns the first armed fault that fits the batch, or else the zero Step.
func (k *link) strike(b script.Batch) (fault Step) {
	at := slices.IndexFunc(k.armed, func(fault Step) bool {
		return fault.On == "" || slices.ContainsFunc(b.Requests, func(r *script.Request) bool { return r.Op.String() == fault.On })
	})
	if at >= 0 {
		fault = k.armed[at]
		k.armed = slices.Delete(k.armed, at, at+1)
	}
	return fault
}

// flight is one call, which may go on after its sender has given up on it.
type flight struct {
	from *locker
	to   *node
	link *link
	// batch is the core's until it is delivered, and then nil. copied stays.
	batch  *protocol.Batch
	copied script.Batch
	sent   moment
	fault  Step
}

func (w *world) send(l *locker, n *node, b *protocol.Batch) {
	f := &flight{from: l, to: n, link: &l.client.links[n.index], batch: b, sent: w.now}
	f.copied = b.Batch
	f.copied.Requests = slices.Clone(b.Requests)
	if f.link.oldMasterUntil > w.now {
		f.to = f.link.oldMaster
	}
	w.noteSending(l, n, b.Requests)
	w.after(w.Setup.Patience.duration(), func() { w.deliver(f, timedOut, "") })

	var late time.Duration
	if f.fault = f.link.strike(f.copied); f.fault.Do != "" {
		late = f.fault.For.duration()
		w.result.Faults++
		w.trouble(&f.link.troubledUntil, w.now+max(late, w.Setup.Patience.duration()))
		w.tell("client %d, node %d: %s %s", l.client.index, n.index, f.fault.Do, describe(f.copied))
	}
	switch {
	case f.fault.Do == Lose, f.link.requestsCutUntil > w.now:
	case f.fault.Do == Delay:
		w.after(f.link.latency+late, func() { w.arrive(f, true) })
	case f.fault.Do == Repeat:
		w.after(f.link.latency+late, func() { w.arrive(f, false) })
		fallthrough
	default:
		w.after(f.link.latency, func() { w.arrive(f, true) })
	}
}

// arrive runs the call. Nobody listens for the reply to the first of two copies.
func (w *world) arrive(f *flight, answer bool) {
	switch s := f.to.server; {
	case s.downUntil > w.now && answer:
		w.reply(f, refused, "")
	case s.downUntil > w.now:
	case s.frozenUntil > w.now:
		w.at(s.frozenUntil, func() { w.arrive(f, answer) })
	default:
		text := w.execute(f.to, f.from.client, f.from.id, f.copied)
		if w.story != nil && describe(f.copied) != script.Sweep.String() { // idle visits would drown the story
			lines := strings.Split(text, "\n")
			w.tell("    node %d runs for client %d: %s -> %s", f.to.index, f.from.client.index, describe(f.copied), strings.Join(lines[:len(lines)-1], ", "))
		}
		if answer {
			w.reply(f, nil, text)
		}
	}
}

func (w *world) reply(f *flight, failure *script.Failure, text string) {
	way, changes := f.link.latency, f.to.changes
	if f.fault.Do == DelayReply {
		way += f.fault.For.duration()
	}
	if f.fault.Do == LoseReply || f.link.repliesCutUntil > w.now {
		return
	}
	w.after(way, func() {
		if f.batch != nil && failure == nil && !strings.HasSuffix(text, "\n") { // it has a marker
			f.from.knows[f.to.index] = changes
		}
		w.deliver(f, failure, text)
	})
}

// deliver gives the core whichever comes first: the reply, or the timeout.
func (w *world) deliver(f *flight, failure *script.Failure, text string) {
	b := f.batch
	if b == nil {
		return
	}
	f.batch = nil
	result := &script.Result{Resent: f.fault.Do == Repeat}
	if result.Fail(failure); failure == nil {
		result.Decode(text, b.Batch)
	} else if w.reaches(f.from.client, f.to) {
		w.trouble(&f.link.troubledUntil, w.now)
	}
	if failure == nil && result.Failure != nil {
		w.violate(NoError, "the reply %q of node %d cannot be read", text, f.to.index)
	}
	w.drive(f.from, func(now protocol.Now) {
		for _, r := range b.Requests {
			if r.Op == script.Find {
				f.from.lookedAt[f.to.index][slices.Index(keys[:], r.Key)] = w.now
			}
		}
		w.delivering = f.copied.Requests
		f.from.core.Deliver(now, b, result)
	})
}

// askForMaster is the transport's Confirm.
func (w *world) askForMaster(l *locker, n *node) {
	asked := w.now
	k, answered := &l.client.links[n.index], false
	answer := func(confirmation script.Confirmation) {
		if answered {
			return
		}
		answered = true
		if confirmation.Failure != nil && w.reaches(l.client, n) {
			w.trouble(&k.troubledUntil, w.now)
		}
		w.drive(l, func(now protocol.Now) {
			if confirmation.Failure == nil {
				l.confirmedAt[n.index] = asked
			} else {
				l.noteLooks(n, w.now)
			}
			l.core.Confirmed(now, n.index, confirmation)
		})
	}
	timeout := w.now + w.config.NodeTimeout
	w.at(timeout, func() { answer(script.Confirmation{Failure: timedOut}) })
	lost := func() {
		if w.reaches(l.client, n) {
			w.trouble(&k.troubledUntil, timeout)
		}
	}
	var arrive func()
	arrive = func() {
		s := n.server
		confirmation := script.Confirmation{Run: s.RunID, ReplID: s.ReplID}
		switch {
		case s.downUntil > w.now:
			confirmation = script.Confirmation{Failure: refused}
		case s.frozenUntil > w.now:
			w.at(s.frozenUntil, arrive)
			return
		}
		if k.repliesCutUntil <= w.now {
			w.after(k.latency, func() { answer(confirmation) })
		} else {
			lost()
		}
	}
	if k.requestsCutUntil <= w.now && (k.oldMasterUntil <= w.now || k.toldOfNew) {
		w.after(k.latency, arrive)
	} else {
		lost()
	}
}

func (w *world) publish(n *node, message model.Message) {
	key, ticket, ok := n.space.ParseWakeUp(message.Payload)
	for _, c := range w.clients {
		l, k := c.locker, &c.links[n.index]
		if ok && l.listening && k.repliesCutUntil <= w.now && message.Channel == n.space.Channel(l.id) {
			w.after(k.latency, func() { w.drive(l, func(now protocol.Now) { l.core.WakeUp(now, key, ticket) }) })
		}
	}
}

func describe(b script.Batch) string {
	parts := make([]string, len(b.Requests))
	for i, r := range b.Requests {
		if parts[i] = r.Op.String(); strings.Contains(r.Value, ":j") {
			parts[i] += fmt.Sprintf(" %s %.4s/%.2s", strings.TrimPrefix(strings.TrimPrefix(r.Key, prefix), script.PermitHead), ownerOf(r.Value), r.Value)
		} else if r.Key != "" {
			parts[i] += " " + r.Key
		}
	}
	return strings.Join(parts, ", ")
}

func ownerOf(value string) string {
	_, owner, _ := strings.Cut(value, ":")
	return owner
}
