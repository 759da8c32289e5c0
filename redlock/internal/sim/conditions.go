package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// The promises have conditions (docs/guarantees.md). This file keeps track of which hold,
// from what the nodes store and what was done to them, and never from what a core believes.

type conditions struct {
	// troubledUntil is the end of the last fault that has one, or the start of one that lasts.
	troubledUntil moment
	// changedAt is when a node last lost data or got another clock.
	changedAt, firstChangeAt moment
	// inits counts the calls of Init, and vouchedAt is when a node was last admitted after one.
	inits     int
	vouchedAt moment
	// jumped is the sum of all jumps of clocks, and setBack says that one of them went back.
	jumped                     time.Duration
	setBack                    bool
	hadOldMaster, hadComposite bool
}

var untroubled = conditions{troubledUntil: longAgo, changedAt: longAgo, firstChangeAt: never, vouchedAt: longAgo}

// trouble notes that something is out of order until a time.
func (w *world) trouble(what *moment, until moment) {
	if *what = max(*what, until); until >= never {
		until = w.now
	}
	w.troubledUntil = max(w.troubledUntil, until)
}

// changes counts the times that a node lost data or got another clock.
func (w *world) changes() (total int) {
	for _, n := range w.nodes {
		total += n.changes
	}
	return total
}

func (w *world) noteChange(n *node) {
	w.changedAt, n.stamp, n.stampedAt, n.admittedAt = w.now, "", never, never
	n.changes++
	n.lostAt = w.now
	w.firstChangeAt = min(w.firstChangeAt, w.now)
	for i := range n.held {
		n.held[i].value = ""
	}
}

// noteMarker follows a call.
func (w *world) noteMarker(n *node) {
	meta := n.redis.Keys[n.space.Meta()]
	if meta == nil || meta.Fields["run"] != n.server.RunID || meta.Fields["replid"] != n.server.ReplID {
		return
	}
	if id := meta.Fields["id"]; id != n.stamp && id == n.beforeMove.stamp {
		n.standing = n.beforeMove
	} else if id != n.stamp {
		n.stamp, n.stampedAt, n.admittedAt = id, w.now, never
	}
	wait := strings.Fields(meta.Fields[fmt.Sprint("wait:", w.config.RejoinDelay.Microseconds())])
	if len(wait) > 3 && wait[3] != "0" && w.wallSkew() > 0 {
		n.inDoubtAt = w.now
	}
	roster := meta.Fields["roster"]
	if roster != "" && !slices.Contains(n.rosters, roster) {
		n.rosters = append(n.rosters, roster)
	}
	if meta.Fields["admitted"] == "1" && n.admittedAt == never {
		n.admittedAt = w.now
		w.checkAdmission(n, roster)
		if w.inits > 0 && n.stampedAt >= w.firstChangeAt {
			w.vouchedAt = w.now
		}
	}
}

// votesFrom is the earliest that the node may count for the client's new leases.
func (w *world) votesFrom(c *client, n *node) moment {
	from := n.stampedAt + c.config.RejoinDelay
	if c.config.Strict {
		return from
	}
	return min(from, n.admittedAt)
}

// votesBy is the latest.
func (w *world) votesBy(c *client, n *node) moment {
	quarantine := c.config.Quarantine() + 2*time.Millisecond
	by := n.stampedAt + quarantine + w.doubt(quarantine)
	if c.config.Strict {
		return by
	}
	return min(by, n.admittedAt)
}

// doubt is how much longer than d something can last because clocks disagree.
func (w *world) doubt(d time.Duration) time.Duration {
	if w.jumped > 0 {
		return w.jumped + d + 2*poll
	}
	return min(w.wallSkew(), d+2*poll)
}

// noteRequests follows a call. before has the value of each name as the call began.
func (w *world) noteRequests(n *node, requests []*script.Request, replies []string, before [len(keys)]string) {
	for i, r := range requests {
		name := slices.Index(keys[:], r.Key)
		reply := replies[min(i, len(replies)-1)]
		yes := reply != "" && !strings.ContainsAny(reply[:1], "-0!=")
		switch j := w.jobOf(r.Key, r.Value); {
		case name < 0:
		case r.Op == script.Revoke:
			w.noteRevocation(n, name, r.Value, before[name])
		case r.Op == script.Forget:
			w.names[name].forgottenAt = w.now
		case j == nil:
		case r.Op == script.Record:
			j.noteRecord(n, w.now)
		case r.Op.Releases() && j.sender != nil && j.lease == nil && before[name] == r.Value:
			w.checkUsedUp(j.sender) // or somebody could get in now, and the handle be resumed afterwards
		case r.Op.Releases() || !yes:
		case r.Op == script.Renew && before[name] != r.Value && !w.mayReclaim(j, n):
			before[name] = n.held[name].value // a second renewal in the call may find it
		default:
			w.noteGrant(j, n, r)
		}
		if r.Op == script.Renew && !yes && name >= 0 {
			before[name] = n.held[name].value
		}
	}
}

