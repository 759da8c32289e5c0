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
	f := history.Findings{Verdict: progressOf(events), Data: history.Intact}
	var judge Judge
	open := map[string]int{} // the index of each lane's section, while it is inside
	for _, e := range events {
		end := events[len(events)-1].At // a client that never leaves is inside until then
		i, inside := open[e.Lane]
		switch {
		case e.Kind == history.Acquired && inside:
			return history.Findings{}, fmt.Errorf("check: %s enters at %v but is already inside", e.Lane, e.At)
		case e.Kind == history.Acquired:
			open[e.Lane] = len(f.Sections)
			f.Sections = append(f.Sections, history.Section{Client: e.Lane, From: e.At, To: end, ValidUntil: e.ValidUntil, Token: e.Token})
		case e.Kind == history.Renewed && inside:
			f.Sections[i].ValidUntil = e.ValidUntil
		case leaves(e) && !inside:
			return history.Findings{}, fmt.Errorf("check: %s leaves at %v but is not inside", e.Lane, e.At)
		case leaves(e):
			endSection(&f, i, e)
			delete(open, e.Lane)
		}
		for _, v := range judge.Add(e) {
			addViolation(&f, v, end)
		}
	}
	if f.Verdict == "" {
		return history.Findings{}, ErrInconclusive
	}
	return f, nil
}

func leaves(e history.Event) bool { return e.Kind == history.Left || e.Kind == history.Lost }

// endSection ends the section at index i, and the overlaps of its client.
func endSection(f *history.Findings, i int, exit history.Event) {
	f.Sections[i].To, f.Sections[i].ValidUntil = exit.At, max(f.Sections[i].ValidUntil, exit.ValidUntil)
	for j, o := range f.Overlaps {
		if o.First == exit.Lane || o.Second == exit.Lane {
			f.Overlaps[j].To = min(o.To, exit.At)
		}
	}
}

func addViolation(f *history.Findings, v Violation, end time.Duration) {
	switch v.Rule {
	case Exclusion:
		f.Verdict = history.TwoHolders
		for _, other := range v.Others {
			f.Overlaps = append(f.Overlaps, history.Overlap{First: other, Second: v.Lane, From: v.At, To: end})
		}
	case Register:
		f.Data = history.Corrupted
		f.LostUpdates = append(f.LostUpdates, history.LostUpdate{At: v.At, Writer: v.Lane, Victim: v.Others[0], Value: v.Value})
	}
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
		if leaves(e) {
			inside, unproven = false, false
		}
	}
	return verdict
}
