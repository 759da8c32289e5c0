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

// Inspect ends with a sighting for every node. Once a quorum agrees, it waits for the rest for
// [Config.Grace] at most, and not at all for one that is known to be slower than that.
func (c *Core) Inspect(now Now, call *Call, key string) {
	c.inspect(now, call, script.Request{Op: script.Inspect, Key: key})
}

// Survey is Inspect for the permits with this stem.
func (c *Core) Survey(now Now, call *Call, stem string) {
	c.inspect(now, call, script.Request{Op: script.Survey, Key: stem})
}

func (c *Core) inspect(now Now, call *Call, request script.Request) {
	if !c.begin(now, call) {
		return
	}
	r := c.newRound(request, tally.Thorough)
	for i, n := range c.nodes {
		slow := n.pace.RoundTrip() > c.Grace() || n.pace.InFlight() > 0 && c.now.Sub(n.pace.LastProgress()) > c.Grace()
		r.ballots[i].Suspect = r.ballots[i].Suspect || slow
	}
	c.bePatient(r, c.Grace())
	c.ask(call, r, forInspect)
}

// judgeInspection goes on waiting while the nodes that are missing could settle who holds the lock.
func judgeInspection(r *round) tally.Verdict {
	verdict, t := tally.Decide(r.rule, r.ballots, r.patience > 0), tally.Count(r.ballots)
	if verdict != tally.Won || t.Pending == 0 {
		return verdict
	}
	alike := map[string]int{}
	for _, s := range r.sightings {
		if s == nil {
			continue
		}
		alike[s.Digest]++
		if alike[s.Digest] >= t.Quorum {
			return tally.Won
		}
	}
	return tally.Undecided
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
