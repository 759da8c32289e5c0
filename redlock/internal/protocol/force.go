package protocol

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// force is a call of ForceRelease. It first looks at the name and at its permits, and only then
// revokes what it saw, so that it spares those whom the first revocation lets in.
type force struct {
	key, stem string
	targets   []target
	// life is how long the revocations last. A lease ends before its longest-lived key would.
	life time.Duration
	// open counts the rounds that are under way.
	open int
}

// target is a value to revoke. An empty digest is for whatever a holder may yet reclaim.
type target struct{ key, digest string }

// ForceRelease revokes every value that the nodes have under key, and under the permits with
// this stem, for at least atLeast.
func (c *Core) ForceRelease(now Now, call *Call, key, stem string, atLeast time.Duration) {
	if c.begin(now, call) {
		call.work = &force{key: key, stem: stem, life: atLeast}
		c.askAll(call, script.Request{Op: script.Inspect, Key: key})
		c.askAll(call, script.Request{Op: script.Survey, Key: stem, Permits: script.MaxPermits})
	}
}

func (c *Core) askAll(call *Call, request script.Request) {
	r := c.newRound(request, tally.Thorough)
	c.bePatient(r, c.Grace())
	workOf[force](call).open++
	c.ask(call, r, forForce)
}

func (c *Core) advanceForce(call *Call, r *round) {
	f := workOf[force](call)
	f.open--
	switch {
	case r.verdict != tally.Won:
		c.finish(call, c.failure(r))
		return
	case slices.ContainsFunc(r.sightings, func(s *script.Sighting) bool { return s != nil && s.NoLock }):
		c.finish(call, &Failure{Kind: NoLock})
		return
	case r.Op == script.Survey:
		f.notePermits(r)
	case r.Op == script.Inspect:
		f.noteHolders(r)
	}
	switch {
	case f.open > 0:
	case r.Op == script.Revoke:
		c.finish(call, nil)
	default:
		c.revokeTargets(call, f)
	}
}

func (f *force) notePermits(survey *round) {
	for _, s := range survey.sightings {
		if s == nil {
			continue
		}
		f.life = max(f.life, s.Census.Left)
		for _, permit := range s.Census.Held {
			f.targets = append(f.targets, target{f.stem + strconv.Itoa(permit.Number), permit.Digest})
		}
	}
}

func (f *force) noteHolders(look *round) {
	for i, s := range look.sightings {
		if s != nil && s.Held {
			f.targets, f.life = append(f.targets, target{f.key, s.Digest}), max(f.life, s.Left)
		}
		if forgetful(&look.ballots[i]) {
			f.targets = append(f.targets, target{key: f.key}, target{key: f.stem})
		}
	}
}

func (c *Core) revokeTargets(call *Call, f *force) {
	slices.SortFunc(f.targets, func(a, b target) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.digest, b.digest)) })
	f.targets = slices.Compact(f.targets)
	if len(f.targets) == 0 {
		c.finish(call, nil)
	}
	for _, t := range f.targets {
		c.askAll(call, script.Request{Op: script.Revoke, Key: t.key, Value: t.digest, TTL: f.life})
	}
}
