package protocol

import (
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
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
func (c *Core) weigh(r *round, i int, from script.Reply, at *source) tally.Ballot {
	got := tally.Ballot{Answer: from.Answer, Value: from.Value, Failure: from.Failure, Server: uint8(i)}
	if at == nil {
		return got
	}
	if from.Answer == script.Failed {
		got.Vetoes = at.marker.OtherSlots
		return got
	}
	got.Marker, got.GoodUntil = at.marker, c.voteEnd(min(r.origin, at.confirmedAt))
	got.Counts = at.marker.Quarantine == 0 || c.reclaimed(r, i, from)
	got.Server = tally.ServerOf(r.ballots, i, at.marker)
	return got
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

// noteMarker follows every reply that has one.
func (c *Core) noteMarker(n *node, b *Batch, m *script.Marker) {
	n.clock.Read(m, b.flight.Sent, c.now)
	if m.Stamp == b.Seen {
		return
	}
	c.cutOff = c.cutOff || m.OtherSlots
	// A Cluster can give a slot to another master that was never a replica.
	moved := c.Cluster && n.stamp != nil && n.stamp.Run != m.Run
	n.replaceable = n.replaceable || m.Replicated || moved
	n.seen, n.votes = nil, m.Quarantine == 0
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
