package protocol

import (
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Sighting is what one node said of a name. Stored is nil if it failed, or if it is the same
// server as another node with the same keys; Vote then says why.
type Sighting struct {
	Vote
	Stored *script.Sighting
	// Forgetful is set if the node is in quarantine, so that a key which it lacks may still be held.
	Forgetful bool
}

// forgetful reports a node that may have had a key which it lacks now.
func forgetful(b *tally.Ballot) bool { return b.Marker != nil && !b.Counts && !b.Marker.KeptAll }

// lookRound asks every node what it stores about key. It writes nothing, not even a marker.
func (c *Core) lookRound(key string, rule tally.Rule) *round {
	return c.newRound(script.Request{Op: script.Inspect, Key: key}, rule)
}

// Inspect ends with a sighting for every node.
func (c *Core) Inspect(now Now, call *Call, key string) { c.inspect(now, call, key, tally.All) }

func (c *Core) inspect(now Now, call *Call, key string, rule tally.Rule) {
	if c.begin(now, call) {
		c.ask(call, c.lookRound(key, rule), forInspect)
	}
}

func (c *Core) inspected(call *Call, r *round) {
	for i, vote := range c.votes(r) {
		s := Sighting{Vote: vote, Forgetful: forgetful(&r.ballots[i])}
		// Two slots of one master vote once, but each has keys of its own to show.
		ownKeys := vote.Outcome == Duplicate && r.ballots[i].Marker.ID != r.ballots[vote.Twin].Marker.ID
		if !vote.Outcome.Fails() || ownKeys {
			s.Stored = r.sighting(i)
		}
		call.Sightings = append(call.Sightings, s)
	}
	c.finish(call, nil)
}
