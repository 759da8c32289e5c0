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

type foundingStep uint8

const (
	foundingUnknown foundingStep = iota // more ballots are needed
	foundingImpossible
	foundingSeal
	foundingAdmit
)

// found admits the nodes of a new fleet, and tells then whether another attempt is worth it.
// If not, obstacles has the nodes that stood in the way. Clients may race: they derive the
// same roster, and each step can be repeated.
func (c *Core) found(call *Call, vouched bool, then func(admitted bool, obstacles []Vote)) {
	probe := c.newRound(script.Request{Op: script.Probe}, 0, tally.All)
	probe.judge = func(ballots []tally.Ballot) tally.Verdict {
		if step, _ := c.nextFoundingStep(ballots, vouched); step == foundingUnknown {
			return tally.Undecided
		}
		return tally.Won
	}
	giveUp := func() {
		then(false, slices.DeleteFunc(c.votes(probe), func(v Vote) bool { return !v.Outcome.Fails() }))
	}
	admit := func(roster *script.Roster) {
		// Waiting for all, not for a quorum, lets the fleet lose any minority a moment later.
		c.ask(call, c.newRound(script.Request{Op: script.Admit, Roster: roster}, 0, tally.Reachable), func() { then(true, nil) })
	}
	c.ask(call, probe, func() {
		switch step, roster := c.nextFoundingStep(probe.ballots, vouched); step {
		case foundingAdmit:
			admit(roster)
		case foundingSeal:
			seal := c.newRound(script.Request{Op: script.Seal, Roster: roster}, 0, tally.All)
			c.ask(call, seal, func() {
				if seal.verdict == tally.Won {
					admit(roster)
				} else {
					giveUp()
				}
			})
		default:
			giveUp()
		}
	})
}

// nextFoundingStep reads the ballots to a probe. It returns the roster that the step is about.
func (c *Config) nextFoundingStep(ballots []tally.Ballot, vouched bool) (foundingStep, *script.Roster) {
	var ids []string
	waiting, keptAll := false, 0
	for i := range ballots {
		switch r := &ballots[i]; {
		case r.Answer == tally.Pending:
			waiting = true
		case r.Answer == script.Failed:
		case r.Marker.Admitted && r.Marker.Size == c.Nodes:
			// Somebody saw all N sealed, and may have died before admitting the rest.
			return foundingAdmit, &script.Roster{Hash: r.Marker.Roster}
		case int(r.Server) == i:
			ids = append(ids, r.Marker.ID)
			if r.Marker.KeptAll {
				keptAll++
			}
		}
	}
	if waiting {
		return foundingUnknown, nil
	}
	roster := rosterOf(ids)
	if !vouched && keptAll < tally.Quorum(c.Nodes) {
		return foundingImpossible, nil
	}
	if len(ids) < c.Nodes || slices.ContainsFunc(ballots, func(r tally.Ballot) bool { return r.Marker.Roster != roster.Hash && !r.Marker.New }) {
		return foundingImpossible, nil
	}
	return foundingSeal, roster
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
		admits[i] = !c.Strict && m != nil && (step == foundingSeal || step == foundingAdmit && m.Roster == roster.Hash)
	}
	return admits
}

// Init founds a fleet on its caller's word that no lock is held. It succeeds if every node then votes.
func (c *Core) Init(now Now, call *Call) {
	if !c.begin(now, call) {
		return
	}
	check := func(bool, []Vote) {
		r := c.newRound(script.Request{Op: script.Probe}, 1, tally.All)
		c.ask(call, r, func() {
			if tally.Count(r.ballots).Voters < c.Nodes {
				r.verdict = tally.NoQuorum
			}
			c.finish(call, c.failureUnlessWon(r))
		})
	}
	if c.Strict {
		check(false, nil)
		return
	}
	c.found(call, true, check)
}
