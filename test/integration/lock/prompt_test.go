package lock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

const (
	// prompt is more than a poll, and less than a waiter that missed the end would take.
	prompt = 700 * time.Millisecond
	// showUp is how long a waiter that is called has to answer.
	showUp = time.Second
)

// beat is the pause between two rounds of pings.
const beat = 10 * time.Millisecond

// countBeats pings every node, again and again, until the test ends. The function that it returns
// counts the rounds between two moments. A starved machine slows them as it does the lock.
func (f *fleet) countBeats() func(from, to time.Time) int {
	var (
		mu    sync.Mutex
		beats []time.Time
	)
	go func() {
		for f.ctx.Err() == nil {
			time.Sleep(beat)
			for i := range f.Servers {
				f.admin(i).Ping(f.ctx)
			}
			mu.Lock()
			beats = append(beats, time.Now())
			mu.Unlock()
		}
	}()
	return func(from, to time.Time) int {
		mu.Lock()
		defer mu.Unlock()
		first, _ := slices.BinarySearchFunc(beats, from, time.Time.Compare)
		last, _ := slices.BinarySearchFunc(beats, to, time.Time.Compare)
		return last - first
	}
}

// requirePrompt plays a story with and without wake-ups. The story returns when the lock
// ended and when the waiter had it.
func requirePrompt(t *testing.T, bound time.Duration, story func(f *fleet) (ended, served time.Time)) {
	t.Parallel()
	for mode, channels := range map[string]string{"subscribed": "allchannels", "no channels": "resetchannels"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := usedFleet(t, 3)
			f.run([]any{"ACL", "SETUSER", "default", channels})
			beatsBetween := f.countBeats()
			ended, served := story(f)
			require.True(t, served.After(ended), "the waiter got in before the lock had ended")
			require.Less(t, beatsBetween(ended, served), int(bound/beat), "beats in a delay of %s", served.Sub(ended))
		})
	}
}

// settle lets waiters slow to their longest pause, and ends at any point of it.
func settle() time.Duration { return 450*time.Millisecond + rand.N(250*time.Millisecond) }

// after does something once the waiters have settled, and returns when it began.
func after(action func()) time.Time {
	time.Sleep(settle())
	start := time.Now()
	action()
	return start
}

// line puts n new lockers in line, one behind the other.
func (f *fleet) line(n int) (waiters []<-chan acquired) {
	for range n {
		waiters = append(waiters, f.locker().queue(f.ctx, "job"))
	}
	return waiters
}

func (f *fleet) release(lease *redlock.Lease) func() {
	return func() { require.NoError(f.t, lease.Release(f.ctx)) }
}

// Each ending takes the lock, and returns what ends it and says when that was.
var endings = map[string]func(f *fleet) (end func() time.Time){
	"release": func(f *fleet) func() time.Time {
		lease := f.locker().hold("job")
		return func() time.Time { return after(f.release(lease)) }
	},
	"Close": func(f *fleet) func() time.Time {
		l := f.locker()
		l.hold("job")
		return func() time.Time { return after(func() { require.NoError(f.t, l.Close()) }) }
	},
	"force release": func(f *fleet) func() time.Time {
		operator := f.locker()
		f.locker().hold("job")
		return func() time.Time { return after(func() { require.NoError(f.t, operator.ForceRelease(f.ctx, "job")) }) }
	},
	"a dead holder's key expires": func(f *fleet) func() time.Time {
		l := f.locker()
		lease := l.hold("job", shortTTL)
		return func() time.Time {
			l.die()
			return lease.ValidUntil()
		}
	},
	"a foreign key is deleted": func(f *fleet) func() time.Time {
		f.plant("job", "foreign")
		return func() time.Time { return after(func() { f.remove("job") }) }
	},
	"a foreign key expires": func(f *fleet) func() time.Time {
		f.plant("job", "foreign")
		return func() time.Time {
			end := time.Now().Add(settle()).Truncate(time.Millisecond)
			f.run([]any{"PEXPIREAT", prefix + "job", end.UnixMilli()})
			return end
		}
	},
	"release after a node was flushed": func(f *fleet) func() time.Time {
		lease := f.locker().hold("job")
		return func() time.Time {
			f.run([]any{"FLUSHALL"}, 0)
			return after(f.release(lease))
		}
	},
}

// However the lock ends, the first waiter gets it at once or at its next poll, and the rest in order.
func TestWaitingIsPromptAndFairAfter(t *testing.T) {
	t.Parallel()
	for name, hold := range endings {
		t.Run(name, func(t *testing.T) {
			requirePrompt(t, prompt, func(f *fleet) (time.Time, time.Time) {
				end := hold(f)
				waiters := f.line(3)
				ended := end()
				return ended, f.requireServedInOrder(waiters)
			})
		})
	}
}

// The line is gone too, so there is no order to keep.
func TestWaitingIsPromptAfterTheLineWasLost(t *testing.T) {
	requirePrompt(t, prompt, func(f *fleet) (time.Time, time.Time) {
		f.plant("job", "foreign")
		waiters := f.line(1)
		ended := after(func() { f.run([]any{"DEL", prefix + "job", metaKey + ":line:" + prefix + "job"}) })
		return ended, f.requireServedInOrder(waiters)
	})
}

// Those far back poll less often, and still take their turns without a gap.
func TestALongLineMovesPromptly(t *testing.T) {
	const turns = 8
	requirePrompt(t, turns*prompt/2, func(f *fleet) (time.Time, time.Time) {
		lease := f.locker().hold("job")
		waiters := f.line(turns)
		released := after(f.release(lease))
		f.requireServedInOrder(waiters)
		return released, time.Now()
	})
}

// Each way to vanish puts a waiter in line, and returns what removes it.
var vanishings = map[string]struct {
	silent bool
	join   func(f *fleet) (vanish func())
}{
	"cancelled": {join: func(f *fleet) func() {
		ctx, cancel := context.WithCancel(f.ctx)
		f.locker().queue(ctx, "job")
		return cancel
	}},
	"closed": {join: func(f *fleet) func() {
		l := f.locker()
		l.queue(f.ctx, "job")
		return func() { require.NoError(f.t, l.Close()) }
	}},
	"killed": {silent: true, join: func(f *fleet) func() {
		l := f.locker()
		l.queue(f.ctx, "job")
		return l.die
	}},
	"frozen": {silent: true, join: func(f *fleet) func() {
		route := f.ownLinks()
		route.locker().queue(f.ctx, "job")
		return func() { route.links(partition) }
	}},
}

// A waiter that says goodbye costs those behind it nothing. One that does not costs them a second,
// and so do several.
func TestWaitingIsPromptAndFairBehind(t *testing.T) {
	t.Parallel()
	for name, way := range vanishings {
		for _, count := range []int{1, 5} {
			bound := prompt
			if way.silent {
				bound += showUp
			}
			t.Run(fmt.Sprint(count, " ", name), func(t *testing.T) {
				requirePrompt(t, bound, func(f *fleet) (time.Time, time.Time) {
					lease := f.locker().hold("job")
					var doomed []func()
					for range count {
						doomed = append(doomed, way.join(f))
					}
					survivors := f.line(2)
					released := after(func() {
						for _, vanish := range doomed {
							vanish()
						}
						f.release(lease)()
					})
					return released, f.requireServedInOrder(survivors)
				})
			})
		}
	}
}
