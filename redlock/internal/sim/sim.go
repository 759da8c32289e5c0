// Package sim searches the lock's schedules for a broken promise. It runs the real core and
// the real Lua on one goroutine, over a model of Redis, a network and clocks of its own.
//
// [Generate] draws a [Schedule] from a seed, [Simulator.Play] runs and checks it, and
// [Simulator.Explain] shrinks one that fails into a transcript.
//
//	world.go     time, and the order of things
//	node.go      the servers
//	faults.go    what happens to them
//	network.go   calls on their way, and their faults
//	client.go    a locker: the driver of a core
//	job.go       a caller of the API
//	invariants.go, safety.go, once.go, permits.go, liveness.go   the checks
package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/redlock/internal/model"
)

// Promise names what a check guards.
type Promise string

// docs/simulator.md says what each means.
const (
	Exclusion      Promise = "exclusion"
	Guarded        Promise = "guarded"
	Quarantine     Promise = "quarantine"
	Votes          Promise = "votes"
	Tokens         Promise = "tokens"
	NoNeedlessLoss Promise = "no needless loss"
	HandOver       Promise = "hand-over"
	RunOnce        Promise = "run once"
	Progress       Promise = "progress"
	NothingLeft    Promise = "nothing left"
	NoError        Promise = "no error"
)

// Violation is a broken promise. It ends its run.
type Violation struct {
	Promise Promise
	Detail  string
}

func (v *Violation) String() string { return string(v.Promise) + ": " + v.Detail }

// Result is what came of a run.
type Result struct {
	// Faults counts only those that struck: a delay that no call came by for is none.
	Steps, Acquisitions, Faults int
	// Digest covers the time of every step and every reply of a node.
	Digest    uint64
	Violation *Violation
}

// Simulator plays schedules, one at a time.
type Simulator struct{ lua *model.Interpreter }

// New returns a simulator. No run depends on those before it.
func New() *Simulator { return &Simulator{model.NewInterpreter()} }

// Play runs a schedule to its end, or to the first violation.
func (s *Simulator) Play(schedule Schedule) Result { return newWorld(s.lua, schedule).run() }

// Explain shrinks a schedule that fails, and returns the transcript of what is left: the
// violation, the schedule, and the story of the run. [ParseTranscript] reads it.
func (s *Simulator) Explain(schedule Schedule) string {
	schedule = s.shrink(schedule, s.Play(schedule).Violation.Promise)
	w := newWorld(s.lua, schedule)
	w.story = &[]string{}
	violation := w.run().Violation

	const lastLines = 60
	story := *w.story
	if skipped := len(story) - lastLines; skipped > 0 {
		story = append([]string{fmt.Sprintf("(%d lines left out)", skipped)}, story[skipped:]...)
	}
	return fmt.Sprintf("# %s\n%s# %s\n", violation, schedule, strings.Join(story, "\n# "))
}

// shrink drops steps, many at a time and then single ones, and then whatever else it can,
// for as long as the same promise still breaks.
func (s *Simulator) shrink(best Schedule, promise Promise) Schedule {
	try := func(edit func(*Schedule)) {
		candidate := Schedule{best.Setup, slices.Clone(best.Steps)}
		edit(&candidate)
		if v := s.Play(candidate).Violation; v != nil && v.Promise == promise {
			best = candidate
		}
	}
	for before := ""; before != best.String(); {
		before = best.String()
		for size := len(best.Steps) / 2; size > 0; size /= 2 {
			for from := len(best.Steps) - size; from >= 0; from -= size {
				try(func(c *Schedule) { c.Steps = slices.Delete(c.Steps, from, from+size) })
			}
		}
		try(func(c *Schedule) { c.Setup.NodeSkew = 0 })
		try(func(c *Schedule) { c.Setup.ClientSkew = 0 })
		try(func(c *Schedule) { c.Setup.Deaf, c.Setup.Strict, c.Setup.InUse = 0, 0, true })
		for i := range best.Steps {
			try(func(c *Schedule) { c.Steps[i].Cancel, c.Steps[i].MaxHold, c.Steps[i].Extend = 0, 0, 0 })
			try(func(c *Schedule) { c.Steps[i].Resumes, c.Steps[i].Hops = nil, 0 })
			try(func(c *Schedule) { c.Steps[i].Wait = 0 })
		}
	}
	return best
}
