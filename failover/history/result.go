package history

import "time"

// Verdict says what became of mutual exclusion.
type Verdict string

// The verdicts. A history never shows Skipped.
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

// Status says how far a run came.
type Status string

// Only a finished run is evidence about a lock.
const (
	Finished Status = "finished"
	Aborted  Status = "aborted" // it ended in an error, and has no verdict
	NotRun   Status = "not-run" // its verdict is Skipped
)

// Result is the outcome of one scenario with one lock.
type Result struct {
	Scenario string `json:"scenario"`
	Lock     string `json:"lock"`
	Backend  string `json:"backend,omitempty"`
	Status   Status `json:"status"`
	// Expected and ExpectedData are empty where nothing is declared for this pair.
	Expected     Verdict `json:"expected"`
	ExpectedData Data    `json:"expected_data,omitempty"`
	Findings
	Reason   string `json:"reason,omitempty"`   // why the run was aborted, or skipped and what to install
	Emulated bool   `json:"emulated,omitempty"` // the clock fault was emulated, for want of libfaketime
	// Retries says, for each set-up that was abandoned, what had disturbed it.
	Retries  []string      `json:"retries,omitempty"`
	TTL      time.Duration `json:"ttl_ns,omitempty"`
	Duration time.Duration `json:"duration_ns"`     // the time of the last event
	Lanes    []Lane        `json:"lanes,omitempty"` // clients first
	Events   []Event       `json:"events"`          // in order of time
	// Snapshots is in order of time too, and empty without Options.Snapshots.
	Snapshots []Snapshot `json:"snapshots,omitempty"`
	About     `json:"-"`
}

// About is what a report needs to know of a run's scenario and lock.
type About struct {
	Title, LockSummary string // Title is the lock's name in text, if that differs
	ScenarioSummary    string
	// Danger is how the scenario breaks a lock, and Defence what it takes to hold.
	Danger, Defence string
	FixedLease      bool // nothing renewed a lease, so each was over a TTL after its grant
}

// AsExpected reports whether the run showed what was declared for it. A skipped
// run contradicts nothing, and an aborted one is never expected.
func (r Result) AsExpected() bool {
	return r.Verdict == Skipped ||
		r.Status != Aborted && (r.Expected == "" || r.Expected == r.Verdict) && (r.ExpectedData == "" || r.ExpectedData == r.Data)
}
