// Package course has a learner write a Redis lock, level by level. A level is a few runs of
// the harness, and passes if the learner's lock comes through all of them.
package course

import (
	"context"
	"errors"
	"slices"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
)

// Level is one step of the course.
type Level struct {
	Number int // from 1
	Name   string
	Nodes  int
	// Question is the number of the study guide's question that explains the level.
	Question int

	title  text
	rounds []round
}

// A round is one run of a level.
type round struct {
	scenario string
	story    text // what the run does
	note     text // the scenario's history.Note, if it has one
	// lateWrite names the command that the fault LateWrites catches.
	lateWrite text
	// mistakes are what the round is out to find. The first that shows is reported.
	mistakes []mistake
}

// A mistake is something that can be wrong with a lock.
type mistake struct {
	shows          func(history.Result) bool
	happened, hint text
}

// Outcome is how a lock fared at one level.
type Outcome struct {
	Level
	round   round
	run     history.Result
	mistake *mistake // nil if the level is passed
	printed []string // by the learner's lock
}

// Passed reports whether the lock came through every round.
func (o Outcome) Passed() bool { return o.mistake == nil }

// Unplayable reports whether the lock never got as far as a grant, so that no other level would tell more.
func (o Outcome) Unplayable() bool { return o.mistake == &neverStarted || o.mistake == &neverGranted }

// printedLines is enough for a traceback, or for a few lines of each client's debugging.
const printedLines = 12

// Play puts the lock that the shell command drives through the level. A lock that crashes has
// failed the level; an error says that the level could not be played.
func (l Level) Play(ctx context.Context, command, backend string) (Outcome, error) {
	for _, r := range l.rounds {
		learner := &driver.Command{Line: command, Quorum: l.Nodes > 1}
		run, err := failover.Run(ctx, r.scenario, learner.Contender(), failover.Options{Backend: backend, Snapshots: true})
		o := Outcome{Level: l, round: r, run: run, printed: learner.Stderr(printedLines)}
		switch {
		case ctx.Err() != nil:
			return o, context.Cause(ctx)
		case run.Verdict == history.Skipped:
			return o, errors.New(run.Reason)
		case err != nil:
			o.mistake = mistakeBehind(err, learner.HasGranted())
		default:
			o.mistake = r.judge(run)
		}
		if !o.Passed() {
			return o, nil
		}
	}
	return Outcome{Level: l}, nil
}

func (r round) judge(run history.Result) *mistake {
	mistakes := append(slices.Clone(r.mistakes), noWorkDone)
	i := slices.IndexFunc(mistakes, func(m mistake) bool { return m.shows(run) })
	if i < 0 {
		return nil
	}
	return &mistakes[i]
}
