package protocol

import (
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Quarantine.
//
// A node that forgot its keys would vote for a second holder while the first one's lease
// still runs. So every vote comes with the node's marker, which the script compares with the
// running server (marker.lua) and stamps anew after a restart, a flush or a promotion.
// The node's votes count again after the rejoin delay, which no lease outlasts without a new vote.

// source is where a reply came from.
type source struct {
	marker *script.Marker
	// confirmedAt is when its server had last been confirmed as the master.
	confirmedAt Time
}

// weigh turns node i's answer into its part in a round. It is the only way to a vote.
func (c *Core) weigh(r *round, i int, from script.Reply, at *source) reply {
	got := reply{answer: from.Answer, value: from.Value, failure: from.Failure, server: uint8(i)}
	if at == nil {
		return got
	}
	if from.Answer == script.Failed {
		got.vetoes = at.marker.OtherSlots
		return got
	}
	got.marker, got.goodUntil = at.marker, c.voteEnd(min(r.origin, at.confirmedAt))
	got.counts = at.marker.Quarantine == 0 || c.reclaimed(r, i, from)
	got.server = serverOf(r.replies, i, at.marker)
	return got
}

// serverOf returns the first node whose reply is from the same server as node i's marker.
func serverOf(replies []reply, i int, m *script.Marker) uint8 {
	for j := range replies {
		if other := replies[j].marker; other != nil && SameServer(m, other) {
			return replies[j].server
		}
	}
	return uint8(i)
}

// voteEnd is how long a vote can be relied on. A node that forgets it stays out for no longer.
func (c *Config) voteEnd(asked Time) Time {
	if c.NoQuarantine {
		return Never
	}
	return c.ValidUntil(asked, c.RejoinDelay)
}

// reclaimed reports a node in quarantine that counts for a renewal all the same. Its last vote
// for this lease still stands, so it has voted for no rival since, and has now promised again.
func (c *Core) reclaimed(r *round, i int, from script.Reply) bool {
	return r.Op == script.Renew && from.Value == script.Reclaimed && c.now < r.reclaimBy && !c.nodes[i].replaceable
}

// SameServer also looks at run_id: two databases of a server, or two slots of a Cluster's
// master, have a marker each, but die together.
func SameServer(a, b *script.Marker) bool { return a.ID == b.ID || a.Run != "" && a.Run == b.Run }

// noteMarker follows every reply that has one.
func (c *Core) noteMarker(n *node, b *Batch, m *script.Marker) {
	c.readClock(&n.clock, m, b.sent)
	if m.Stamp == b.Seen {
		return
	}
	c.cutOff = c.cutOff || m.OtherSlots
	// A Cluster can give a slot to another master that was never a replica.
	moved := c.Cluster && n.stamp != nil && n.stamp.Run != m.Run
	n.replaceable = n.replaceable || m.Replicated || moved
	n.seen = nil
	if m.Unsaved {
		return
	}
	if n.stamp != nil && n.stamp.ID != m.ID {
		for _, s := range c.leases {
			s.keepers &^= only(n.index)
		}
	}
	n.stamp = m.Stamp
	confirmed := c.NoQuarantine || m.Run == n.master.Run && b.confirmedAt == n.master.confirmedAt
	if confirmed && m.Quarantine == 0 && m.SettingsNoted && m.ReplID != "" {
		n.seen = m.Stamp
	}
}
