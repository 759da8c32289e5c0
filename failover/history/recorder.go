package history

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// A Recorder puts events on one time base. Its clock starts at first use, so that starting
// servers takes no room on a timeline. The zero value is ready, and safe for concurrent use.
type Recorder struct {
	started sync.Once
	origin  time.Time
	mu      sync.Mutex
	events  []Event
}

// Offset places t on the time base. The zero time stays zero.
func (r *Recorder) Offset(t time.Time) time.Duration {
	r.started.Do(func() { r.origin = time.Now() })
	if t.IsZero() {
		return 0
	}
	return max(t.Sub(r.origin), 1)
}

// Now returns the present instant.
func (r *Recorder) Now() time.Duration { return r.Offset(time.Now()) }

// Add records e as happening now.
func (r *Recorder) Add(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.At = r.Now()
	r.events = append(r.events, e)
}

// Events returns those so far, in order.
func (r *Recorder) Events() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Printable blanks the control characters in a lock's or a driver's words. They would
// steer a terminal, or make an SVG malformed.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, s)
}
