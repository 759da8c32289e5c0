package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Fencing tokens.
//
// Each node keeps high-water marks (lock.lua), and answers every grant with a number above
// the key's mark: normally the client's proposal, its wall clock in microseconds. A token is
// a number that a quorum returned exactly. Any later quorum shares a node with that one,
// and that node only returns higher numbers, so tokens rise without help from any clock.
// Taking the maximum without agreement would not do: the next quorum may miss the one
// node that saw it.
//
// Clocks matter only when nodes lose their marks. In the first round a node keeps the
// proposal within a window of its own clock, so an old token is at most one window
// ahead of the fastest node, and a new one at most one window behind the slowest. The
// quarantine puts four windows between them, which leaves two for skew.

// tokenJitter keeps two names of one token mark from spoiling each other's later rounds in lockstep.
// It is less than a round takes, so marks do not gain on the clocks.
const tokenJitter = 32 * time.Microsecond

// agreeOnToken passes the decided round r on, unless a quorum granted the key but disagreed
// on the token. Then it asks again, for as long as the attempt can still become a lease.
func (c *Core) agreeOnToken(a *acquisition, start Time, r *round, then func(*round)) {
	if r.verdict != tally.Disagreed || !c.stillValid(start, a.TTL) {
		then(r)
		return
	}
	var lead time.Duration
	if r.Op == script.Raise {
		lead = min(c.now.Sub(start), script.TokenWindow(c.RejoinDelay))
	}
	next := c.acquireRound(a, start, script.Raise, nextProposal(r.ballots, lead)+c.below(tokenJitter).Microseconds())
	c.ask(a.call, next, func() { c.agreeOnToken(a, start, next, then) })
}

// nextProposal follows a round in which a quorum granted different numbers.
//
// It lies above all of them, and so above the lower bound that each node's clock set.
// Later rounds therefore skip that bound; a moving one would outrun a slow client forever.
// A busy name with the same mark keeps it at the present, so with a lead the proposal
// goes that far past the nodes' clocks. The caller keeps the lead within the window.
func nextProposal(ballots []tally.Ballot, lead time.Duration) int64 {
	var proposal int64
	for i := range ballots {
		if r := &ballots[i]; r.Grants() {
			proposal = max(proposal, r.Value+1)
			if lead > 0 {
				proposal = max(proposal, r.Marker.Clock+lead.Microseconds())
			}
		}
	}
	return proposal
}
