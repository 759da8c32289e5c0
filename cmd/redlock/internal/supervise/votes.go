package supervise

import (
	"sync"
	"time"
)

// Votes follows the votes that grant and renew one lease. It is safe for concurrent use.
//
// Margins are fractions of the validity that the last vote gave. The TTL would not do: the
// allowance for clock drift and the rejoin delay can each make the validity far shorter.
type Votes struct {
	renewed chan struct{} // has a value if a vote came since it was last read

	mu    sync.Mutex
	start time.Time
	until time.Time
}

// NewVotes returns Votes that have seen none yet.
func NewVotes() *Votes { return &Votes{renewed: make(chan struct{}, 1)} }

// Note takes a vote that began at start, and made the lease valid until the given time. It never blocks.
func (v *Votes) Note(start, until time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if until.Before(v.until) {
		return // another vote has overtaken it
	}
	v.start, v.until = start, until
	select {
	case v.renewed <- struct{}{}:
	default:
	}
}

// last returns the end of the lease by the last vote, and the validity that this vote gave.
func (v *Votes) last() (until time.Time, validity time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.until, v.until.Sub(v.start)
}
