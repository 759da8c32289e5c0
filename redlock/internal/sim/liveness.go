package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

const watchEvery = 10 * time.Millisecond

// watch checks progress, until nothing more can happen. Then every client closes.
func (w *world) watch() {
	busy := w.now <= max(w.lastStep, w.troubledUntil)
	for _, j := range w.jobs {
		waitsForGood := j.lease == nil && j.Wait == Forever
		if j.active && (!waitsForGood || w.reachesQuorum(j.locker.client)) {
			busy = true
			w.checkProgress(j)
		}
	}
	if busy {
		w.after(watchEvery, w.watch)
		return
	}
	for _, c := range w.clients {
		w.close(c.locker)
	}
}

func (w *world) reachesQuorum(c *client) bool {
	return w.isQuorum(func(n *node) bool { return w.reaches(c, n) })
}

// The bounds that docs/guarantees.md states.
const (
	// poll is how soon a waiter sees what no wake-up tells it.
	poll = 250 * time.Millisecond
	// afterFault covers waiters that died in line, and wake-ups that were lost.
	afterFault = 3 * time.Second
)

// A caller that does not wait has no ticket. If rivals split the vote, it pauses at random and asks again.
const (
	splitRetries = 3
	splitPause   = 25 * time.Millisecond
)

// checkProgress fails if j waits for a free lock, and nobody has taken it in time.
func (w *world) checkProgress(j *job) {
	if j.lease != nil || !w.reachesQuorum(j.locker.client) || w.Setup.StrayDelay != 0 || w.hadComposite || j.Name >= gate {
		w.checkPermitProgress(j)
		return
	}
	free := w.freeSince(j)
	bound := w.roundTrips(4)
	if j.Wait == 0 {
		bound += splitRetries * (splitPause + w.roundTrips(1))
	}
	if w.troubledUntil > longAgo {
		bound += afterFault
	}
	if w.now > free+bound {
		w.violate(Progress, "%s still waits for %s, which somebody should have had by %s", j, keys[j.Name], millis(free+bound))
	}
}

// checkPermitProgress fails if, with no fault at all, j waits although no permit has been in use for a while.
func (w *world) checkPermitProgress(j *job) {
	if j.Name != gate || j.lease != nil || w.troubledUntil > longAgo || w.Setup.StrayDelay != 0 || !w.Setup.InUse || w.Setup.Blind > 0 {
		return
	}
	free := j.began
	for _, other := range w.jobs {
		if other.Name >= gate && other.lease != nil && other.lease.State == protocol.Released {
			free = max(free, other.endedAt)
		} else if other.Name >= gate && other.lease != nil {
			free = max(free, other.endedAt+2*w.longestTTL+2*poll)
		} else if other.Name == gate {
			free = max(free, other.gaveUpAt)
		}
	}
	if bound := free + 2*poll + w.roundTrips(10); w.now > bound {
		w.violate(Progress, "%s still waits for permits, which somebody should have had by %s", j, millis(bound))
	}
}

// checkJoinsOnce fails if a request that takes a place in line is sent again. A node that runs
// every copy, and whose replies are lost, would keep a ticket alive whose waiter cannot use its turn.
func (w *world) checkJoinsOnce(j *job, n *node, r *script.Request) {
	sending := join{r.Value, n.index}
	if slices.Contains(j.joins, sending) {
		w.violate(Progress, "%s sends node %d its %s again", j, n.index, r.Op)
	}
	j.joins = append(j.joins, sending)
}

type join struct {
	value string
	node  int
}

// freeSince is when the last reason for j to wait went away, and its line could know that.
func (w *world) freeSince(j *job) moment {
	troubled := w.troubledUntil > longAgo
	life := w.longestTTL + w.doubt(w.longestTTL)
	// What a fault leaves behind is gone after a node timeout and a TTL. A key that was copied
	// to a server whose clock is behind lasts longer.
	silent := max(w.troubledUntil+w.config.NodeTimeout, w.changedAt+w.skew()) + life + w.jumped
	for _, n := range w.nodes {
		if w.reaches(j.locker.client, n) && n.stampedAt < never {
			silent = max(silent, w.votesBy(j.locker.client, n))
		}
	}
	first := w.nodes[0]
	announced, done := j.began, w.stored(first).Lookup(first.space.Record(keys[j.Name])) != nil
	for _, other := range w.jobs {
		switch {
		case other.Name != j.Name, other == j:
		case other.lease == nil && (troubled || other.sender != nil): // its first attempt may leave keys
			silent = max(silent, other.began+life, other.gaveUpAt)
		case other.lease == nil && other.Do == Once && j.Do == Once && other.locker != j.locker && done:
			// Each can see the record for itself.
		case other.lease == nil:
			announced = max(announced, other.gaveUpAt)
		case other.lease.State == protocol.Released && !troubled:
			announced = max(announced, other.endedAt)
		default:
			silent = max(silent, other.endedAt+life)
		}
	}
	if w.Setup.Deaf > 0 {
		announced += poll
	}
	return max(announced, silent+poll)
}

