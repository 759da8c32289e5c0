package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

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
	foundingUnknown foundingStep = iota // more replies are needed
	foundingImpossible
	foundingSeal
	foundingAdmit
)

// found admits the nodes of a new fleet, and tells then whether another attempt is worth it.
// If not, obstacles has the nodes that stood in the way. Clients may race: they derive the
// same roster, and each step can be repeated.
func (c *Core) found(call *Call, vouched bool, then func(admitted bool, obstacles []Vote)) {
	probe := c.newRound(script.Request{Op: script.Probe}, 0, func(replies []reply) verdict {
		if step, _ := c.nextFoundingStep(replies, vouched); step == foundingUnknown {
			return undecided
		}
		return won
	})
	giveUp := func() {
		then(false, slices.DeleteFunc(c.votes(probe), func(v Vote) bool { return !v.Outcome.Fails() }))
	}
	admit := func(roster *script.Roster) {
		// Waiting for all, not for a quorum, lets the fleet lose any minority a moment later.
		c.ask(call, c.newRound(script.Request{Op: script.Admit, Roster: roster}, 0, judgeReachable), func() { then(true, nil) })
	}
	c.ask(call, probe, func() {
		switch step, roster := c.nextFoundingStep(probe.replies, vouched); step {
		case foundingAdmit:
			admit(roster)
		case foundingSeal:
			seal := c.newRound(script.Request{Op: script.Seal, Roster: roster}, 0, judgeAll)
			c.ask(call, seal, func() {
				if seal.verdict == won {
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

// nextFoundingStep reads the replies to a probe. It returns the roster that the step is about.
func (c *Config) nextFoundingStep(replies []reply, vouched bool) (foundingStep, *script.Roster) {
	var ids []string
	waiting, keptAll := false, 0
	for i := range replies {
		switch r := &replies[i]; {
		case r.answer == pending:
			waiting = true
		case r.answer == script.Failed:
		case r.marker.Admitted && r.marker.Size == c.Nodes:
			// Somebody saw all N sealed, and may have died before admitting the rest.
			return foundingAdmit, &script.Roster{Hash: r.marker.Roster}
		case int(r.server) == i:
			ids = append(ids, r.marker.ID)
			if r.marker.KeptAll {
				keptAll++
			}
		}
	}
	if waiting {
		return foundingUnknown, nil
	}
	roster := rosterOf(ids)
	if !vouched && keptAll < Quorum(c.Nodes) {
		return foundingImpossible, nil
	}
	if len(ids) < c.Nodes || slices.ContainsFunc(replies, func(r reply) bool { return r.marker.Roster != roster.Hash && !r.marker.New }) {
		return foundingImpossible, nil
	}
	return foundingSeal, roster
}

func rosterOf(ids []string) *script.Roster {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(ids)), ",")))
	return &script.Roster{Hash: hex.EncodeToString(sum[:12]), IDs: ids}
}

// mayFound reports whether founding could end the quarantine of a node in replies.
func (c *Config) mayFound(replies []reply) bool {
	return !c.Strict && slices.ContainsFunc(replies, func(r reply) bool {
		return r.marker != nil && !r.counts && (r.marker.New && r.marker.KeptAll || r.marker.Roster != "" && !r.marker.Admitted)
	})
}

// WouldAdmit says of each node whether the next acquire would admit it to a new fleet.
// A node that did not answer has a nil marker.
func (c *Config) WouldAdmit(markers []*script.Marker) []bool {
	replies := make([]reply, len(markers))
	for i, m := range markers {
		replies[i].answer = script.Failed
		if m != nil {
			replies[i] = reply{answer: script.Yes, marker: m, server: serverOf(replies, i, m)}
		}
	}
	step, roster := c.nextFoundingStep(replies, false)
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
		r := c.newRound(script.Request{Op: script.Probe}, 1, judgeAll)
		c.ask(call, r, func() {
			if count(r.replies).voters < c.Nodes {
				r.verdict = noQuorum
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
