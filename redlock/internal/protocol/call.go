package protocol

import (
	"cmp"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
)

// MaxAcquiring bounds the acquires under way, waiting ones included. Renewals and releases
// are not counted, so held leases go on when it is reached.
const MaxAcquiring = 1 << 14

// Call is one use of the public API. The driver passes in a new one, and gets it back in
// [Output.Finished] exactly once, with the outcome.
type Call struct {
	// Tag is the driver's own.
	Tag any

	// Lease is the outcome of Acquire and Resume, and Leases that of AcquireAll and AcquirePermits.
	Lease  *Lease
	Leases []*Lease
	// JobDone is set instead of Lease if the job of [LeaseOptions.Once] has run.
	JobDone bool
	// Failure is why the call did not succeed, or had not when it was stopped.
	Failure *Failure
	Stop    Stop
	// FailedKey is the key that AcquireAll did not get. WouldDeadlock says that it did not dare to wait for it.
	FailedKey     string
	WouldDeadlock bool
	// Sightings is for Inspect. Count is the records that Repair copied, or the locks that
	// Close could not release.
	Sightings []Sighting
	Count     int
	Began     Time

	// work is the state of a call that takes more than one round, and round what it is waiting for.
	work  work
	round *round
	// firm is set on a release, which goes on whatever becomes of its caller.
	firm bool
	// acquiring is its share of [MaxAcquiring].
	acquiring int
	// parent is set on the call for a part of a composite. The parent counts its openParts.
	parent    *Call
	openParts int
	hasNews   bool
	index     int
}

// work is one of the types below.
type work interface{ isWork() }

func (*acquisition) isWork() {}
func (*admission) isWork()   {}
func (*bundle) isWork()      {}
func (*resumption) isWork()  {}
func (*force) isWork()       {}
func (*repair) isWork()      {}
func (*founder) isWork()     {}

// workOf returns the work of a call whose kind the caller knows.
func workOf[T any, P interface {
	*T
	work
}](call *Call) P {
	w, _ := call.work.(P)
	return w
}

func (call *Call) place() *int { return &call.index }

func (call *Call) underWay() bool { return call.index != 0 }

// Stop is why a call ended before it had its answer.
type Stop uint8

// The zero Stop is none.
const (
	Cancelled Stop = iota + 1
	WaitOver
	Closed
	Overloaded
)

// begin reports whether the call may go ahead. If not, it is finished.
func (c *Core) begin(now Now, call *Call) bool {
	c.at(now)
	call.Began = c.now
	c.calls.add(call)
	if c.closing != nil && !call.firm {
		c.stop(call, Closed)
	}
	return call.underWay()
}

// beginAcquiring is begin for a call that may end in so many leases.
func (c *Core) beginAcquiring(now Now, call *Call, leases int) bool {
	if c.begin(now, call) && c.acquiring+leases > MaxAcquiring {
		c.stop(call, Overloaded)
	}
	if !call.underWay() {
		return false
	}
	call.acquiring = leases
	c.acquiring += leases
	if !c.nodes[0].upkeep.IsSet() {
		c.startUpkeep()
	}
	return true
}

func (c *Core) finish(call *Call, failure *Failure) {
	c.acquiring -= call.acquiring
	call.Failure, call.round, call.work = failure, nil, nil
	c.calls.remove(call)
	if call.parent == nil {
		c.out.Finished = append(c.out.Finished, call)
		return
	}
	call.parent.openParts--
	c.notify(call.parent)
}

// Cancel finishes a call at once, and leaves nothing for its caller to release. It does
// nothing to a release, or to a call that has finished.
func (c *Core) Cancel(now Now, call *Call) {
	c.at(now)
	c.stop(call, Cancelled)
}

func (c *Core) stop(call *Call, why Stop) {
	if !call.underWay() || call.firm {
		return
	}
	if r := call.round; r != nil && r.verdict == tally.Undecided {
		call.Failure = c.failure(r)
		c.abandon(r)
	}
	call.Stop = why
	switch w := call.work.(type) {
	case *acquisition:
		c.move(w, callStopped)
	case *admission:
		c.clearAdmission(w)
		call.Failure = cmp.Or(w.reason, call.Failure)
	case *bundle:
		c.stopBundle(w)
	case *resumption:
		c.rollBackResume(call.round)
	}
	c.finish(call, call.Failure)
}
