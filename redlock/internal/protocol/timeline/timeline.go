// Package timeline is the core's time: moments, and timers that say what is due as data.
// It reads no clock.
package timeline

import (
	"container/heap"
	"time"
)

// Time is the time since some start, on a clock that never goes back and runs on during a suspend.
type Time time.Duration

// Never is later than any time that a program lives to see.
const Never Time = 1 << 62

// Add returns t + d, but no more than Never, so that a huge wait cannot wrap round into the past.
func (t Time) Add(d time.Duration) Time { return min(t+Time(min(d, time.Duration(Never-1))), Never) }

// Sub returns t - u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Timer is a place in [Timers]. Its owner keeps it, so setting one allocates nothing.
type Timer[Alarm any] struct {
	due Time
	// place is the index in the heap plus one, or 0 while the timer is not set.
	place int
	alarm Alarm
}

// IsSet reports a timer that has neither fired nor been stopped.
func (t *Timer[Alarm]) IsSet() bool { return t.place != 0 }

// Due is when a timer that is set will fire.
func (t *Timer[Alarm]) Due() Time { return t.due }

// Timers gives back alarms in the order in which they are due.
type Timers[Alarm any] struct{ heap timerHeap[Alarm] }

// Set sets t, or moves it.
func (ts *Timers[Alarm]) Set(t *Timer[Alarm], due Time, alarm Alarm) {
	t.due, t.alarm = due, alarm
	if t.IsSet() {
		heap.Fix(&ts.heap, t.place-1)
	} else {
		heap.Push(&ts.heap, t)
	}
}

// Stop does nothing to a timer that is not set.
func (ts *Timers[Alarm]) Stop(t *Timer[Alarm]) {
	if t.IsSet() {
		heap.Remove(&ts.heap, t.place-1)
	}
}

// StopAll leaves no timer set.
func (ts *Timers[Alarm]) StopAll() {
	for _, t := range ts.heap {
		t.place = 0
	}
	ts.heap = nil
}

// Next is when the first timer is due, or Never.
func (ts *Timers[Alarm]) Next() Time {
	if len(ts.heap) == 0 {
		return Never
	}
	return ts.heap[0].due
}

// Pop stops the first timer and returns its alarm, if it is due by now.
func (ts *Timers[Alarm]) Pop(now Time) (alarm Alarm, ok bool) {
	if ts.Next() > now {
		return alarm, false
	}
	t := ts.heap[0]
	ts.Stop(t)
	return t.alarm, true
}

type timerHeap[Alarm any] []*Timer[Alarm]

func (h timerHeap[Alarm]) Len() int           { return len(h) }
func (h timerHeap[Alarm]) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timerHeap[Alarm]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timerHeap[Alarm]) Push(x any) {
	t, _ := x.(*Timer[Alarm])
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap[Alarm]) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	t.place = 0
	return t
}
