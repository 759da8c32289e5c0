package check

import (
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
)

// ErrInconclusive reports a history that supports no verdict: nothing overlapped,
// but nobody took the lock or gave up on it after the last fault.
var ErrInconclusive = errors.New("check: nobody took the lock or gave up on a free one after the last fault")

// History reads the verdict of a scenario from its events, which are in order. It fails on a
// history that no run can produce, such as a client that leaves without having entered.
func History(events []history.Event) (history.Findings, error) {
	sections, err := sectionsOf(events)
	if err != nil {
		return history.Findings{}, err
	}
	f := history.Findings{Verdict: progressOf(events), Data: history.Intact, Sections: sections}
	var judge Judge
	for i, e := range events {
		for _, v := range judge.Add(e) {
			switch v.Rule {
			case Exclusion:
				f.Verdict = history.TwoHolders
				for _, other := range v.Others {
					until := min(exitOf(other, events[i:]), exitOf(e.Lane, events[i:]))
					f.Overlaps = append(f.Overlaps, history.Overlap{First: other, Second: e.Lane, From: e.At, To: until})
				}
			case Register:
				f.Data = history.Corrupted
				f.LostUpdates = append(f.LostUpdates, history.LostUpdate{At: e.At, Writer: v.Lane, Victim: v.Others[0], Value: e.Value})
			}
		}
	}
	if f.Verdict == "" {
		return history.Findings{}, ErrInconclusive
	}
	return f, nil
}

// exitOf returns when lane next leaves. A client that never does is inside until the history ends.
func exitOf(lane string, events []history.Event) time.Duration {
	for _, e := range events {
		if e.Lane == lane && (e.Kind == history.Left || e.Kind == history.Lost) {
			return e.At
		}
	}
	return events[len(events)-1].At
}

func sectionsOf(events []history.Event) ([]history.Section, error) {
	var sections []history.Section
	open := map[string]int{}
	for i, e := range events {
		section, inside := open[e.Lane]
		switch e.Kind {
		case history.Acquired:
			if inside {
				return nil, fmt.Errorf("check: %s enters at %v but is already inside", e.Lane, e.At)
			}
			open[e.Lane] = len(sections)
			sections = append(sections, history.Section{Client: e.Lane, From: e.At, To: exitOf(e.Lane, events[i:]), ValidUntil: e.ValidUntil, Token: e.Token})
		case history.Renewed:
			if inside {
				sections[section].ValidUntil = e.ValidUntil
			}
		case history.Left, history.Lost:
			if !inside {
				return nil, fmt.Errorf("check: %s leaves at %v but is not inside", e.Lane, e.At)
			}
			sections[section].ValidUntil = max(sections[section].ValidUntil, e.ValidUntil)
			delete(open, e.Lane)
		}
	}
	return sections, nil
}

// progressOf judges by the last evidence after the last fault, and returns "" if
// there is none. Giving up while another client is inside is no evidence: that is
// the lock doing its job. An overlap outranks what it finds.
//
// An entry is progress only if its work is finished. It is not if the holder reads, is
// fenced off or loses its lease, and does not write. A history that records no counter
// has only its losses to go by.
func progressOf(events []history.Event) history.Verdict {
	var verdict history.Verdict
	var holder string
	var inside, unproven bool // unproven: it entered after the last fault, and has not written
	for _, e := range events {
		switch {
		case e.Kind == history.Fault:
			verdict, unproven = "", false
		case e.Kind == history.Acquired:
			verdict, holder, inside, unproven = history.Exclusive, e.Lane, true, true
		case e.Kind == history.GaveUp && !inside && e.Held:
			verdict = history.Stuck
		case e.Kind == history.GaveUp && !inside:
			verdict = history.Unavailable
		case !unproven || e.Lane != holder:
		case e.Kind == history.Write:
			verdict, unproven = history.Exclusive, false
		case e.Kind == history.Read || e.Kind == history.Fenced || e.Kind == history.Lost:
			verdict = history.NoProgress
		}
		if e.Kind == history.Left || e.Kind == history.Lost {
			inside, unproven = false, false
		}
	}
	return verdict
}
