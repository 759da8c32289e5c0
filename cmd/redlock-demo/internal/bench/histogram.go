package bench

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketsPerE makes each bucket 0.5% wider than the one before.
const bucketsPerE = 200

// A histogram counts durations in constant memory, so that it does not show
// up as growth in the workloads that watch the heap. It is safe to share.
type histogram struct {
	buckets [44 * bucketsPerE]atomic.Int64 // e^44 ns exceeds every Duration.
	total   atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	h.buckets[int(math.Log(float64(max(d, 1)))*bucketsPerE)].Add(1)
	h.total.Add(1)
}

func (h *histogram) count() int { return int(h.total.Load()) }

// quantile returns the least number of seconds that a share q of all do not exceed, or NaN if there are none.
func (h *histogram) quantile(q float64) float64 {
	left := int64(math.Ceil(q * float64(h.count())))
	for i := range h.buckets {
		n := h.buckets[i].Load()
		left -= n
		if n > 0 && left <= 0 {
			return math.Exp((float64(i)+0.5)/bucketsPerE) / 1e9
		}
	}
	return math.NaN()
}
