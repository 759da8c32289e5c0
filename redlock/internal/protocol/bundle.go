package protocol

import "slices"

// A bundle is one call of AcquireAll: several names, held at one moment.
//
// It asks for many names at once. After a refusal it keeps only those that sort before the
// refused one, and waits for that one, so no waits can form a circle. From there it asks for a
// few names, and then for twice as many each time that it gets them all. A refusal so wastes at
// most about twice the work since the last one, and the cost stays linear in the names.
type bundle struct {
	composite
	stage bundleStage
	keys  []string
	// held has a lease for each of the first keys.
	held []*Lease
	// stride is how many keys the next step asks for.
	stride int
	// waitsFrom is the first key that the call may wait for without limit.
	waitsFrom int
}

type bundleStage uint8

const (
	askingForMany bundleStage = iota
	waitingForOne
	refreshingAll
)

const strideAfterWait = 4

// AcquireAll takes the locks on the sorted keys, and ends with Leases in that order, or with
// none. The caller holds a name that sorts after the first waitsFrom keys, so an unlimited wait
// for one of those could deadlock, and fails instead.
func (c *Core) AcquireAll(now Now, call *Call, keys []string, waitsFrom int, options LeaseOptions) {
	if !c.beginAcquiring(now, call, max(1, len(keys))) {
		return
	}
	b := &bundle{composite: composite{LeaseOptions: options, call: call}, keys: keys, stride: len(keys), waitsFrom: waitsFrom}
	call.work = b
	c.askForMore(b)
}

func (c *Core) askForMore(b *bundle) {
	missing := b.keys[len(b.held):]
	if len(missing) == 0 {
		b.stage = refreshingAll
		for _, s := range b.held {
			c.refresh(&b.composite, s)
		}
		c.notify(b.call)
		return
	}
	b.stage = askingForMany
	options := b.oneTry()
	for i, key := range missing[:min(b.stride, len(missing))] {
		options.noRetry = b.Waits() && !b.couldDeadlock(len(b.held)+i) // a wait sorts out a split vote
		c.acquire(c.newPart(&b.composite), key, options)
	}
}

func (c *Core) bundleNews(b *bundle) {
	if b.call.openParts > 0 {
		return
	}
	if b.stage == refreshingAll {
		b.asked = nil
		c.handOutAll(b)
		return
	}
	for len(b.asked) > 0 && b.asked[0].Lease != nil {
		b.held, b.asked = append(b.held, b.asked[0].Lease), b.asked[1:]
	}
	if len(b.asked) > 0 {
		c.waitForNext(b, c.dropAsked(&b.composite))
		return
	}
	b.stride *= 2
	if b.stage == waitingForOne {
		b.stride = strideAfterWait
	}
	c.askForMore(b)
}

// handOutAll ends the call if all parts are held at this one moment.
func (c *Core) handOutAll(b *bundle) {
	if lost := slices.IndexFunc(b.held, func(s *Lease) bool { return !c.holding(s) }); lost >= 0 {
		reason := slipped(b.held[lost])
		c.dropFrom(b, lost)
		c.waitForNext(b, reason)
		return
	}
	for _, s := range b.held {
		c.handOut(&b.composite, s)
	}
	c.finish(b.call, nil)
}

// waitForNext follows a failure to get, or to keep, the first key that is not held.
func (c *Core) waitForNext(b *bundle, reason *Failure) {
	next := len(b.held)
	b.call.FailedKey = b.keys[next]
	b.call.WouldDeadlock = b.couldDeadlock(next)
	if reason.Hopeless || b.call.WouldDeadlock || c.outOfPatience(&b.composite) {
		c.dropFrom(b, 0)
		c.giveUp(&b.composite, reason)
		return
	}
	b.stage = waitingForOne
	c.acquire(c.newPart(&b.composite), b.keys[next], c.waitLeft(&b.composite))
}

func (b *bundle) couldDeadlock(key int) bool { return key < b.waitsFrom && !b.LimitsWait }

func (c *Core) dropFrom(b *bundle, first int) {
	for _, s := range b.held[first:] {
		c.drop(s)
	}
	b.held = b.held[:first]
}

// stopBundle cleans up after a call that was stopped.
func (c *Core) stopBundle(b *bundle) {
	if len(b.held) < len(b.keys) {
		b.call.FailedKey = b.keys[len(b.held)]
	}
	b.call.Failure = c.dropAsked(&b.composite)
	c.dropFrom(b, 0)
}
