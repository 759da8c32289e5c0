// Package check reads verdicts from a history. It sees events only: it knows neither
// the faults nor the lock. A Judge holds the rules for scenarios, chaos runs and the benchmark.
package check

import (
	"slices"

	"github.com/quorumlock/quorumlock/failover/history"
)

// A Rule is something that a lock must keep.
type Rule string

// The rules that a Judge knows.
const (
	Exclusion  Rule = "exclusion"   // nobody enters while another is inside
	Permits    Rule = "permits"     // no more are inside than there are permits
	Alone      Rule = "alone"       // a holder of all permits meets nobody
	TokenOrder Rule = "token-order" // tokens are unique, and rise from holder to holder
	Register   Rule = "register"    // no update of the protected number is lost
)

// A Violation is an event that broke a rule.
type Violation struct {
	Rule Rule
	history.Event
	Others []string // the lanes that were inside, or the one whose update was lost
}

// A Judge follows the events of one lock name. It goes by their order and not by their
// times, so a coarse clock cannot hide an overlap. The zero value is ready.
type Judge struct {
	// Broken counts the violations of each rule, and has no entry for one that no event
	// could have broken. Judges that take turns may share it.
	Broken map[Rule]int

	inside    []history.Event // the entries of those who have not left
	tokens    map[int64]bool
	lastToken int64
	register  register
}

// Add takes the next event, and returns the rules that it broke.
func (j *Judge) Add(e history.Event) []Violation {
	if j.Broken == nil {
		j.Broken = map[Rule]int{}
	}
	if j.tokens == nil {
		j.tokens, j.register = map[int64]bool{}, register{map[string]int64{}, map[int64]*update{}, map[int64]string{}}
	}
	switch e.Kind {
	case history.Acquired:
		return append(j.enter(e), j.checkToken(e)...)
	case history.Stillborn:
		return j.checkToken(e)
	case history.Left, history.Lost:
		j.inside = slices.DeleteFunc(j.inside, func(entry history.Event) bool { return entry.Lane == e.Lane })
	case history.Read, history.Sent, history.Write:
		update, victim := j.register.add(e)
		if e.Kind == history.Write || victim != nil {
			e.Lane = update.lane
			return j.test(Register, victim != nil, e, victim)
		}
	}
	return nil
}

// test notes that e could have broken rule, and whether it did.
func (j *Judge) test(rule Rule, broken bool, e history.Event, others []string) []Violation {
	if !broken {
		j.Broken[rule] += 0
		return nil
	}
	j.Broken[rule]++
	return []Violation{{rule, e, others}}
}

func (j *Judge) enter(e history.Event) []Violation {
	var others []string
	rule := ruleOf(e)
	for _, entry := range j.inside {
		others = append(others, entry.Lane)
		if entry.AllPermits {
			rule = Alone
		}
	}
	j.inside = append(j.inside, e)
	hasRoom := len(others) == 0 || rule == Permits && len(others) < e.Permits
	return j.test(rule, !hasRoom, e, others)
}

func ruleOf(entry history.Event) Rule {
	switch {
	case entry.AllPermits:
		return Alone
	case entry.Permits > 0:
		return Permits
	}
	return Exclusion
}

// checkToken lets a stillborn lease have a lower token, since it may have been granted before
// those that were recorded ahead of it. Holders of permits come in no order at all.
func (j *Judge) checkToken(e history.Event) []Violation {
	if e.Permits > 0 || e.Token == 0 && j.lastToken == 0 {
		return nil
	}
	broken := j.tokens[e.Token]
	j.tokens[e.Token] = true
	if e.Kind == history.Acquired {
		broken = broken || e.Token < j.lastToken
		j.lastToken = e.Token
	}
	return j.test(TokenOrder, broken, e, nil)
}
