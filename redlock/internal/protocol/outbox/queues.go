// Package outbox is what a locker has yet to send one node, and when it may. It knows nothing of locks.
//
// Requests wait in [Queues], and a batch takes all that are there into one script call. Nothing
// waits for a batch to fill: batches grow only because requests arrive while the last call is
// out. [Pace] bounds the calls in flight. A hung node so costs a few calls and bounded queues.
package outbox

import "slices"

// Lane is one of a node's queues.
type Lane int

// A batch has requests in this order, so that a flood of acquires cannot cost a lease, nor
// a crowd of waiters slow an acquire.
const (
	Renewals Lane = iota
	Releases
	Requests
	Polls
	laneCount
)

const (
	// MaxBatch keeps a script call, during which Redis serves nobody else, near a millisecond.
	MaxBatch = 256
	// MaxPolls is how many polls may join a batch, and minPolls how many may join a full one.
	MaxPolls, minPolls = 128, 16
	// MinTidy is the least length at which queues want tidying.
	MinTidy = 1024
)

// Fate is what becomes of a queued request when a batch is made.
type Fate uint8

// Sent is for a request that the caller has put into its batch.
const (
	Sent Fate = iota
	Kept
	Dropped
)

// Queues has a queue for each lane.
type Queues[T any] struct {
	lanes [laneCount][]T
	// tidyLen is the length after the last Tidy.
	tidyLen int
}

// Len counts the requests in all lanes.
func (q *Queues[T]) Len() (total int) {
	for _, lane := range q.lanes {
		total += len(lane)
	}
	return total
}

// LenOf counts the requests in one lane.
func (q *Queues[T]) LenOf(lane Lane) int { return len(q.lanes[lane]) }

// Add puts a request at the end of its lane.
func (q *Queues[T]) Add(lane Lane, request T) { q.lanes[lane] = append(q.lanes[lane], request) }

// PutBack puts requests at the front of a lane.
func (q *Queues[T]) PutBack(lane Lane, requests []T) {
	q.lanes[lane] = slices.Insert(q.lanes[lane], 0, requests...)
}

// Front returns as many of a lane's first requests as one batch can take.
func (q *Queues[T]) Front(lane Lane) []T { return q.lanes[lane][:min(MaxBatch, len(q.lanes[lane]))] }

// Untidy reports that the queues have doubled since the last Tidy, which keeps tidying cheap.
func (q *Queues[T]) Untidy() bool { return q.Len() >= max(MinTidy, 2*q.tidyLen) }

// Tidy drops the requests that need not be sent.
func (q *Queues[T]) Tidy(pointless func(T) bool) {
	for i := range q.lanes {
		q.lanes[i] = slices.DeleteFunc(q.lanes[i], pointless)
	}
	q.tidyLen = q.Len()
}

// Remove takes out the requests that match, and returns them.
func (q *Queues[T]) Remove(matches func(T) bool) (removed []T) {
	for i := range q.lanes {
		q.lanes[i] = slices.DeleteFunc(q.lanes[i], func(request T) bool {
			match := matches(request)
			if match {
				removed = append(removed, request)
			}
			return match
		})
	}
	return removed
}

// Fill offers requests, in order, until a batch is full.
func (q *Queues[T]) Fill(offer func(T) Fate) {
	size := q.fillFrom(Renewals, 0, MaxBatch*3/4, offer)
	size = q.fillFrom(Releases, size, MaxBatch, offer)
	if size == MaxBatch {
		return // an acquire that passed an earlier release of its key would be refused for nothing
	}
	size = q.fillFrom(Requests, size, MaxBatch, offer)
	q.fillFrom(Polls, size, max(MaxPolls, size+minPolls), offer)
}

// fillFrom returns the new size of the batch.
func (q *Queues[T]) fillFrom(lane Lane, size, limit int, offer func(T) Fate) int {
	queue := q.lanes[lane]
	kept := queue[:0]
	for i, request := range queue {
		if size >= limit {
			// Moving the few that wait, not the long tail, keeps a backlog cheap to work off.
			from := i - len(kept)
			copy(queue[from:], kept)
			clear(queue[:from])
			q.lanes[lane] = queue[from:]
			return size
		}
		switch offer(request) {
		case Sent:
			size++
		case Kept:
			kept = append(kept, request)
		}
	}
	clear(queue[len(kept):])
	q.lanes[lane] = kept
	return size
}