// checkLoss fails if a quorum would have gone on renewing the lease, or its holder hears too late.
func (w *world) checkLoss(j *job) {
	c := j.locker.client
	if w.now > j.validUntil && c.pausedUntil < j.validUntil {
		w.violate(Exclusion, "%s is told only now of a lease that ended at %s", j, millis(j.validUntil))
	}
	if j.lease.State == protocol.Refused && !slices.ContainsFunc(w.delivering, j.renewsSinceLastWin) && w.delivering != nil {
		w.violate(NoNeedlessLoss, "%s is refused by a renewal that began before it last won, at %s", j, millis(j.wonAt))
	}
	if w.hadOldMaster || w.besideStray() || w.excused(j) {
		return
	}
	kept := func(n *node, since moment) bool {
		return w.keeps(n, j, w.now) && n.held[j.Name].value == j.value && n.held[j.Name].since <= since
	}
	switch lastChance := j.validUntil - min(j.TTL.duration(), c.config.RejoinDelay/2)/2; {
	case j.lease.State == protocol.Refused && w.isQuorum(func(n *node) bool { return kept(n, j.wonAt) }):
		w.violate(NoNeedlessLoss, "%s is refused, though a quorum has had its value since it last won, at %s", j, millis(j.wonAt))
	case j.lease.State == protocol.Lapsed && (j.lease.OutlastedVotes || !j.NoRenewal && !j.nearMaxHold(w.now)) && j.wonAt < lastChance &&
		j.validUntil-lastChance >= 2*outbox.StallTime && // a call that was lost holds the next one back so long

		w.isQuorum(func(n *node) bool { return kept(n, lastChance) && w.steady(c, n, lastChance) }):
		w.violate(NoNeedlessLoss, "the lease of %s runs out, though a quorum has been ready to renew it since %s", j, millis(lastChance))
	}
}

func (j *job) renewsSinceLastWin(r *script.Request) bool {
	sent, own := j.renewals[r]
	return own && sent >= j.wonAt
}

func (j *job) nearMaxHold(now moment) bool {
	return j.MaxHold > 0 && j.locker.client.clock.elapsed(now-j.start) >= j.MaxHold.duration()
}

// checkPromptResume fails if the only resume of a handle failed with time to spare and no fault.
func (w *world) checkPromptResume(j *job, call *protocol.Call) {
	if j.sender == nil || j.sender.resumes > 1 || w.Setup.StrayDelay != 0 || w.Setup.Strict > 0 && !w.Setup.InUse || call.Stop != 0 || w.troubledUntil > longAgo || w.excused(j) {
		return
	}
	if w.now+2*w.config.Drift(j.TTL.duration())+w.roundTrips(1) < j.sender.end {
		w.violate(NoNeedlessLoss, "%s cannot resume a handle that is good until %s", j, millis(j.sender.end))
	}
}

// checkClosed follows Close.
func (w *world) checkClosed(l *locker, call *protocol.Call) {
	attended := slices.ContainsFunc(w.jobs, func(j *job) bool { return j.locker == l && j.Attended })
	if l.calls != 0 && !attended {
		w.violate(NothingLeft, "client %d has closed with %d calls under way", l.client.index, l.calls)
	}
	if call.Failure != nil && w.troubledUntil == longAgo {
		w.violate(NoError, "Close fails for client %d without a fault", l.client.index)
	}
}

// checkEnded follows the last batch of a locker that was closed, which may come after Close has returned.
func (w *world) checkEnded(l *locker) {
	for _, n := range w.nodes {
		for _, key := range keys {
			j := w.jobOf(key, w.stored(n).Text(key))
			meant := j != nil && (j.lease == nil && j.sender != nil || j.lease != nil && (j.lease.State == protocol.HandedOver || j.Attended))
			if j != nil && j.locker == l && !meant && w.steady(l.client, n, j.began) {
				w.violate(NothingLeft, "client %d has closed, and node %d still has the key of %s", l.client.index, n.index, j.owner)
			}
		}
	}
}

// checkNothingLeft lets all time pass that a key may live, once the last message has landed.
func (w *world) checkNothingLeft() {
	life := script.TicketLife
	for _, step := range w.Steps {
		life = max(life, step.Keep.duration(), 2*step.TTL.duration())
	}
	// A failover to a server whose clock is behind prolongs a record, and copies pass that on to the next.
	w.now += life + w.skew()*time.Duration(1+w.changes()) + time.Millisecond
	for _, n := range w.nodes {
		redis := w.stored(n)
		for _, key := range slices.Sorted(maps.Keys(redis.Keys)) {
			if key != n.space.Meta() && key != n.space.Records() && redis.Lookup(key) != nil {
				w.violate(NothingLeft, "node %d still has %s", n.index, key)
			}
		}
	}
	w.checkSwept(life + 4*(script.CopyWindow+w.config.NodeTimeout))
}

// checkSwept fails if an entry outlasts two visits, of which the first may only begin to doubt it.
func (w *world) checkSwept(life time.Duration) {
	n, c := w.nodes[len(w.nodes)-1], w.clients[0]
	if n.index < w.Setup.Blind {
		return
	}
	for range 2 {
		w.now += life + w.config.Quarantine() + w.Setup.StrayDelay.duration()*2 + w.skew()
		w.execute(n, c, "sweeper", script.Batch{
			Requests: []*script.Request{{Op: script.Sweep}}, Wall: c.day.wall(w.now),
			Master: script.Confirmation{Run: n.server.RunID, ReplID: n.server.ReplID},
		})
	}
	for _, hash := range []string{n.space.Meta(), n.space.Records()} {
		if stored := n.redis.Keys[hash]; stored != nil {
			for _, field := range slices.Sorted(maps.Keys(stored.Fields)) {
				if strings.HasPrefix(field, script.EntryHead) {
					w.violate(NothingLeft, "%s of node %d still has the entry %s", hash, n.index, field)
				}
			}
		}
	}
}
