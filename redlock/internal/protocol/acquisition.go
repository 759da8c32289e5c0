package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
)

// An acquisition is one call of Acquire, over all its attempts.
//
//	queued ──> behindHolder ──> trying ──> ended
//	   └───────────────────────> ^  │
//	                             └──┴── waiting, or pausing
//
// Only move changes its state.

type state uint8

const (
	// queued is behind another caller of this locker (line.go).
	queued state = iota
	// behindHolder is first in that line, but has not asked the nodes, as the lock is or was just held here.
	behindHolder
	// trying has an attempt under way (attempt.go).
	trying
	// waiting was refused, and watches for its turn (waiting.go).
	waiting
	// pausing does not wait in line, but will try again shortly.
	pausing
	ended
)

// cue is something that happens to an acquisition.
type cue uint8

const (
	// itsTurn says that an attempt is worth it: it is first in line, or a node has called it.
	itsTurn cue = iota
	// holderAhead says that the caller in front of it has got the lock.
	holderAhead
	attemptOver
	pauseElapsed
	maxWaitElapsed
	// glanceSaysTry and glanceFailed come from a glance at one node.
	glanceSaysTry
	glanceFailed
	// callStopped says that its call was cancelled, or its locker closed.
	callStopped
)

type acquisition struct {
	attempt
	state state
	// missedTurn remembers itsTurn during an attempt, which may have been refused just before it.
	missedTurn   bool
	splitRetries int
	// pause ends the rest between attempts, and limit the whole wait.
	pause, limit timer
	place
	watch
}

// Acquire takes the lock on key. The call ends with a Lease, with JobDone or with a Failure.
func (c *Core) Acquire(now Now, call *Call, key string, options LeaseOptions) {
	if c.beginAcquiring(now, call, 1) {
		c.acquire(call, key, options)
	}
}

func (c *Core) acquire(call *Call, key string, options LeaseOptions) {
	a := &acquisition{attempt: attempt{LeaseOptions: options, call: call, key: key}, state: queued}
	call.work = a
	if !a.Waits() || a.Period > 0 {
		c.move(a, itsTurn)
		return
	}
	if a.LimitsWait {
		c.timers.Set(&a.limit, c.now.Add(a.MaxWait), waitOver{a})
	}
	c.joinLine(a)
}

// outOfTime reports a call that had a MaxWait, and has used it up.
func (a *acquisition) outOfTime() bool {
	return a.LimitsWait && a.MaxWait > 0 && a.Period == 0 && !a.limit.IsSet()
}

func (c *Core) move(a *acquisition, happened cue) {
	if a.state != ended {
		a.state = c.nextState(a, happened)
	}
}

func (c *Core) nextState(a *acquisition, happened cue) state {
	switch happened {
	case itsTurn:
		a.heardFrom(nowhere)
		if a.state == trying {
			a.missedTurn = true
			return trying
		}
		return c.try(a, false)
	case holderAhead:
		// That caller's release will take this one's ticket along. The pause is for a long hold.
		c.pauseUntil(a, c.now.Add(firstPoll))
		return behindHolder
	case attemptOver:
		return c.afterAttempt(a)
	case pauseElapsed:
		return c.afterPause(a)
	case maxWaitElapsed:
		return c.afterMaxWait(a)
	case glanceSaysTry, glanceFailed: // after a failure, the attempt finds out whether a quorum is left
		a.heardFrom(nowhere)
		return c.try(a, happened == glanceFailed)
	}
	a.call.Failure = a.reasonSoFar()
	return c.leave(a)
}

// try starts an attempt. A poll has no other cause than time, and so can go last.
func (c *Core) try(a *acquisition, poll bool) state {
	if c.closing != nil {
		return a.state
	}
	c.timers.Stop(&a.pause)
	a.poll, a.missedTurn = poll, false
	c.startAttempt(&a.attempt)
	return trying
}

func (c *Core) pauseUntil(a *acquisition, end Time) { c.timers.Set(&a.pause, end, pauseOver{a}) }

