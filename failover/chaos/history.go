package chaos

import (
	"fmt"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// A tenure is one acquisition. Times count from the start of the run.
type tenure struct {
	Client int
	Token  int64
	From   time.Duration
	Valid  bool // false if it was over by the time Acquire returned
}

// An access is a read of the register and what came of the write after it.
type access struct {
	Client      int
	Read, Wrote int64 // every write has a value of its own; the first value is 0
	Outcome     outcome

	Call, ReadReturn, Return time.Duration
}

type outcome int

const (
	readOnly   outcome = iota // no write was sent, or it was refused
	written                   // the write was acknowledged
	unanswered                // the write may take effect, now or later
)

// A history records what happens to one name. It is safe for concurrent use.
type history struct {
	start time.Time

	mu       sync.Mutex
	tenures  []tenure // in order of From
	accesses []access
	overlaps []Finding
	holders  check.Monitor[*holding]
}

// A holding is a lease that its holder has not begun to release.
type holding struct {
	lock.Lease
	expiry time.Time // for a lock that keeps no track: the TTL, from before the request
	client int
}

func (h *holding) validUntil() time.Time {
	if until := h.ValidUntil(); !until.IsZero() {
		return until
	}
	return h.expiry
}

// validAt reports whether the lock vouches for the lease at t, which must be
// past. A lease that has ended never returns, so if it is live now it was then.
func (h *holding) validAt(t time.Time) bool {
	return t.Before(h.validUntil()) && h.Context().Err() == nil
}

func (h *history) now() time.Duration { return time.Since(h.start) }

// acquired opens a tenure. An overlap can only begin at such a moment, so it asks the
// leases right now whether they are valid: then it is the lock's fault, however slowly
// their goroutines run.
func (h *history) acquired(client int, lease lock.Lease, asked time.Time) *holding {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	held := &holding{Lease: lease, expiry: asked.Add(ttl), client: client}
	t := tenure{Client: client, Token: lease.Token(), From: now.Sub(h.start), Valid: held.validAt(now)}
	h.tenures = append(h.tenures, t)
	for _, other := range h.holders.Enter(held) {
		if t.Valid && other.validAt(now) {
			detail := fmt.Sprintf("client %d got it while client %d's lease was valid", client, other.client)
			h.overlaps = append(h.overlaps, Finding{Check: Exclusion, At: t.From, Detail: detail})
			break
		}
	}
	return held
}

// releasing closes a tenure. Call it before Release.
func (h *history) releasing(held *holding) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holders.Leave(held)
}

func (h *history) accessed(a access) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.accesses = append(h.accesses, a)
}

func (h *history) acquisitions() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.tenures)
}
