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

// A logbook hands each event to its name's judge as it happens, since the history of a long run
// would not fit in memory. It keeps the counts and the findings. It is safe for concurrent use.
type logbook struct {
	clock history.Recorder

	mu             sync.Mutex
	result         Result
	judges         map[string]*check.Judge // by lock name
	inside         []*holding
	played         []Fault // with the times at which they really began
	workedInFaults bool
}

func newLogbook(r Result) *logbook {
	r.Checks, r.Findings = map[check.Rule]int{}, []Finding{}
	return &logbook{result: r, judges: map[string]*check.Judge{}}
}

// A holding is a lease that its holder has not begun to release.
type holding struct {
	lock.Lease
	job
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
func (l *logbook) enter(h *holding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.dismiss(history.Lost, func(other *holding) bool { return !other.validAt(now) })
	e := history.Event{Kind: history.Stillborn, Lane: h.lane, Token: h.Token(), Permits: h.permits, AllPermits: h.allPermits}
	if h.validAt(now) {
		e.Kind = history.Acquired
		l.inside = append(l.inside, h)
	}
	if h.permits > 0 {
		l.result.PermitGrants++
	} else {
		l.result.Acquisitions++
	}
	l.judge(h.name, e)
}

// leave comes before Release.
func (l *logbook) leave(h *holding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dismiss(history.Left, func(other *holding) bool { return other == h })
}

func (l *logbook) dismiss(kind history.Kind, chosen func(*holding) bool) {
	l.inside = slices.DeleteFunc(l.inside, func(h *holding) bool {
		leaves := chosen(h)
		if leaves {
			l.judge(h.name, history.Event{Kind: kind, Lane: h.lane})
		}
		return leaves
	})
}

// access records a read or a write of a name's register.
func (l *logbook) access(name, lane string, kind history.Kind, value int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch kind {
	case history.Sent:
		l.result.Unanswered++
	case history.Fenced:
		l.result.Unanswered--
	case history.Write:
		l.result.Unanswered--
		l.result.Writes++
		l.workedInFaults = l.workedInFaults || l.clock.Now() < l.result.Duration
	}
	l.judge(name, history.Event{Kind: kind, Lane: lane, Value: value})
}

// faultBegan returns f with the time at which it did, and the acquisitions so far.
func (l *logbook) faultBegan(f Fault) (_ Fault, acquisitions int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.At = l.clock.Now()
	l.played = append(l.played, f)
	l.result.Faults++
	return f, l.result.Acquisitions
}

func (l *logbook) judge(name string, e history.Event) {
	if l.judges[name] == nil {
		l.judges[name] = &check.Judge{Broken: l.result.Checks}
	}
	for _, v := range l.judges[name].Add(e) {
		l.report(v.Rule, name, describe(v))
	}
}

// report needs mu, or that the workers have ended.
func (l *logbook) report(rule check.Rule, name, detail string) {
	l.result.Violations++
	if now := l.clock.Now(); len(l.result.Findings) < maxFindings {
		recent := slices.DeleteFunc(slices.Clone(l.played), func(f Fault) bool { return f.end() < now-ttl })
		l.result.Findings = append(l.result.Findings, Finding{rule, name, now, detail, recent})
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