func (c *Core) afterPause(a *acquisition) state {
	if a.state == waiting {
		return c.glance(a)
	}
	return c.try(a, false)
}

// maxSplitRetries is how often a call that does not wait tries to break a split vote.
const maxSplitRetries = 3

func (c *Core) afterAttempt(a *acquisition) state {
	if a.failure == nil {
		return c.conclude(a, nil)
	}
	c.refusedAcquisition(a, a.began, a.failure)
	switch {
	case a.failure.Hopeless:
		return c.conclude(a, a.failure)
	case a.Period > 0:
		return c.retryOrSkip(a)
	case a.line != nil && !a.outOfTime():
		return c.wait(a)
	case a.wasSplit() && a.splitRetries < maxSplitRetries && !a.noRetry:
		return c.retrySplit(a)
	case a.outOfTime():
		a.call.Stop = WaitOver
	}
	return c.conclude(a, a.failure)
}

func (c *Core) refusedAcquisition(a *acquisition, start Time, failure *Failure) {
	if a.call.parent == nil {
		c.emitRefusal(a.call, a.key, start, failure)
		return
	}
	c.notify(a.call.parent)
	if a.permits == 0 { // which permits were tried is of no interest
		c.emitRefusal(a.call.parent, a.key, start, failure)
	}
}

// wasSplit reports a refusal with some votes. Rivals that split the vote on a free lock would
// all be told that it is held, so each draws a delay and asks again.
func (a *acquisition) wasSplit() bool {
	return a.last.verdict == tally.Refused && tally.Count(a.last.ballots).Yes > 0
}

func (c *Core) retrySplit(a *acquisition) state {
	a.splitRetries++
	longest := min(4*c.now.Sub(a.began)+time.Millisecond, firstPoll)
	c.pauseUntil(a, c.now.Add(c.below(longest)))
	return pausing
}

// retryOrSkip is for a job of Every. It does not wait for a holder, who is running the job, but
// does wait for a quorum. It tries harder to break a split vote, after which nobody would run it.
func (c *Core) retryOrSkip(a *acquisition) state {
	patience := a.Period / 2
	if a.LimitsWait {
		patience = min(patience, a.MaxWait)
	}
	left := a.call.Began.Add(patience).Sub(c.now)
	switch {
	case a.wasSplit() && a.splitRetries < 3*maxSplitRetries:
		return c.retrySplit(a)
	case a.last.verdict == tally.Refused:
		a.call.JobDone = true
		return c.conclude(a, nil)
	case left > 0:
		c.pauseUntil(a, c.now.Add(min(left, pollTick, a.Period/8)))
		return pausing
	}
	return c.conclude(a, a.failure)
}

// afterMaxWait keeps a short wait from doing worse than none: a caller that has had no answer
// yet gets what one that does not wait would get.
func (c *Core) afterMaxWait(a *acquisition) state {
	answered := a.failure != nil || a.line.reason != nil && a.line.head != a
	switch {
	case answered:
		c.stop(a.call, WaitOver)
		return ended
	case a.state == trying:
		return trying
	}
	c.quitLine(a, false)
	return c.try(a, false)
}

// reasonSoFar is what a caller is told who stops waiting.
func (a *acquisition) reasonSoFar() *Failure {
	switch {
	case a.line != nil && a.line.reason != nil:
		return a.line.reason
	case a.failure != nil:
		return a.failure
	case a.call.Failure != nil:
		return a.call.Failure
	}
	return &Failure{Kind: Unanswered}
}

func (c *Core) conclude(a *acquisition, failure *Failure) state {
	c.leave(a)
	c.finish(a.call, failure)
	return ended
}

// leave takes a out of everything. Unless a lease has taken over, that includes the nodes.
func (c *Core) leave(a *acquisition) state {
	acquired := a.call.Lease != nil
	if !acquired {
		c.withdraw(&a.attempt)
	}
	c.timers.Stop(&a.pause)
	c.timers.Stop(&a.limit)
	c.quitLine(a, acquired)
	return ended
}
