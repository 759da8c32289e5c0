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

func (r *register) add(e history.Event) []Violation {
	if r.sent == nil {
		*r = register{map[string]int64{}, map[int64]*update{}, map[int64]string{}}
	}
	switch e.Kind {
	case history.Sent:
		r.sent[e.Value] = &update{lane: e.Lane, read: r.lastRead[e.Lane]}
	case history.Read:
		r.lastRead[e.Lane] = e.Value
		// Reading a number proves that its write took effect, whether or not that is ever answered.
		if u, unanswered := r.sent[e.Value]; unanswered {
			return r.apply(u, e)
		}
	case history.Write:
		u := cmp.Or(r.sent[e.Value], &update{lane: e.Lane, read: r.lastRead[e.Lane]})
		delete(r.sent, e.Value)
		return r.apply(u, e)
	}
	return nil
}

// apply counts u once. proof is the event that shows the number that u wrote.
func (r *register) apply(u *update, proof history.Event) []Violation {
	if u.applied {
		return nil
	}
	u.applied = true
	victim, lost := r.replacedBy[u.read]
	r.replacedBy[u.read] = u.lane
	delete(r.replacedBy, proof.Value) // after a lost update, a counter comes to a number again
	if !lost {
		return nil
	}
	proof.Lane = u.lane
	return []Violation{{Register, proof, []string{victim}}}
}
