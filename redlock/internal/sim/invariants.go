package sim

import (
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/handle"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// A rival seldom turns up at the worst moment. So these checks do not wait for one: after every
// call to a node and every won round, they look at the reason why none could get in.

func (w *world) checkInvariants() {
	for i := range w.names {
		for _, j := range w.names[i].holders {
			if j.promised > w.now {
				w.checkGuarded(j)
			}
			if j.sender != nil && j.sender.end > w.now {
				w.checkUsedUp(j.sender)
			}
		}
	}
}

// checkGuarded fails if a quorum could vote for a rival before j's promise ends.
func (w *world) checkGuarded(j *job) {
	open := func(n *node) bool { return !w.keeps(n, j, j.promised) && w.earliestVote(j, n) < j.promised }
	if w.isQuorum(open) && !w.excused(j) && !w.besideStray() {
		w.violate(Guarded, "%s is promised %s until %s, but a quorum would not refuse a rival for so long", j, keys[j.Name], millis(j.promised))
	}
}

// besideStray reports that a client with another rejoin delay may have got in on a node that forgot the rest.
func (w *world) besideStray() bool { return w.Setup.StrayDelay != 0 && w.changedAt > longAgo }

// earliestVote is when the node can first vote for a client like j's, but not strict.
func (w *world) earliestVote(j *job, n *node) moment {
	return min(min(n.stampedAt, w.now)+j.config().RejoinDelay, n.admittedAt)
}

// keeps reports that the node has j's value until a time, whatever single thing happens to it:
// by the key, by the entry's end, and by the entry's time of day.
func (w *world) keeps(n *node, j *job, until moment) bool {
	key := keys[j.Name]
	stored := w.stored(n).Lookup(key)
	byKey := stored != nil && stored.Text == j.value && n.server.clock.reads(stored.Expires+1) >= until
	return w.entryLasts(n, n.space.Meta(), key, j.value, j.locker.client, until) &&
		(byKey || n.droppedAt >= j.origin().start || n.jumpedAt > longAgo || w.wallSkew() > 0 && stored == nil && n.droppedAt > longAgo)
}

// entryLasts reports an entry with this value that lasts until a time by both clocks.
func (w *world) entryLasts(n *node, hash, key, value string, writer *client, until moment) bool {
	e, ok := n.entry(hash, key)
	byNode := n.server.clock.reads(e.ends+1) >= until || n.jumpedAt > longAgo
	byWriter := writer.day.reads(e.wall+1) >= until || writer.jumps > 0
	return ok && e.value == value && byNode && byWriter
}

// checkUsedUp fails if a quorum would take the handle of sender again.
func (w *world) checkUsedUp(sender *job) {
	key := keys[sender.Name]
	accepts := func(n *node) bool {
		e, ok := n.entry(n.space.Meta(), n.space.Meta()+":revoked:"+script.Digest(sender.value)+":"+key)
		revoked := ok && (n.server.clock.reads(e.ends+1) >= sender.end || n.jumpedAt > longAgo)
		// A new master has none of what the old one was told, but stays out until the sender's votes are over.
		replaced := w.hadOldMaster && w.earliestVote(sender, n) >= sender.validUntil
		return !revoked && !replaced && n.changes == sender.changesAtHandOver[n.index]
	}
	if w.now < sender.end && w.isQuorum(accepts) && !w.excused(sender) {
		w.violate(HandOver, "the handle of %s is used, but a quorum would not refuse it until %s", sender, millis(sender.end))
	}
}

// checkHandle fails if a handle names a node that does not keep the key until the handle's deadline there.
func (w *world) checkHandle(j *job, h handle.Handle) {
	j.end = j.locker.client.when(j.lease.End)
	for _, n := range w.nodes {
		j.changesAtHandOver = append(j.changesAtHandOver, n.changes)
		for _, d := range h.Deadlines {
			if n.stamp == "" || d.Stamp != crc32.ChecksumIEEE([]byte(n.stamp)) || n.jumpedAt > longAgo || w.excused(j) {
				continue
			}
			if d.At > n.server.clock.wall(j.end) {
				w.violate(HandOver, "the handle of %s outlasts its lease on node %d", j, n.index)
			}
			if !w.keeps(n, j, j.end) {
				w.violate(HandOver, "the handle of %s names node %d, which does not keep its key until %s", j, n.index, millis(j.end))
			}
		}
	}
}

// noteGrant follows a yes to a request that asks for a vote.
func (w *world) noteGrant(j *job, n *node, r *script.Request) {
	c := j.locker.client
	quarantined := w.now < w.votesFrom(c, n)
	if n.jumpedAt > longAgo && n.stampedAt < never {
		// Only the time of day is left, and that is from when the stamping call was sent.
		quarantined = quarantined && w.now < n.lostAt+c.config.RejoinDelay
	}
	switch {
	case r.Op != script.Renew && quarantined:
		w.violate(Quarantine, "node %d grants %s to %s before %s", n.index, keys[j.Name], j, millis(w.votesFrom(c, n)))
	case r.Op != script.Renew:
		w.checkSettings(j, n)
	case quarantined && !w.mayReclaim(j, n):
		return
	}
	goodUntil := j.locker.confirmedAt[n.index] + c.config.RejoinDelay
	j.grants = append(j.grants, grant{r.Value, n.index, n.server.RunID, n.stamp, w.now, r.Op.Acquires(), goodUntil})
}

// mayReclaim reports a node in quarantine whose yes can count for a renewal of j: it is on its own,
// and has voted for j so lately that it cannot have voted for anybody else since.
func (w *world) mayReclaim(j *job, n *node) bool {
	alone := !n.server.Backlog && n.server.Followed == 0 && n.server.FormerReplID == noReplID
	reach := min(j.TTL.duration(), j.config().RejoinDelay)
	voted := slices.ContainsFunc(j.grants, func(g grant) bool { return g.value == j.value && g.node == n.index && g.at+reach > w.now })
	return alone && voted && w.now < w.votesBy(j.locker.client, n)
}

// checkSettings fails if the node grants to j while it backs a lease with another rejoin delay.
func (w *world) checkSettings(j *job, n *node) {
	if w.Setup.StrayDelay == 0 {
		return
	}
	for _, other := range w.jobs {
		backs := slices.ContainsFunc(other.grants, func(g grant) bool {
			return g.acquires && g.value == other.value && g.node == n.index && g.stamp == n.stamp
		})
		if backs && other.firstValidUntil > w.now && other.config().RejoinDelay != j.config().RejoinDelay && !n.deposed {
			w.violate(Quarantine, "node %d serves %s and %s, whose rejoin delays differ", n.index, other, j)
		}
	}
}

// checkAdmission fails if a node skips its quarantine before all were sealed to its roster.
func (w *world) checkAdmission(n *node, roster string) {
	sealed := !slices.ContainsFunc(w.nodes, func(other *node) bool { return !slices.Contains(other.rosters, roster) })
	if !sealed && !w.hadOldMaster {
		w.violate(Quarantine, "node %d is admitted before all nodes were sealed", n.index)
	}
}

// checkMarks fails unless a quorum would answer the next holder with a token above j's.
func (w *world) checkMarks(j *job) {
	field := strconv.Itoa(int(script.MarkOf(keys[j.Name])))
	behind := func(n *node) bool {
		meta := n.redis.Keys[n.space.Meta()]
		if meta == nil || n.stampedAt >= j.start {
			return false // its quarantine stands in for the mark
		}
		mark, _ := strconv.ParseInt(meta.Fields[field], 10, 64)
		return mark < j.lease.Token
	}
	if w.isQuorum(behind) && !w.hadOldMaster {
		w.violate(Tokens, "%s has token %d, but a quorum has a lower mark", j, j.lease.Token)
	}
}

// checkReach fails if a vote is relied on for longer than a node that forgets it would stay out.
func (w *world) checkReach(j *job, start, validUntil moment) {
	if reach := min(j.TTL.duration(), j.config().RejoinDelay); validUntil > start+reach+time.Microsecond {
		w.violate(Guarded, "%s is valid for more than %s after its vote", j, reach)
	}
}
