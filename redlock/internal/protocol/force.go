package protocol

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// force is a call of ForceRelease. It looks, and then revokes each value that it saw.
type force struct {
	digests []string
	// life is how long the revocations last.
	life time.Duration
}

// ForceRelease revokes every value that the nodes have under key, for at least atLeast.
func (c *Core) ForceRelease(now Now, call *Call, key string, atLeast time.Duration) {
	if c.begin(now, call) {
		call.work = &force{life: atLeast}
		c.ask(call, c.lookRound(key, tally.All), forForce)
	}
}

func (c *Core) advanceForce(call *Call, r *round) {
	f := workOf[force](call)
	if tally.Decide(tally.Delivery, r.ballots, false) != tally.Won {
		c.finish(call, c.failure(r))
		return
	}
	for i, s := range r.sightings {
		switch {
		case s == nil:
		case s.NoLock:
			c.finish(call, &Failure{Kind: NoLock})
			return
		case s.Held:
			// The holder's lease ends before its longest-lived key would, so the revocation outlasts it.
			f.digests, f.life = append(f.digests, s.Digest), max(f.life, s.Left)
		case forgetful(&r.ballots[i]):
			f.digests = append(f.digests, "") // a holder could still reclaim it
		}
	}
	slices.Sort(f.digests)
	f.digests = slices.Compact(f.digests)
	if len(f.digests) == 0 {
		c.finish(call, nil)
		return
	}
	c.ask(call, c.newRound(script.Request{Op: script.Revoke, Key: r.Key, Value: f.digests[0], TTL: f.life}, tally.All), forForce)
	f.digests = f.digests[1:]
}
