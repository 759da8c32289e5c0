// Package course has a learner write a Redis lock, level by level. A level is a few runs of
// the harness, and passes if the learner's lock comes through all of them.
package course

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
)

// Level is one step of the course.
type Level struct {
	Name   string `json:"level"`
	Number int    `json:"number"` // from 1
	Nodes  int    `json:"nodes"`
	// Question is the number of the study guide's question that explains the level.
	Question int `json:"question"`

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

// Outcome is how a lock fared at one level. What follows Passed is there only for a level that failed.
type Outcome struct {
	Level
	Passed   bool            `json:"passed"`
	Happened string          `json:"happened,omitempty"`
	Hint     string          `json:"hint,omitempty"`
	Printed  []string        `json:"printed,omitempty"` // by the learner's lock
	Run      *history.Result `json:"run,omitempty"`

	round   round
	mistake *mistake
}

// A Lock is the learner's: the shell command that drives it, and the back end to play it on.
type Lock struct{ Command, Backend string }

// Play puts the lock through the levels and tells how it fared. It stops at the first that
// fails, unless all is set. A level that failed gives an error beside the outcomes.
func (n Narrator) Play(ctx context.Context, lock Lock, levels []Level, all bool) (outcomes []Outcome, _ error) {
	var failed []string
	for _, l := range levels {
		n.heading(l)
		o, err := n.play(ctx, lock, l)
		if err != nil {
			fmt.Fprintln(n.Out)
			return nil, err
		}
		fmt.Fprint(n.Out, n.tell(o))
		outcomes = append(outcomes, o)
		if o.Passed {
			continue
		}
		failed = append(failed, l.Name)
		// No other level would tell more of a lock that never got as far as a grant.
		if !all || o.mistake == &neverStarted || o.mistake == &neverGranted {
			break
		}
	}
	if len(failed) > 0 {
		return outcomes, errors.New(n.say(text{"not passed: ", "未通过："}) + strings.Join(failed, ", "))
	}
	n.congratulate(levels)
	return outcomes, nil
}

// printedLines is enough for a traceback, or for a few lines of each client's debugging.
const printedLines = 12

// play plays one level. A lock that crashes has failed it; an error says that it could not be played.
func (n Narrator) play(ctx context.Context, lock Lock, l Level) (Outcome, error) {
	for _, r := range l.rounds {
		learner := &driver.Command{Line: lock.Command, Quorum: l.Nodes > 1}
		run, err := failover.Run(ctx, r.scenario, learner.Contender(), failover.Options{Backend: lock.Backend, Snapshots: true})
		o := Outcome{Level: l, Printed: learner.Stderr(printedLines), Run: &run, round: r}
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
		if o.mistake != nil {
			o.Happened, o.Hint = n.say(o.mistake.happened), n.say(o.mistake.hint)
			return o, nil
		}
	}
	return Outcome{Level: l, Passed: true}, nil
}

func (r round) judge(run history.Result) *mistake {
	mistakes := append(slices.Clone(r.mistakes), noWorkDone)
	i := slices.IndexFunc(mistakes, func(m mistake) bool { return m.shows(run) })
	if i < 0 {
		return nil
	}
	return &mistakes[i]
}
