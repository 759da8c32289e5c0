package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
)

const (
	attemptLimit = 5 * time.Second
	releaseLimit = 3 * time.Second
	retryPause   = 20 * time.Millisecond
	// minAttempts keeps one stall of the machine from passing for a lock that is down.
	minAttempts = 5
)

// Worker is a client that increments the counter under the lock. Before each step
// it looks at its lock's loss signal, and a worker that is not inside does nothing.
type Worker struct {
	Name  string
	Wrote bool  // the counter has accepted a write of it
	Token int64 // of its last lease

	s      *Stage
	client lock.Client
	nodes  []*Node      // in the order of their votes
	links  []*link.Link // to each node, if the worker has links

	asked    time.Time // when its last successful attempt began
	entered  time.Time
	refusal  error // the outcome of its last attempt
	timeout  error // the last attempt that timed out
	value    int64 // what it read
	renewals atomic.Int64
	mustHold bool // the story needs it inside when a fault strikes

	mu     sync.Mutex // guards the rest against the lock's own goroutines
	round  lock.Round
	lease  lock.Lease
	inside bool
	blind  bool // past its last look at the loss signal
}

func (s *Stage) newWorker(c lock.Contender, cfg lock.Config) *Worker {
	w := &Worker{Name: cfg.Owner, s: s, nodes: s.Used()}
	cfg.Observe = w.observe
	var err error
	w.client, err = c.Open(cfg)
	s.must(err)
	s.workers = append(s.workers, w)
	s.onClose(func() {
		w.Leave()
		_ = w.client.Close() // its servers may well be dead
	})
	return w
}

func (w *Worker) observe(r lock.Round) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !r.Renewal {
		w.round = r
	} else if w.inside {
		w.renewals.Add(1)
		w.record(history.Event{Kind: history.Renewed, Text: "renews its lease", ValidUntil: w.s.log.Offset(r.ValidUntil)})
	}
}

func (w *Worker) record(e history.Event) {
	e.Lane = w.Name
	w.s.log.Add(e)
}

// An attempt is a call of TryAcquire and its outcome.
type attempt struct {
	began time.Time
	lease lock.Lease
	err   error
}

func (w *Worker) askInBackground() <-chan attempt {
	w.s.look()
	w.s.log.Now() // the history begins no later than this
	w.observe(lock.Round{})
	answer := make(chan attempt, 1)
	go func() {
		ctx, cancel := context.WithTimeout(w.s.ctx, attemptLimit)
		defer cancel()
		a := attempt{began: time.Now()}
		a.lease, a.err = w.client.TryAcquire(ctx, lockName)
		answer <- a
	}()
	return answer
}

// settle enters the critical section if the attempt has succeeded.
func (w *Worker) settle(a attempt) bool {
	// A waiting holder stops when its lock tells it to, and not when a busy machine
	// gets round to waking it. So the others look now, before this entry is recorded.
	for _, other := range w.s.workers {
		if other.Holds() && a.err == nil && time.Now().Before(cmp.Or(other.lease.ValidUntil(), other.asked.Add(w.s.TTL))) {
			w.s.broken = true
		}
	}
	if a.err == nil {
		w.asked, w.entered, w.refusal = a.began, time.Now(), nil
		w.enter(a.lease)
	} else {
		w.noteRefusal(a.err)
	}
	w.s.must(nil)
	w.s.look()
	return a.err == nil
}

// Try makes one attempt, and enters the critical section if it succeeds.
func (w *Worker) Try() bool { return w.settle(<-w.askInBackground()) }

// TryAndWait is Try, but calls wait between the attempt and the entry.
func (w *Worker) TryAndWait(wait func()) {
	a := <-w.askInBackground()
	if a.err != nil {
		w.settle(a)
		wait()
		return
	}
	w.s.record(history.Note, "", w.Name, "gets the key, and leaves the holder time to notice")
	wait()
	w.settle(a)
}

// AwaitRenewal calls deliver, and waits until the worker has renewed its lease, has lost it,
// or has had it for a whole TTL.
func (w *Worker) AwaitRenewal(deliver func()) {
	before := w.renewals.Load()
	w.RequireYounger(w.s.TTL * 4 / 5)
	deliver()
	w.s.eventually(w.s.TTL-time.Since(w.entered), func() bool { return !w.Holds() || w.renewals.Load() > before })
}

// TryAnotherName notes whether a free lock can be had at once. A quarantine that stops
// every name lasts a TTL, so a fifth of that tells the two apart.
func (w *Worker) TryAnotherName() {
	start := time.Now()
	lease, err := w.s.takeFree(w.client, w.s.TTL/5)
	if err != nil {
		w.s.record(history.Note, "", w.Name, "cannot take a lock of another name")
		return
	}
	took := time.Since(start).Round(time.Millisecond)
	_ = release(w.s.ctx, lease) // at worst the key expires
	w.s.record(history.Note, "", w.Name, "takes a lock of another name within %v", took)
}

func (w *Worker) enter(lease lock.Lease) {
	e := w.attemptEvent(history.Acquired, "takes the lock")
	w.Token = lease.Token()
	e.Token, e.ValidUntil = w.Token, w.s.log.Offset(lease.ValidUntil())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lease, w.inside, w.blind = lease, true, false
	w.record(e)
	context.AfterFunc(lease.Context(), func() { w.Holds() })
}

