package check

import (
	"cmp"

	"github.com/quorumlock/quorumlock/failover/history"
)

// register finds lost updates. An update reads a number and then replaces it. The number's
// server runs one command at a time, so the updates were atomic just if no two of them
// replaced the same number: each one then read what the one before it wrote.
type register struct {
	lastRead   map[string]int64  // by lane
	sent       map[int64]*update // by the number that it writes
	replacedBy map[int64]string  // the lane, by the number that it replaced
}

type update struct {
	lane    string
	read    int64
	applied bool
}

// add returns the update that e shows to have taken effect, if any, and the lane whose update that has lost.
func (r *register) add(e history.Event) (u *update, victim []string) {
	switch e.Kind {
	case history.Sent:
		r.sent[e.Value] = &update{lane: e.Lane, read: r.lastRead[e.Lane]}
	case history.Read:
		r.lastRead[e.Lane] = e.Value
		// Reading a number proves that its write took effect, whether or not that is ever answered.
		u = r.sent[e.Value]
	case history.Write:
		u = cmp.Or(r.sent[e.Value], &update{lane: e.Lane, read: r.lastRead[e.Lane]})
		delete(r.sent, e.Value)
	}
	if u == nil || u.applied {
		return u, nil
	}
	u.applied = true
	if lane, lost := r.replacedBy[u.read]; lost {
		victim = []string{lane}
	}
	r.replacedBy[u.read] = u.lane
	delete(r.replacedBy, e.Value) // after a lost update, a counter comes to a number again
	return u, victim
}
