// Package supervise runs a command for no longer than a lease lasts.
//
// It takes over state that belongs to the whole process (signals, the terminal
// and the reaping of children), so a program supervises one command and exits.
package supervise

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"time"
)

const (
	// leftoverGrace is how long processes that outlive the command have before TERM, and again before KILL.
	// A shell does not wait for the likes of >(gzip), which still have output to write.
	leftoverGrace = 2 * time.Second
	// leftoverLimit ends the wait for those that KILL cannot reach, such as another user's.
	leftoverLimit = 2*leftoverGrace + 5*time.Second
	// leftoverPoll stands in for an event: no system reports that a process group is empty.
	leftoverPoll = 20 * time.Millisecond
)

// errTooLate is a command that was not started, because the lease was running out by then.
var errTooLate = errors.New("the lease is running out")

// Lease is the right to run. Its owner renews it.
type Lease interface {
	Context() context.Context
	Extend(ctx context.Context) error
}

// Job is a command and the lease under which it runs.
type Job struct {
	Command *exec.Cmd // from [Command]
	Lease   Lease
	Votes   *Votes           // of that lease
	Signals <-chan os.Signal // from [Signals]; each goes on to the command's process group
}

// Result tells how a job ended.
type Result struct {
	Code      int       // as a shell reports it: 128+n after signal n
	Cut       bool      // the lease was lost or running out, so the command was ended or never started
	Interrupt Interrupt // the first that came
	Leftovers bool      // processes that outlived the command did not end by themselves
	Survivors bool      // some of them outlived KILL too
}

// Run starts the command in a process group of its own and returns when the
// job is gone: that group and, on Linux, every other descendant. The job gets
// TERM when the lease is lost or a third of its last vote's validity is left, and
// KILL at a tenth. It gets that KILL even if this process is killed or frozen, for
// which main must call [RunKeeper]. Only a command that ends by itself may leave a
// daemon behind. The error is a [*StartError].
//
// Run prints nothing, because a full pipe could hold up the KILL.
func Run(job Job) (Result, error) {
	s := supervisor{Job: job, guard: guard{lease: job.Lease, votes: job.Votes}}
	if due, _ := s.guard.check(); due != carryOn {
		return Result{Cut: true}, nil
	}
	var err error
	s.group, err = startGroup(job.Command, s.timeToKill)
	if errors.Is(err, errTooLate) {
		return Result{Cut: true}, nil
	}
	if err != nil {
		return Result{}, startError(job.Command.Args[0], err)
	}
	defer s.group.close()

	for !s.group.exited {
		s.step(nil)
	}
	// The command has finished its work. What happens to its leftovers no longer cuts it short.
	result := Result{Code: s.group.code, Cut: s.done != carryOn || s.group.expired}
	if !result.Cut {
		s.group.noteEnd()
	}
	result.Leftovers, result.Survivors = s.endLeftovers()
	// A signal to every process of a service may have ended the command before it was read here.
	if len(s.Signals) > 0 {
		s.group.forward(<-s.Signals)
	}
	result.Interrupt = s.group.interrupt
	return result, nil
}

type supervisor struct {
	Job
	guard guard
	group *group
	done  action // the hardest action taken
}

func (s *supervisor) timeToKill() time.Duration {
	_, toKill := s.guard.timeLeft()
	return toKill
}

// step does what the lease calls for, then handles one event, or waits until limit.
func (s *supervisor) step(limit <-chan time.Time) {
	var lost <-chan struct{}
	if s.Lease.Context().Err() == nil {
		lost = s.Lease.Context().Done()
	}
	due, next := s.guard.check()
	s.take(due)

	select {
	case <-time.After(next):
	case <-limit:
	case <-lost:
	case <-s.Votes.renewed:
		s.group.killAfter(s.timeToKill)
	case sig := <-s.Signals:
		s.group.forward(sig)
	case change := <-s.group.changes:
		s.group.update(change, s.mayResume)
	}
}

func (s *supervisor) take(due action) {
	switch {
	case due == kill || s.done == kill: // again and again, for a group that was made during the last search
		s.done = kill
		s.group.kill()
	case due > s.done:
		s.done = due
		s.group.terminate()
	}
}

// mayResume decides the fate of a group that was stopped together with this
// process, while nothing renewed the lease. If the lease is gone the group dies
// stopped: even a TERM handler would run beside the next holder.
func (s *supervisor) mayResume() bool {
	if s.Lease.Context().Err() == nil {
		_ = s.Lease.Extend(s.Lease.Context()) // the guard reads the outcome from the votes
	}
	if due, _ := s.guard.check(); due == kill || s.Lease.Context().Err() != nil {
		s.take(kill)
		return false
	}
	return true
}

// endLeftovers waits for what outlived the command. It reports whether that took force, and whether force failed.
func (s *supervisor) endLeftovers() (forced, survived bool) {
	for start := time.Now(); !s.group.empty(); s.step(time.After(leftoverPoll)) {
		switch waited := time.Since(start); {
		case waited > leftoverLimit:
			return true, true
		case waited > 2*leftoverGrace:
			s.done = kill
		case waited > leftoverGrace && s.done == carryOn:
			s.done = terminate
			s.group.terminateRest()
		}
	}
	return s.done != carryOn, false
}
