package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// splitRetries is how often a call that does not wait tries to break a split vote.
const splitRetries = 3

// vetoTime is how long a Cluster's first probe waits for the slowest slot.
const vetoTime = 100 * time.Millisecond

// acquisition is one call of Acquire, over all its attempts.
type acquisition struct {
	LeaseOptions
	call *Call
	key  string
	// value is that of the attempt under way.
	value *value
	// busy is set from contend until its outcome, and started is when that began.
	busy    bool
	started Time
	// triedFounding allows one founding for each contend.
	triedFounding bool
	retries       int
	// last is why the last attempt failed.
	last *Failure
	// pause ends the rest between attempts, and limit the whole wait.
	pause, limit timer
	waiter
}

// Acquire takes the lock on key. The call ends with a Lease, with JobDone or with a Failure.
func (c *Core) Acquire(now Now, call *Call, key string, options LeaseOptions) {
	if !c.beginAcquiring(now, call) {
		return
	}
	a := &acquisition{LeaseOptions: options, call: call, key: key}
	call.undo = func() { c.giveUp(a) }
	if a.LimitsWait && a.MaxWait == 0 || a.Period > 0 {
		c.contend(a)
		return
	}
	if a.LimitsWait {
		c.timers.Set(&a.limit, c.now.Add(a.MaxWait), waitOver{a})
	}
	c.joinLine(a)
}

// contend makes an attempt. A locker that was cut off first probes whether it reaches a
// quorum: its keys and tickets would only block the nodes that it does reach, and could
// starve clients that need those very nodes.
func (c *Core) contend(a *acquisition) {
	if c.closing != nil {
		return
	}
	c.timers.Stop(&a.pause)
	a.busy, a.started, a.woken = true, c.now, false
	if !c.cutOff && a.Period == 0 {
		c.attempt(a)
		return
	}
	r := c.newRound(script.Request{Op: script.Probe}, a.TTL, tally.Reach)
	if a.Once || a.Period > 0 {
		r = c.findRound(a, tally.FirstLook)
	} else if c.Cluster {
		c.hearAll(r, tally.FullReach, vetoTime)
	}
	r.poll = a.polling
	c.ask(a.call, r, func() {
		if r.verdict != tally.Won {
			c.rollBack(a, r)
			c.attemptFailed(a, r)
			return
		}
		c.cutOff, c.refusedForGood = false, false
		c.attempt(a)
	})
}

// acquired turns the won round r of an attempt that began at start into a lease.
func (c *Core) acquired(a *acquisition, start Time, r *round) {
	c.newLease(a.call, &Lease{LeaseOptions: a.LeaseOptions, value: a.value, Token: tally.AgreedToken(r.ballots), ticket: a.ticket}, start, r)
	c.endAcquisition(a, nil)
}

// attemptFailed follows the rollback of round r. If all that was missing is the founding of a new
// fleet, it does that and contends once more.
func (c *Core) attemptFailed(a *acquisition, r *round) {
	if r.verdict == tally.AlreadyDone {
		a.call.JobDone = true
		c.endAcquisition(a, nil)
		return
	}
	failure := c.failure(r)
	if failure.Kind == TooSlow {
		failure.Took = c.now.Sub(a.started)
	}
	c.cutOff = c.cutOff || r.verdict == tally.NoQuorum
	c.refusedForGood = failure.Hopeless
	if r.verdict != tally.NoQuorum || a.triedFounding || !c.mayFound(r.ballots) {
		c.retryOrFail(a, r, failure)
		return
	}
	a.triedFounding = true
	c.found(a.call, false, func(admitted bool, obstacles []Vote) {
		if admitted {
			c.contend(a)
			return
		}
		failure.Obstacles = obstacles
		c.retryOrFail(a, r, failure)
	})
}

func (c *Core) retryOrFail(a *acquisition, r *round, failure *Failure) {
	a.busy, a.triedFounding, a.last = false, false, failure
	c.emitRefusal(a, a.started, failure)
	switch {
	case failure.Hopeless:
		c.endAcquisition(a, failure)
	case a.Period > 0:
		c.retryOrSkip(a, r, failure)
	case a.line != nil && !a.overdue:
		c.wait(a, r)
	case r.verdict == tally.Refused && tally.Count(r.ballots).Yes > 0 && a.retries < splitRetries:
		// Rivals that split the vote on a free lock would all be told that it is held, so
		// one that got some votes draws a delay and asks again.
		c.retrySplit(a)
	default:
		if a.overdue {
			a.call.Stop = WaitOver
		}
		c.endAcquisition(a, failure)
	}
}

func (c *Core) pauseOver(a *acquisition) {
	switch {
	case a.behindHolder:
		c.wake(a)
	case a.line != nil && !a.overdue:
		c.glance(a)
	default:
		c.contend(a)
	}
}

func (c *Core) retrySplit(a *acquisition) {
	a.retries++
	c.retryIn(a, c.below(min(4*c.now.Sub(a.started)+time.Millisecond, firstPoll)))
}

func (c *Core) retryIn(a *acquisition, pause time.Duration) {
	c.timers.Set(&a.pause, c.now.Add(pause), pauseOver{a})
}

// retryOrSkip is for a job of Every. It does not wait for a holder, who is running the job, but
// does wait for a quorum. If all callers gave up on a split vote, nobody would run it.
func (c *Core) retryOrSkip(a *acquisition, r *round, failure *Failure) {
	patience := a.Period / 2
	if a.LimitsWait {
		patience = min(patience, a.MaxWait)
	}
	left := a.call.Began.Add(patience).Sub(c.now)
	switch {
	case r.verdict == tally.Refused && tally.Count(r.ballots).Yes > 0 && a.retries < 3*splitRetries:
		c.retrySplit(a)
	case r.verdict == tally.Refused:
		a.call.JobDone = true
		c.endAcquisition(a, nil)
	case left > 0:
		c.retryIn(a, min(left, pollTick, a.Period/8))
	default:
		c.endAcquisition(a, failure)
	}
}

// endWait runs when MaxWait has passed. A short wait must not do worse than none, so a
// caller that has had no answer yet gets what one that does not wait would get.
func (c *Core) endWait(a *acquisition) {
	if a.last != nil || a.line.reason != nil && a.line.head != a {
		c.stop(a.call, WaitOver)
		return
	}
	if a.overdue = true; !a.busy {
		c.quitLine(a, false)
		c.contend(a)
	}
}

// giveUp cleans up after a call that was stopped.
func (c *Core) giveUp(a *acquisition) {
	switch {
	case a.line != nil && a.line.reason != nil:
		a.call.Failure = a.line.reason
	case a.last != nil:
		a.call.Failure = a.last
	case a.call.Failure == nil:
		a.call.Failure = &Failure{Kind: Unanswered}
	}
	c.leave(a)
}

func (c *Core) endAcquisition(a *acquisition, failure *Failure) {
	c.leave(a)
	c.finish(a.call, failure)
}

// leave takes a out of everything. Unless a lease has taken over, that includes the nodes.
func (c *Core) leave(a *acquisition) {
	acquired := a.call.Lease != nil
	if !acquired && (a.value != nil || a.inLine) {
		c.sendAndForget(c.withdraw(a))
	}
	c.timers.Stop(&a.pause)
	c.timers.Stop(&a.limit)
	c.quitLine(a, acquired)
}
