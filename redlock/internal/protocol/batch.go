package protocol

import (
	"slices"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Batch is one script call. The driver may reuse it after [Core.Deliver].
type Batch struct {
	script.Batch

	node   *node
	rounds []*round
	flight outbox.Flight
	// confirmedAt is that of Master.
	confirmedAt Time
	// probes is set if the batch has a probe for the node's clock.
	probes bool
}

// Sendable reports that [Core.Take] may have a batch for the node. Ask after every event,
// and before [Core.NextTick]: if only time stands in the way, this sets a timer.
func (c *Core) Sendable(node int) bool {
	n := c.nodes[node]
	if n.blocked || n.queues.Len() == 0 {
		return false
	}
	at := n.pace.NextAt()
	sooner := !n.nextBatch.IsSet() || at < n.nextBatch.Due()
	if at > c.now && at != Never && sooner {
		c.timers.Set(&n.nextBatch, at, mayTake{})
	}
	return at <= c.now
}

// Take puts the node's next batch into b, and reports whether there is one. The driver must
// then call [Core.Deliver], with a failure if the node timeout passes.
func (c *Core) Take(now Now, node int, b *Batch) bool {
	c.at(now)
	if !c.Sendable(node) {
		return false
	}
	n := c.nodes[node]
	*b = Batch{Batch: script.Batch{Requests: b.Requests[:0]}, rounds: b.rounds[:0], node: n}
	b.Node, b.Wall, b.DoubtsWall = node, c.wall, c.now < c.doubtsWallUntil
	b.Seen = n.seen
	if c.hasMaster(n) {
		b.Master, b.confirmedAt = n.master.Confirmation, n.master.confirmedAt
	} else {
		b.Seen = nil
	}
	if n.stamp != nil {
		b.Known = n.stamp.ID
	}
	if n.clock.Known() {
		b.Sent = n.clock.AtMost(c.now)
	}
	c.fill(n, b)
	if len(b.rounds) == 0 {
		n.blocked = true
		c.continueClosing()
		return false
	}
	b.flight = n.pace.Send(c.now)
	return true
}

// Deliver takes what came of a batch. It keeps nothing of result but the marker and what the replies point to.
func (c *Core) Deliver(now Now, b *Batch, result *script.Result) {
	c.at(now)
	n := b.node
	n.blocked = false
	n.pace.Land(c.now, b.flight, result.Failure)
	for _, r := range b.rounds {
		if r.value != nil {
			n.busy[r.Mark]--
		}
	}
	if result.Failure != nil {
		c.failed(b, result.Failure)
	} else {
		c.answered(b, result)
	}
	clear(b.rounds)
	clear(b.Requests)
	c.continueClosing()
}

func (c *Core) answered(b *Batch, result *script.Result) {
	n := b.node
	if result.Marker != nil {
		c.noteMarker(n, b, result.Marker)
	}
	if result.Resent {
		c.visitSoon(n, nil) // the connection broke, so the node may have restarted
	}
	if b.probes && result.Marker == nil {
		n.pace.Fail(c.now, result.Replies[len(result.Replies)-1].Failure) // or a request that awaits the clock would spin
	}
	at := source{result.Marker, b.confirmedAt}
	for i, r := range b.rounds {
		got := result.Replies[i]
		if got.Answer == script.Unconfirmed {
			c.missedMaster(n, b)
		} else if r.Op.NeedsMaster() {
			n.master.missed = false
		}
		refusal := got.Answer == script.No || got.Answer == script.Abstained
		switch {
		case got.Answer == script.Late, got.Answer == script.Unconfirmed, got.Answer == script.Abstained && result.Marker.Quarantine == 0:
			// The node's clock has been read again, its master will be confirmed again, or it was
			// admitted later in the batch. So a request that still matters will pass.
			c.enqueueFor(n, r)
			continue
		case refusal && (r.Op == script.Acquire || r.Op == script.Once) && !result.Resent:
			r.value.denied |= only(n.index)
		case got.Value >= int64(script.FirstTicket) && (r.Op.Releases() || r.Op == script.Revoke):
			c.turnCame(r.Key, script.Ticket(got.Value), thisLocker)
		case r.Op == script.Resume && got.Answer == script.Yes && r.value.released:
			// It had to wait or was sent again, and the release may have passed it.
			again := c.releaseRound(r.value, script.Release, 0, r.TTL)
			c.abandon(again)
			c.enqueueFor(n, again)
		case r.Op == script.Sweep && got.Value == script.MoreToSweep:
			c.visit(n)
		}
		if r.Op.ReadsMarker() && result.Marker != nil {
			c.cast(r, n.index, got, &at)
		} else {
			c.cast(r, n.index, got, nil)
		}
	}
}

func (c *Core) failed(b *Batch, failure *script.Failure) {
	n := b.node
	n.clock.Forget()
	c.visitSoon(n, failure)
	if !failure.Incurable && !n.stopped {
		// A frozen node runs the acquire in its socket when it thaws, so the delete has to
		// outlast the outage. It goes first, to stay ahead of later requests for its key.
		var again []*round
		for _, r := range b.rounds {
			if r.Op.Releases() {
				again = append(again, c.withoutJoining(r))
			}
		}
		n.queues.PutBack(outbox.Releases, again)
	}
	for _, r := range b.rounds {
		c.castFailure(r, n, failure)
	}
	// What waits for the node's clock has failed with the probe, though it stays to be tried again.
	for _, r := range slices.Concat(n.queues.Front(outbox.Releases), n.queues.Front(outbox.Requests)) {
		if c.awaitsClock(n, r) {
			c.castFailure(r, n, failure)
		}
	}
}

// withoutJoining is the release r as it is sent again. A node that runs every copy, and whose
// replies are lost, would otherwise keep a ticket alive whose waiter cannot use its turn.
func (c *Core) withoutJoining(r *round) *round {
	ticket := r.Ticket
	if r.Op == script.BackOff {
		ticket = 0
	} else if r.Op != script.PassOn {
		return r
	}
	plain := c.releaseRound(r.value, script.Release, ticket, r.keyLife)
	c.abandon(plain)
	return plain
}
