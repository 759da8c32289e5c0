package protocol

import (
	"time"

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

// nextProposal follows the round r, in which a quorum granted different numbers.
//
// It lies above all of them, and so above the lower bound that each node's clock set.
// Later rounds therefore skip that bound; a moving one would outrun a slow client forever.
// A busy name with the same mark keeps that at the present. So from the third round on, the
// proposal leads the nodes' clocks by as long as the attempt has taken, within the window.
func (c *Core) nextProposal(r *round) int64 {
	var lead time.Duration
	if r.Op == script.Raise || r.Op == script.Lift {
		lead = min(c.now.Sub(r.origin), script.TokenWindow(c.RejoinDelay))
	}
	var proposal int64
	for i := range r.ballots {
		b := &r.ballots[i]
		if !b.Grants() {
			continue
		}
		proposal = max(proposal, b.Value+1)
		if lead > 0 {
			proposal = max(proposal, b.Marker.Clock+lead.Microseconds())
		}
	}
	return proposal + c.below(tokenJitter).Microseconds()
}
