package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
)

// Verdict says what became of mutual exclusion.
type Verdict string

// The verdicts. Check never returns Skipped.
const (
	Exclusive   Verdict = "exclusive"   // no sections overlapped, and work was finished under the lock afterwards
	TwoHolders  Verdict = "two-holders" // two critical sections overlapped
	Unavailable Verdict = "unavailable" // nobody could take a free lock
	Stuck       Verdict = "stuck"       // nobody is inside, yet the lock never frees
	NoProgress  Verdict = "no-progress" // the lock is granted, but its holder cannot finish an update
	Skipped     Verdict = "skipped"     // the run cannot happen on this machine
)

// Data says what became of the counter that the lock protects.
type Data string

// The states of the counter.
const (
	Intact    Data = "intact"
	Corrupted Data = "corrupted" // an update was lost
)

// Findings is what the checker reads from a history.
type Findings struct {
	Verdict     Verdict      `json:"verdict"`
	Data        Data         `json:"data"`
	Sections    []Section    `json:"sections,omitempty"` // in order of entry
	Overlaps    []Overlap    `json:"overlaps,omitempty"`
	LostUpdates []LostUpdate `json:"lost_updates,omitempty"`
}

// Section is the time for which one client acted as the holder.
type Section struct {
	Client string        `json:"client"`
	From   time.Duration `json:"from_ns"`
	To     time.Duration `json:"to_ns"`
	// ValidUntil is the end of its lease as the client last knew it, or zero.
	ValidUntil time.Duration `json:"valid_until_ns,omitempty"`
	Token      int64         `json:"token,omitempty"`
}

// Overlap is a time for which two clients were both inside.
type Overlap struct {
	First  string        `json:"first"`
	Second string        `json:"second"` // entered at From
	From   time.Duration `json:"from_ns"`
	To     time.Duration `json:"to_ns"`
}

// LostUpdate is a write made in ignorance of the write before it.
type LostUpdate struct {
	At     time.Duration `json:"at_ns"`
	Writer string        `json:"writer"`
	Victim string        `json:"victim"` // wrote after Writer had read
	Value  int64         `json:"value"`  // what Writer wrote
}

// ErrInconclusive reports a history that supports no verdict: nothing overlapped,
// but nobody took the lock or gave up on it after the last fault.
var ErrInconclusive = errors.New("history: nobody took the lock or gave up on a free one after the last fault")

// Check reads the verdict from events, which need not be sorted. Events with the
// same time count in the order given. It fails on a history that no run can
// produce, such as a client that leaves without having entered.
func Check(events []Event) (Findings, error) {
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.At, b.At) })

	sections, overlaps, err := sectionsOf(events)
	if err != nil {
		return Findings{}, err
	}
	f := Findings{
		Verdict: TwoHolders, Data: Intact,
		Sections: sections, Overlaps: overlaps, LostUpdates: lostUpdatesOf(events),
	}
	if len(f.LostUpdates) > 0 {
		f.Data = Corrupted
	}
	if len(f.Overlaps) == 0 {
		if f.Verdict = progressOf(events); f.Verdict == "" {
			return Findings{}, ErrInconclusive
		}
	}
	return f, nil
}

// sectionsOf pairs entries with exits. A client that never leaves is inside until
// the history ends.
func sectionsOf(events []Event) ([]Section, []Overlap, error) {
	var sections []Section
	var meetings [][2]int
	var monitor check.Monitor[int]
	open := map[string]int{}
	for _, e := range events {
		i, inside := open[e.Lane]
		switch e.Kind {
		case Acquired:
			if inside {
				return nil, nil, fmt.Errorf("history: %s enters at %v but is already inside", e.Lane, e.At)
			}
			for _, other := range monitor.Enter(len(sections)) {
				meetings = append(meetings, [2]int{other, len(sections)})
			}
			open[e.Lane] = len(sections)
			sections = append(sections, Section{e.Lane, e.At, events[len(events)-1].At, e.ValidUntil, e.Token})
		case Renewed:
			if inside {
				sections[i].ValidUntil = max(sections[i].ValidUntil, e.ValidUntil)
			}
		case Left, Lost:
			if !inside {
				return nil, nil, fmt.Errorf("history: %s leaves at %v but is not inside", e.Lane, e.At)
			}
			sections[i].To = e.At
			sections[i].ValidUntil = max(sections[i].ValidUntil, e.ValidUntil)
			delete(open, e.Lane)
			monitor.Leave(i)
		}
	}
	var overlaps []Overlap
	for _, m := range meetings {
		first, second := sections[m[0]], sections[m[1]]
		overlaps = append(overlaps, Overlap{first.Client, second.Client, second.From, min(first.To, second.To)})
	}
	return sections, overlaps, nil
}

func lostUpdatesOf(events []Event) []LostUpdate {
	var lost []LostUpdate
	missed := map[string]string{} // reader -> who has written since, or ""
	for _, e := range events {
		switch e.Kind {
		case Read:
			missed[e.Lane] = ""
		case Write:
			if victim := missed[e.Lane]; victim != "" {
				lost = append(lost, LostUpdate{e.At, e.Lane, victim, e.Value})
			}
			delete(missed, e.Lane)
			for reader := range missed {
				missed[reader] = e.Lane
			}
		}
	}
	return lost
}

// progressOf judges by the last evidence after the last fault, and returns "" if
// there is none. Giving up while another client is inside is no evidence: that is
// the lock doing its job. No sections overlap here.
//
// An entry is progress only if its work is finished. It is not if the holder reads, is
// fenced off or loses its lease, and does not write. A history that records no counter
// has only its losses to go by.
func progressOf(events []Event) Verdict {
	var verdict Verdict
	var holder string
	var inside, unproven bool // unproven: it entered after the last fault, and has not written
	for _, e := range events {
		switch {
		case e.Kind == Fault:
			verdict, unproven = "", false
		case e.Kind == Acquired:
			verdict, holder, inside, unproven = Exclusive, e.Lane, true, true
		case e.Kind == GaveUp && !inside && e.Held:
			verdict = Stuck
		case e.Kind == GaveUp && !inside:
			verdict = Unavailable
		case !unproven || e.Lane != holder:
		case e.Kind == Write:
			verdict, unproven = Exclusive, false
		case e.Kind == Read || e.Kind == Fenced || e.Kind == Lost:
			verdict = NoProgress
		}
		if e.Kind == Left || e.Kind == Lost {
			inside, unproven = false, false
		}
	}
	return verdict
}
