package sim

import (
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// record is what became of a run-once job's success.
type record struct {
	succeededAt, lastStoredAt moment
	stores                    []store
	recording                 *protocol.Call
}

// store is a record's arrival at one node.
type store struct {
	at moment
	// changes is that of the node when the job succeeded. Any other means that it is gone.
	changes int
}

func (w *world) noteSuccess(j *job) {
	j.succeededAt = w.now
	for _, n := range w.nodes {
		j.stores = append(j.stores, store{never, n.changes})
	}
	w.names[j.Name].successes = append(w.names[j.Name].successes, j)
}

func (r *record) noteRecord(n *node, now moment) {
	if n.deposed {
		return
	}
	r.lastStoredAt = now
	r.stores[n.index].at = min(r.stores[n.index].at, now)
}

// checkRerun looks for a success that should have stopped j. Its record has to be on every
// quorum or on a node that j hears well, and to have got there before a majority had granted to j.
func (w *world) checkRerun(j *job) {
	history := &w.names[j.Name]
	for _, done := range history.successes {
		if !w.shouldSkip(j, done) || history.forgottenAt >= done.succeededAt || w.excused(done) || w.excused(j) {
			continue
		}
		have, heard := 0, false
		for i, n := range w.nodes {
			if s := done.stores[i]; s.at < max(j.aloneAt, j.majorityAt(w.majority())) && s.changes == n.changes {
				have++
				heard = heard || w.steady(j.locker.client, n, j.start)
			}
		}
		if heard || have > len(w.nodes)-w.majority() {
			w.violate(RunOnce, "%s runs the job again, though %d nodes got the record of %s", j, have, done)
		}
	}
}

// noteLooks follows a failure that may have ended any look at the node.
func (l *locker) noteLooks(n *node, now moment) {
	for name := range keys {
		l.lookedAt[n.index][name] = now
	}
}

// checkLooked fails if a job runs before every node has had its time to show a record, since j was alone.
func (w *world) checkLooked(j *job) {
	if j.Do != Once && j.Do != Every {
		return
	}
	alone := max(j.aloneAt, j.majorityAt(w.majority()))
	patience := min(j.TTL.duration()/3, j.locker.client.config.RejoinDelay/3, w.config.NodeTimeout)
	for _, n := range w.nodes {
		if j.locker.lookedAt[n.index][j.Name] < alone && w.now < alone+patience-w.config.Drift(patience) {
			w.violate(RunOnce, "%s runs its job without asking node %d for a record since %s", j, n.index, millis(alone))
		}
	}
}

// recordEnd is when the record of j's success is to end.
func (j *job) recordEnd() moment {
	if j.Do == Every {
		return j.asked + j.Keep.duration()
	}
	return j.succeededAt + j.Keep.duration()
}

func (w *world) shouldSkip(j, done *job) bool {
	end := done.recordEnd() - w.config.Drift(done.Keep.duration())
	if j.Do == Every {
		return max(w.now, j.asked+j.Keep.duration()/2) < end
	}
	return j.Do == Once && w.now < end
}

// checkRecorded fails if j is told that its success is stored, and a quorum lacks it.
func (w *world) checkRecorded(j *job) {
	if j.recording == nil || j.recording.Failure != nil || j.lease.State == protocol.HandedOver || w.names[j.Name].forgottenAt >= j.succeededAt || w.hadOldMaster {
		return
	}
	end := j.recordEnd() - w.config.Drift(j.Keep.duration())
	lacks := func(n *node) bool {
		e, ok := n.entry(n.space.Records(), keys[j.Name])
		lasts := ok && (n.server.clock.reads(e.ends+1) >= end || n.jumpedAt > longAgo) && j.locker.client.day.reads(e.wall+1) >= end
		return !lasts && j.stores[n.index].changes == n.changes
	}
	if end > w.now && w.isQuorum(lacks) {
		w.violate(RunOnce, "%s is told that its success is recorded, but a quorum does not keep it until %s", j, millis(end))
	}
}

func (j *job) majorityAt(majority int) moment {
	nodes := map[int]bool{}
	for _, g := range j.grants {
		if g.value == j.value {
			if nodes[g.node] = true; len(nodes) == majority {
				return g.at
			}
		}
	}
	return longAgo
}

// hadCompany reports that j may have found the lock taken, which is a reason for Every to skip.
func (w *world) hadCompany(j *job) bool {
	return w.troubledUntil > longAgo || slices.ContainsFunc(w.jobs, func(other *job) bool {
		lately := j.began - 3*w.longestTTL - 2*poll
		return other != j && other.Name == j.Name && (other.active || max(other.gaveUpAt, other.endedAt) > lately)
	})
}

// wasForgotten reports a success whose record an operator had deleted from every node by a time.
// One that is still on its way then, or comes back with a snapshot, is not.
func (w *world) wasForgotten(done *job, by moment) bool {
	return w.changedAt == longAgo && slices.ContainsFunc(w.names[done.Name].forgets, func(forget span) bool {
		return done.lastStoredAt < forget.began && forget.ended < by && !slices.ContainsFunc(done.stores, func(s store) bool { return s.at == never })
	})
}

// checkSkip looks for a success whose record could still be there when j began.
func (w *world) checkSkip(j *job, call *protocol.Call) {
	if !call.JobDone || j.Do == Every && w.hadCompany(j) {
		return
	}
	// A deadline is only as exact as the client's reading of the node's clock.
	slack := w.Setup.Patience.duration() + 2*w.config.Drift(w.now) + w.wallSkew() + w.jumped
	// Each server that takes the record over may have a clock that is further behind.
	for _, n := range w.nodes {
		slack += time.Duration(n.changes) * w.skew()
	}
	var last time.Duration
	for _, done := range w.names[j.Name].successes {
		if !w.wasForgotten(done, j.began) {
			last = max(last, done.succeededAt+done.Keep.duration())
		}
	}
	if last == 0 || j.began > last+slack && w.jumped == 0 {
		w.violate(RunOnce, "%s, called at %s, skips a job whose last record was to end at %s", j, millis(j.began), millis(last))
	}
}
