package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// A room is the critical section of one name. It hands each event to the judge as it happens,
// since the history of a long run would not fit in memory. It is safe for concurrent use.
type room struct {
	name   string
	clock  *history.Recorder
	report func(Finding)

	mu     sync.Mutex
	judge  check.Judge
	inside []*holding
}

// A holding is a lease that its holder has not begun to release.
type holding struct {
	lock.Lease
	lane   string
	expiry time.Time // for a lock that keeps no track: the TTL, from before the request
}

func (h *holding) validUntil() time.Time { return cmp.Or(h.ValidUntil(), h.expiry) }

// validAt reports whether the lock vouches for the lease at t, which must be
// past. A lease that has ended never returns, so if it is live now it was then.
func (h *holding) validAt(t time.Time) bool {
	return t.Before(h.validUntil()) && h.Context().Err() == nil
}

// enter records a grant. An overlap can only begin at such a moment, so it first asks the
// other leases whether they are valid: then it is the lock's fault, however slowly their
// goroutines run.
func (r *room) enter(h *holding, j job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.dismiss(history.Lost, func(other *holding) bool { return !other.validAt(now) })
	e := history.Event{Kind: history.Stillborn, Lane: h.lane, Token: h.Token(), Permits: j.permits, AllPermits: j.allPermits}
	if h.validAt(now) {
		e.Kind = history.Acquired
		r.inside = append(r.inside, h)
	}
	r.judgeEvent(e)
}

// leave comes before Release.
func (r *room) leave(h *holding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dismiss(history.Left, func(other *holding) bool { return other == h })
}

func (r *room) dismiss(kind history.Kind, chosen func(*holding) bool) {
	r.inside = slices.DeleteFunc(r.inside, func(h *holding) bool {
		leaves := chosen(h)
		if leaves {
			r.judgeEvent(history.Event{Kind: kind, Lane: h.lane})
		}
		return leaves
	})
}

// access records a read or a write of the register.
func (r *room) access(kind history.Kind, lane string, value int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judgeEvent(history.Event{Kind: kind, Lane: lane, Value: value})
}

func (r *room) judgeEvent(e history.Event) {
	e.At = r.clock.Now()
	for _, v := range r.judge.Add(e) {
		r.report(Finding{Check: v.Rule, Name: r.name, At: e.At, Detail: describe(v)})
	}
}

func describe(v check.Violation) string {
	switch v.Rule {
	case check.TokenOrder:
		return fmt.Sprintf("%s got token %d, which is not above those before it", v.Lane, v.Token)
	case check.Register:
		return fmt.Sprintf("%s overwrote the update of %s", v.Lane, v.Others[0])
	}
	return fmt.Sprintf("%s got it beside the valid lease of %s", v.Lane, strings.Join(v.Others, " and "))
}
