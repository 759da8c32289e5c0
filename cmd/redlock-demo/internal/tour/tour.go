// Package tour teaches from recorded runs. A lesson is one scenario, played with two
// locks and cut into scenes. The lessons supply the prose and name the moments; every
// state that is shown is read from the history.
package tour

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// maxTakes is how often a run is played that keeps missing one of its scenes.
const maxTakes = 5

// Tour is the lessons and their runs.
type Tour struct{ Lessons []played }

// played is a lesson with a take for each of its locks.
type played struct {
	lesson
	Takes [2]take
}

// take is one run, and what it showed at each scene.
type take struct {
	Lock     text
	Outcome  outcome
	Emulated bool
	Frames   []frame
}

// Play runs every lesson on real servers. It calls progress, from several goroutines,
// as the runs end.
func Play(ctx context.Context, backend string, progress func(done, total int)) (Tour, error) {
	all := lessons()
	t := Tour{make([]played, len(all))}
	var done atomic.Int32
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(failover.Parallelism)
	for i, l := range all {
		t.Lessons[i].lesson = l
		for side, name := range l.Locks {
			group.Go(func() (err error) {
				t.Lessons[i].Takes[side], err = l.record(side, func() (failover.Result, error) {
					return failover.Run(ctx, l.Scenario, builtIn(name), failover.Options{Backend: backend, Snapshots: true})
				})
				if err == nil {
					progress(int(done.Add(1)), len(all)*len(l.Locks))
				}
				return err
			})
		}
	}
	return t, group.Wait()
}

func builtIn(name string) lock.Contender {
	all := failover.Contenders()
	return all[slices.IndexFunc(all, func(c lock.Contender) bool { return c.Name == name })]
}

// record plays again if a stall made the run take another way to its verdict than the
// lesson tells. It never does so for another verdict: that would be picking one.
func (l lesson) record(side int, run func() (failover.Result, error)) (take, error) {
	var missed error
	for range maxTakes {
		r, err := run()
		switch {
		case err != nil:
			return take{}, err
		case r.Verdict == history.Skipped:
			return take{}, errors.New(r.Reason)
		case !r.AsExpected():
			return take{}, fmt.Errorf("%s with %s showed %s, %s; the lesson is about %s, %s",
				r.Scenario, r.Lock, r.Verdict, r.Data, r.Expected, r.ExpectedData)
		}
		var t take
		if t, missed = l.cut(side, r); missed == nil {
			return t, nil
		}
	}
	return take{}, fmt.Errorf("%s with %s, played %d times: %w", l.Scenario, l.Locks[side], maxTakes, missed)
}

// cut finds the lesson's scenes in a run.
func (l lesson) cut(side int, r failover.Result) (take, error) {
	t := take{Lock: lockCaptions[r.Lock], Outcome: outcomeOf(r.Findings), Emulated: r.Emulated}
	previous := 0
	for i, s := range l.Scenes {
		shot := s.Shots()[side]
		at := shot.At.find(r)
		if at < previous {
			return take{}, fmt.Errorf("the run has no scene %q; the machine may be too busy", s.Title.EN)
		}
		v := view{r, r.Snapshots[at], cmp.Or(l.TokenTone, faint)}
		if !regexp.MustCompile("^" + shot.Shows + "$").MatchString(v.sketch()) {
			return take{}, fmt.Errorf("the scene %q shows %q, not %q; the machine may be too busy", s.Title.EN, v.sketch(), shot.Shows)
		}
		f := v.frame()
		if i > 0 && shot.At != theEnd { // where everything changes, as all leave
			f.markChanges(t.Frames[i-1])
		}
		t.Frames, previous = append(t.Frames, f), at
	}
	return t, nil
}