func (w *Worker) noteRefusal(err error) {
	held := errors.Is(err, lock.ErrHeld)
	repeated := w.refusal != nil && errors.Is(w.refusal, lock.ErrHeld) == held
	w.refusal = err
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		w.timeout = err
	}
	if repeated {
		return
	}
	e := w.attemptEvent(history.Refused, "is refused: the lock is held")
	e.Held = held
	switch {
	case held:
	case e.Validity != nil && e.Validity.Left() <= 0:
		e.Text = "is refused: no validity is left"
	case len(e.Votes) > 0:
		e.Text = "is refused: too few servers can vouch for the lock"
	default:
		e.Text = "is refused: " + err.Error()
	}
	w.record(e)
}

// attemptEvent carries what the lock reported of the attempt that just ended.
func (w *Worker) attemptEvent(kind history.Kind, text string) history.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	votes := slices.Clone(w.round.Votes)
	for i := range min(len(votes), len(w.nodes)) {
		votes[i].Node = w.nodes[i].Name
	}
	return history.Event{Kind: kind, Text: text, Votes: votes, Validity: w.round.Validity}
}

// Take is Try where the story depends on success.
func (w *Worker) Take() {
	took := w.Try()
	w.s.Require(took, "%s could not take the free lock: %v", w.Name, w.refusal)
	w.mustHold = true
}

// Contend tries until it is inside, or until an attempt that began after d has
// failed. If that one did not find the lock held, a few more follow.
func (w *Worker) Contend(d time.Duration) bool {
	deadline := time.Now().Add(d)
	for late := 0; ; w.s.Work(retryPause) {
		if !time.Now().Before(deadline) {
			late++
		}
		if w.Try() {
			return true
		}
		if late >= minAttempts || (late > 0 && errors.Is(w.refusal, lock.ErrHeld)) {
			return false
		}
	}
}

// ContendUntilAnswered tries until it is inside or finds the lock held, or else for
// longer than any lease lasts.
func (w *Worker) ContendUntilAnswered() {
	w.s.eventually(w.s.Patience(), func() bool { return w.Try() || errors.Is(w.refusal, lock.ErrHeld) })
}

// Await contends for d, and then gives up.
func (w *Worker) Await(d time.Duration) bool {
	if w.Contend(d) {
		return true
	}
	e := w.attemptEvent(history.GaveUp, fmt.Sprintf("gives up after %v", d))
	e.Held = errors.Is(w.refusal, lock.ErrHeld)
	w.record(e)
	return false
}

// Holds looks at the loss signal, and leaves the critical section if it is set.
func (w *Worker) Holds() bool {
	w.mu.Lock()
	lease, inside := w.lease, w.inside
	w.mu.Unlock()
	if !inside {
		return false
	}
	until := lease.ValidUntil()
	over := lease.Context().Err() != nil || (!until.IsZero() && time.Now().After(until))

	w.mu.Lock()
	defer w.mu.Unlock()
	if over && w.inside && !w.blind {
		w.inside = false
		w.record(history.Event{Kind: history.Lost, Text: "learns that its lease is over, and stops", ValidUntil: w.s.log.Offset(until)})
	}
	return w.inside
}

// LastLook is Holds, after which the worker cannot notice a loss any more.
func (w *Worker) LastLook() bool {
	w.Holds()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.blind = true
	return w.inside
}

// Read reads the counter.
func (w *Worker) Read() {
	if !w.Holds() {
		return
	}
	var err error
	w.value, err = w.s.counter.Read(w.s.ctx, lockName, w.lease.Token())
	w.recordAccess(history.Read, "reads", w.value, err)
}

// Write stores what it read, plus one.
func (w *Worker) Write() {
	if !w.Holds() {
		return
	}
	err := w.s.counter.Write(w.s.ctx, lockName, w.lease.Token(), w.value+1)
	w.recordAccess(history.Write, "writes", w.value+1, err)
	w.Wrote = w.Wrote || err == nil
}

func (w *Worker) recordAccess(kind history.Kind, verb string, value int64, err error) {
	e := history.Event{Kind: kind, Text: fmt.Sprintf("%s counter = %d", verb, value), Token: w.lease.Token(), Value: value}
	if errors.Is(err, redlock.ErrFenced) {
		e.Kind, e.Text = history.Fenced, fmt.Sprintf("is fenced off: its %s has an old token", kind)
	} else {
		w.s.must(err)
	}
	w.record(e)
	w.s.look()
}

// Leave ends the critical section and releases the lock.
func (w *Worker) Leave() {
	if lease := w.leave(leavesInOrder); lease != nil {
		// Many faults make a release fail. What that costs shows in the next attempt.
		_ = release(w.s.ctx, lease)
		w.s.look()
	}
}

const leavesInOrder = "is done, and releases the lock"

// leave ends the critical section and returns the lease to release, if any.
func (w *Worker) leave(text string) lock.Lease {
	w.Holds()
	lease := w.lease
	if lease == nil {
		return nil
	}
	until := w.s.log.Offset(lease.ValidUntil())
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inside {
		w.record(history.Event{Kind: history.Left, Text: text, ValidUntil: until})
	}
	w.lease, w.inside, w.mustHold = nil, false, false
	return lease
}

func release(ctx context.Context, lease lock.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	return lease.Release(ctx)
}

// RequireYounger abandons the play if the worker's lease began more than d ago.
func (w *Worker) RequireYounger(d time.Duration) {
	age := time.Since(w.asked)
	w.s.Require(w.asked.IsZero() || age < d, "%s's lease was %v old, and the story needs less than %v", w.Name, age.Round(time.Millisecond), d)
}

// RequireNoTimeout abandons the play if one of the worker's attempts timed out. Such
// an attempt can leave keys behind, which then refuse the worker in the holder's stead.
func (w *Worker) RequireNoTimeout() {
	w.s.Require(w.timeout == nil, "an attempt of %s timed out: %v", w.Name, w.timeout)
}