func (w *world) noteRevocation(n *node, name int, digest, held string) {
	revoked := &w.names[name].revoked
	*revoked = append(*revoked, digest)
	if held != "" && n.held[name].value != held {
		*revoked = append(*revoked, script.Digest(held))
	}
}

// noteSending learns the value that a job asks with, which its core keeps to itself.
func (w *world) noteSending(l *locker, n *node, requests []*script.Request) {
	for _, r := range requests {
		switch j := w.jobOf(r.Key, r.Value); {
		case j == nil:
		case r.Op == script.BackOff, r.Op == script.PassOn:
			w.checkJoinsOnce(j, n, r)
		case r.Op == script.Renew && j.renewals[r] == 0:
			j.renewals[r] = w.now
		case r.Op == script.Lift:
			if j.lifted != r.Value {
				j.lifted, j.aloneAt = r.Value, w.now
			}
		case r.Op.Acquires(), r.Op == script.Resume:
			j.value = r.Value
		case r.Op == script.Record && l.knows[n.index] != n.changes:
			j.stores[n.index].changes = -1 // its deadline is for a clock that is gone
		}
	}
}

func (w *world) jobOf(key, value string) *job {
	owner := ownerOf(value)
	if owner == "" {
		return nil
	}
	index, err := strconv.Atoi(strings.TrimSuffix(owner[1:], script.Passing))
	if err != nil {
		return nil
	}
	return w.jobs[index].partFor(key)
}

// excused reports a lease that was forced open, or that began before a mistaken Init.
func (w *world) excused(j *job) bool {
	return slices.Contains(w.names[j.Name].revoked, script.Digest(j.value)) || j.start < w.vouchedAt ||
		j.sender != nil && w.excused(j.sender)
}

// strays reports two jobs whose rejoin delays differ, in a run where that matters.
func (w *world) strays(a, b *job) bool {
	return w.changedAt > longAgo && a.config().RejoinDelay != b.config().RejoinDelay
}

// skew is the most that two servers' clocks can be apart by now.
func (w *world) skew() time.Duration {
	return w.Setup.NodeSkew.duration() + time.Duration(float64(w.now)*w.Setup.Drift) + w.jumped
}

// wallSkew is the same for the clients' times of day.
func (w *world) wallSkew() time.Duration {
	if w.Setup.Synced {
		return w.jumped
	}
	return w.Setup.ClientSkew.duration() + time.Duration(float64(w.now)*w.Setup.Drift)
}

// reaches reports that no lasting fault lies between the two.
func (w *world) reaches(c *client, n *node) bool {
	return max(c.links[n.index].troubledUntil, n.server.downUntil, n.server.frozenUntil) < never && n.index >= w.Setup.Blind
}

// steady reports that the node has voted, and answered the client promptly, since a time.
func (w *world) steady(c *client, n *node, since moment) bool {
	return max(c.pausedUntil, c.links[n.index].troubledUntil, n.troubledUntil, n.inDoubtAt, w.votesBy(c, n))+w.roundTrips(2) < since && n.index >= w.Setup.Blind
}

// roundTrips is the most that so many take without a fault, each behind a call in flight.
func (w *world) roundTrips(n time.Duration) time.Duration {
	return n * 2 * (2*time.Duration(w.Setup.Latency)*time.Microsecond + wakeUpTime)
}

// isQuorum reports that the nodes that pass lie on a quorum of servers.
func (w *world) isQuorum(pass func(*node) bool) bool {
	var servers []*server
	for _, n := range w.nodes {
		if pass(n) && !slices.Contains(servers, n.server) {
			servers = append(servers, n.server)
		}
	}
	return len(servers) >= w.majority()
}

// majority does not use tally.Quorum, which is under test.
func (w *world) majority() int { return len(w.nodes)/2 + 1 }
