package sim

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/handle"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// job is a caller that asks for a lock, works under it and gives it up.
type job struct {
	Step
	// owner is its label, by which the checks know its values.
	owner           string
	locker          *locker
	began, gaveUpAt moment
	// asked is when its core got the call, which a pause puts after began.
	asked moment
	// active is set until its last call has ended.
	active bool
	// sender is the job whose handle it resumes.
	sender *job
	// parts are the jobs of a call that takes several keys, itself among them. They share its owner.
	parts []*job
	claim
	record
}

func (j *job) config() *protocol.Config { return &j.locker.client.config }

func (j *job) String() string { return fmt.Sprintf("%s (client %d)", j.owner, j.locker.client.index) }

func (w *world) newJob(c *client, step Step) *job {
	j := &job{Step: step, owner: fmt.Sprint("j", len(w.jobs)), locker: c.locker, began: w.now, active: true}
	j.parts, j.renewals = []*job{j}, map[*script.Request]moment{}
	w.jobs = append(w.jobs, j)
	return j
}

func (j *job) options() protocol.LeaseOptions {
	var period time.Duration
	if j.Do == Every {
		period = j.Keep.duration()
	}
	return protocol.LeaseOptions{
		Period: period, Attended: j.Attended,
		TTL: j.TTL.duration(), LimitsWait: j.Wait != Forever, MaxWait: max(j.Wait, 0).duration(), MaxHold: j.MaxHold.duration(),
		Owner: j.owner, NoRenewal: j.NoRenewal, Once: j.Do == Once,
	}
}

func (w *world) acquire(c *client, step Step) {
	j := w.newJob(c, step)
	w.tell("%s calls %s on %s", j, j.Do, keys[j.Name])
	if j.isComposite() {
		w.acquireParts(j)
		return
	}
	w.ask(j, func(now protocol.Now, call *protocol.Call) {
		j.asked = w.now
		j.locker.core.Acquire(now, call, keys[j.Name], j.options())
	})
}

func (j *job) isComposite() bool { return j.Do == AcquireAll || j.Permits > 0 }

func (w *world) acquireParts(j *job) {
	last := gate - 1
	if j.Permits > 0 {
		last = gate + j.Permits
	}
	for name := j.Name + 1; name <= last; name++ {
		part := w.newJob(j.locker.client, j.Step)
		part.Name, part.owner, part.Keep = name, j.owner, 0
		j.parts = append(j.parts, part)
	}
	for _, part := range j.parts {
		part.parts = j.parts
	}
	w.hadComposite = w.hadComposite || j.Do == AcquireAll
	w.ask(j, func(now protocol.Now, call *protocol.Call) {
		if j.Do == AcquireAll {
			j.locker.core.AcquireAll(now, call, keys[j.Name:gate], 0, j.options())
		} else {
			j.locker.core.AcquirePermits(now, call, keys[gate], protocol.Share{Stem: stem, Permits: j.Permits, All: j.All}, j.options())
		}
	})
}

// partFor returns the job of j's call that is for this key, or nil.
func (j *job) partFor(key string) *job {
	for _, part := range j.parts {
		if keys[part.Name] == key {
			return part
		}
	}
	return nil
}

func (w *world) resume(c *client, sender *job, text string) {
	step := sender.Step
	if step.Hops--; step.Hops < 0 {
		step.Resumes = nil
	}
	j := w.newJob(c, step)
	j.sender, j.Wait = sender, 0
	w.tell("%s resumes the handle of %s", j, sender.owner)
	h, err := handle.Parse(text)
	if err != nil {
		w.violate(NoError, "the handle of %s cannot be read: %v", sender, err)
		return
	}
	// A resume that fails may free the keys, so the sender's promise ends here.
	sender.promised, sender.resumes = min(sender.promised, w.now), sender.resumes+1
	w.ask(j, func(now protocol.Now, call *protocol.Call) {
		j.locker.core.Resume(now, call, keys[j.Name], h, j.options())
	})
}

func (w *world) ask(j *job, start func(protocol.Now, *protocol.Call)) {
	call := w.begin(j.locker, j, start, func(call *protocol.Call) {
		for _, part := range j.parts {
			if part.lease != nil {
				w.work(part)
			} else {
				part.active, part.gaveUpAt = false, w.now
			}
		}
		if call.Lease != nil || call.Leases != nil {
			w.checkParts(j, call)
			return
		}
		w.tell("%s gets no lease", j)
		w.checkSkip(j, call)
		w.checkPromptResume(j, call)
	})
	if j.Cancel > 0 {
		w.after(j.Cancel.duration(), func() { w.drive(j.locker, func(now protocol.Now) { j.locker.core.Cancel(now, call) }) })
	}
}

// work goes on for its whole time, whatever becomes of the lease.
func (w *world) work(j *job) {
	l := j.locker
	for at := j.Extend; at > 0 && at < j.For; at += j.Extend {
		w.after(at.duration(), func() {
			w.begin(l, j, func(now protocol.Now, call *protocol.Call) { l.core.Extend(now, call, j.lease) }, func(*protocol.Call) {})
		})
	}
	finish := func(*protocol.Call) {
		w.begin(l, j, func(now protocol.Now, call *protocol.Call) { w.finishWork(j, now, call) }, func(*protocol.Call) {
			j.active = false
			w.checkRecorded(j)
		})
	}
	w.after(j.For.duration(), func() {
		if j.Resumes == nil {
			finish(nil)
			return
		}
		w.begin(l, j, func(now protocol.Now, call *protocol.Call) { l.core.Spread(now, call, j.lease) }, finish)
	})
}

func (w *world) finishWork(j *job, now protocol.Now, call *protocol.Call) {
	core := j.locker.core
	if j.Resumes != nil {
		if h, ok := core.HandOver(now, j.lease); ok {
			w.checkHandle(j, h)
			h.Name = keys[j.Name]
			w.pass(j, h.String())
			core.Release(now, call, j.lease) // as a deferred one would
			return
		}
	}
	w.tell("%s ends its work", j)
	if j.promised = min(j.promised, w.now); j.Keep == 0 {
		core.Release(now, call, j.lease)
		return
	}
	w.noteSuccess(j)
	j.recording = call
	core.Record(now, call, j.lease, j.Keep.duration())
}

func (w *world) pass(j *job, text string) {
	w.tell("%s hands over", j)
	for i, delay := range j.Resumes {
		receiver := w.clients[(j.To+i)%len(w.clients)]
		w.lastStep = max(w.lastStep, w.now+delay.duration())
		w.after(delay.duration(), func() { w.resume(receiver, j, text) })
	}
}

// operate makes an operator's call.
func (w *world) operate(c *client, step Step) {
	core, key := c.locker.core, keys[step.Name]
	w.tell("client %d calls %s on %s", c.index, step.Do, key)
	began := w.now
	if step.Do == Init {
		w.inits++
	}
	w.begin(c.locker, nil, func(now protocol.Now, call *protocol.Call) {
		switch step.Do {
		case Init:
			core.Init(now, call)
		case Inspect:
			core.Inspect(now, call, key)
		case ForceRelease:
			core.ForceRelease(now, call, key, script.Stem(prefix, key[len(prefix):]), step.TTL.duration())
		case Repair:
			core.Repair(now, call, key)
		default:
			core.Forget(now, call, key)
		}
	}, func(call *protocol.Call) {
		if call.Failure == nil && call.Stop == 0 {
			w.noteOperation(step, began)
		}
	})
}
