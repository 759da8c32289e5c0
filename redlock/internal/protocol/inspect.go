package protocol

import (
	"slices"
	"time"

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

func forgetful(r *tally.Ballot) bool { return r.Marker != nil && !r.Counts && !r.Marker.KeptAll }

// look asks every node what it stores about key. It writes nothing, not even a marker.
func (c *Core) look(call *Call, key string, then func(*round)) {
	r := c.newRound(script.Request{Op: script.Inspect, Key: key}, 0, tally.All)
	r.sightings = make([]*script.Sighting, c.Nodes)
	c.ask(call, r, func() { then(r) })
}

// Inspect ends with a sighting for every node.
func (c *Core) Inspect(now Now, call *Call, key string) {
	if !c.begin(now, call) {
		return
	}
	c.look(call, key, func(r *round) {
		for i, vote := range c.votes(r) {
			s := Sighting{Vote: vote}
			// Two slots of one master vote once, but each has keys of its own to show.
			if !vote.Outcome.Fails() || vote.Outcome == Duplicate && r.ballots[i].Marker.ID != r.ballots[vote.Twin].Marker.ID {
				s.Stored = r.sightings[i]
			}
			s.Forgetful = forgetful(&r.ballots[i])
			call.Sightings = append(call.Sightings, s)
		}
		c.finish(call, nil)
	})
}

// ForceRelease revokes every value that the nodes have under key, for at least atLeast.
func (c *Core) ForceRelease(now Now, call *Call, key string, atLeast time.Duration) {
	if !c.begin(now, call) {
		return
	}
	c.look(call, key, func(found *round) {
		if tally.Decide(tally.Delivery, found.ballots, false) != tally.Won {
			c.finish(call, c.failure(found))
			return
		}
		// The holder's lease ends before its longest-lived key would, so the mark outlasts it.
		var digests []string
		for i, s := range found.sightings {
			switch {
			case s == nil:
			case s.NoLock:
				c.finish(call, &Failure{Kind: NoLock})
				return
			case s.Held:
				digests, atLeast = append(digests, s.Digest), max(atLeast, s.Left)
			case forgetful(&found.ballots[i]):
				digests = append(digests, "") // a holder could still reclaim it
			}
		}
		slices.Sort(digests)
		c.revoke(call, key, slices.Compact(digests), atLeast)
	})
}

func (c *Core) revoke(call *Call, key string, digests []string, ttl time.Duration) {
	if len(digests) == 0 {
		c.finish(call, nil)
		return
	}
	r := c.newRound(script.Request{Op: script.Revoke, Key: key, Value: digests[0], TTL: ttl}, 0, tally.All)
	c.ask(call, r, func() {
		if tally.Decide(tally.Delivery, r.ballots, false) != tally.Won {
			c.finish(call, c.failure(r))
			return
		}
		c.revoke(call, key, digests[1:], ttl)
	})
}
