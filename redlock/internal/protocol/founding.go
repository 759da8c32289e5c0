package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Founding.
//
// Every node of a new fleet is blank, and would sit out a quarantine for locks that never
// existed. But a fleet that was wiped under a held lock is blank too. So the quarantine is
// skipped only if all N are blank, and either a person vouches that no lock is held (Init), or a
// quorum has run for longer than any lease without losing data: a lease would have left a marker there.
//
// It takes two steps. SEAL binds each node to the roster: this very set of marker ids.
// ADMIT follows only when all N are sealed. One step would not do: a client could see
// N blank nodes, admit a majority, and take a lock while one of the rest restarts. Blank
// again, that node would be admitted by a late request, and vote for a second holder.

// founder is a founding under way. It has up to three rounds: a probe, the seal and the admission.
// Clients may race: they derive the same roster, and each step can be repeated.
type founder struct {
	// vouched is set for Init.
	vouched bool
	purpose purpose
	probe   *round
	// cause is the failure of the attempt that led to it.
	cause *Failure
}

type foundingOutcome uint8

const (
	foundingGoesOn foundingOutcome = iota
	founded
	foundingFailed
)

func (c *Core) startFounding(call *Call, f *founder) {
	f.probe = c.newRound(script.Request{Op: script.Probe}, tally.AllOrAdmitted)
	c.ask(call, f.probe, f.purpose)
}

func (c *Core) advanceFounding(call *Call, f *founder, r *round) foundingOutcome {
	var next script.Op
	roster := r.Roster
	switch {
	case r.Op == script.Admit:
		return founded
	case r.Op == script.Probe:
		next, roster = c.nextFoundingStep(r.ballots, f.vouched)
	case r.verdict == tally.Won:
		next = script.Admit
	}
	switch next {
	case script.Seal:
		c.ask(call, c.newRound(script.Request{Op: script.Seal, Roster: roster}, tally.All), f.purpose)
	case script.Admit:
		// Waiting for all, not for a quorum, lets the fleet lose any minority a moment later.
		c.ask(call, c.newRound(script.Request{Op: script.Admit, Roster: roster}, tally.Reachable), f.purpose)
	default:
		return foundingFailed
	}
	return foundingGoesOn
}

// obstacles are the nodes that gave a founding no answer.
func (c *Core) obstacles(f *founder) []Vote {
	return slices.DeleteFunc(c.votes(f.probe), func(v Vote) bool { return !v.Outcome.Fails() })
}

// nextFoundingStep reads the answers to a probe. It returns Seal or Admit with the roster, or 0 if the nodes are no new fleet.
func (c *Config) nextFoundingStep(ballots []tally.Ballot, vouched bool) (script.Op, *script.Roster) {
	var ids []string
	keptAll := 0
	for i := range ballots {
		switch b := &ballots[i]; {
		case b.Marker == nil:
		case b.AdmittedTo(c.Nodes):
			// Somebody saw all N sealed, and may have died before admitting the rest.
			return script.Admit, &script.Roster{Hash: b.Marker.Roster}
		case int(b.Server) == i:
			ids = append(ids, b.Marker.ID)
			if b.Marker.KeptAll {
				keptAll++
			}
		}
	}
	if len(ids) < c.Nodes || !vouched && keptAll < tally.Quorum(c.Nodes) {
		return 0, nil
	}
	roster := rosterOf(ids)
	if slices.ContainsFunc(ballots, func(b tally.Ballot) bool { return b.Marker.Roster != roster.Hash && !b.Marker.New }) {
		return 0, nil
	}
	return script.Seal, roster
}

func rosterOf(ids []string) *script.Roster {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(ids)), ",")))
	return &script.Roster{Hash: hex.EncodeToString(sum[:12]), IDs: ids}
}

// mayFound reports whether founding could end the quarantine of a node in ballots.
func (c *Config) mayFound(ballots []tally.Ballot) bool {
	return !c.Strict && slices.ContainsFunc(ballots, func(r tally.Ballot) bool {
		return r.Marker != nil && !r.Counts && (r.Marker.New && r.Marker.KeptAll || r.Marker.Roster != "" && !r.Marker.Admitted)
	})
}

// WouldAdmit says of each node whether the next acquire would admit it to a new fleet.
// A node that did not answer has a nil marker.
func (c *Config) WouldAdmit(markers []*script.Marker) []bool {
	ballots := make([]tally.Ballot, len(markers))
	for i, m := range markers {
		ballots[i].Answer = script.Failed
		if m != nil {
			ballots[i] = tally.Ballot{Answer: script.Yes, Marker: m, Server: tally.ServerOf(ballots, i, m)}
		}
	}
	step, roster := c.nextFoundingStep(ballots, false)
	admits := make([]bool, len(markers))
	for i, m := range markers {
		admits[i] = !c.Strict && m != nil && (step == script.Seal || step == script.Admit && m.Roster == roster.Hash)
	}
	return admits
}

// Init founds a fleet on its caller's word that no lock is held. It succeeds if every node then votes.
func (c *Core) Init(now Now, call *Call) {
	if !c.begin(now, call) {
		return
	}
	if c.Strict {
		c.askWhoVotes(call)
		return
	}
	f := &founder{vouched: true, purpose: forInit}
	call.work = f
	c.startFounding(call, f)
}

func (c *Core) advanceInit(call *Call, r *round) {
	if c.advanceFounding(call, workOf[founder](call), r) != foundingGoesOn {
		c.askWhoVotes(call)
	}
}

func (c *Core) askWhoVotes(call *Call) {
	c.ask(call, c.newRound(script.Request{Op: script.Probe}, tally.AllVote), forOutcome)
}
