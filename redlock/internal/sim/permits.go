package sim

import (
	"slices"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// Each permit, and each name of an AcquireAll, is a job with all the checks of a plain lock.
// These are the checks on top.

// checkParts fails unless a call for several names has a lease for each.
func (w *world) checkParts(j *job, call *protocol.Call) {
	if j.Do == AcquireAll && len(call.Leases) != len(j.parts) {
		w.violate(Exclusion, "%s has %d of its %d names", j, len(call.Leases), len(j.parts))
	}
}

// gateIsSound reports that nothing has happened that excuses two holders of the gate.
func (w *world) gateIsSound() bool {
	forced := slices.ContainsFunc(w.names[gate:], func(n name) bool { return len(n.revoked) > 0 })
	return !forced && w.vouchedAt == longAgo && !w.besideStray()
}

// othersOfPool are the earlier holders of single permits for a holder of all, and the reverse.
func (w *world) othersOfPool(j *job) (others []*job) {
	if j.Permits == 0 || !w.gateIsSound() {
		return nil
	}
	for _, n := range w.names[gate:] {
		for _, other := range n.holders {
			if other.Permits > 0 && other.All != j.All {
				others = append(others, other)
			}
		}
	}
	return others
}

func (w *world) checkAlone(j *job) {
	for _, other := range w.othersOfPool(j) {
		if other.promised > w.now {
			w.violate(Exclusion, "%s and %s are inside together, and one of them has all permits", j, other)
		}
	}
}

// checkGate fails if a permit is handed out by a caller that has lost the gate, or if a token
// is not above those of the other kind of holder.
func (w *world) checkGate(j *job) {
	if j.Name >= firstPermit && w.gateIsSound() {
		entry := j.partFor(keys[gate])
		open := func(n *node) bool { return !w.keeps(n, entry, w.now) && w.earliestVote(entry, n) < w.now }
		if w.isQuorum(open) {
			w.violate(Guarded, "%s gets %s, but no longer has the gate", j, keys[j.Name])
		}
	}
	for _, other := range w.othersOfPool(j) {
		if other.lease.Token >= j.lease.Token && w.changedAt == longAgo {
			w.violate(Tokens, "%s has token %d, after %s had %d", j, j.lease.Token, other, other.lease.Token)
		}
	}
}
