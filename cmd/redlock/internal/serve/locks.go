package serve

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
)

// maxHoldings bounds the leases of one connection.
const maxHoldings = 256

// errUnfinished keeps Once from recording a job.
var errUnfinished = errors.New("the client did not finish the job")

// A holding is a lease that a client has been given. After a loss it stays until the client
// lets go, since its keys keep others out for as long as they can while the client may be at work.
type holding struct {
	lease *redlock.Lease
	// endJob is set for a lease from ONCE. It hands Once the job's outcome, and returns Once's own.
	endJob func(outcome error) error
}

// release returns an error that matches ErrLost if the lease was lost before.
func (h *holding) release() error {
	if h.endJob != nil {
		return h.endJob(errUnfinished)
	}
	return h.lease.Release(context.Background())
}

func (h *holding) lost() bool { return h.lease.Context().Err() != nil }

func (s *session) lock(ctx context.Context, args []string) reply {
	name := args[0]
	opts, err := lockOptions(args[1:], "TTL", "WAIT", "PERMITS")
	if err != nil {
		return failure("ERR", "%v", err)
	}
	if err := s.makeRoom(name); err != nil {
		return s.refusal(err)
	}
	lease, err := s.Locker.Acquire(ctx, name, opts...)
	if err != nil {
		return s.refusal(err)
	}
	s.holdings[name] = &holding{lease: lease}
	return integer(lease.Token())
}

func (s *session) once(ctx context.Context, args []string) reply {
	name := args[0]
	keep, err := milliseconds("keep_ms", args[1])
	if err != nil {
		return failure("ERR", "%v", err)
	}
	opts, err := lockOptions(args[2:], "TTL", "WAIT")
	if err != nil {
		return failure("ERR", "%v", err)
	}
	if err := s.makeRoom(name); err != nil {
		return s.refusal(err)
	}

	// Once wants the job as a function. That function stands in for the client, until endJob.
	granted := make(chan *redlock.Lease)
	outcome := make(chan error)
	returned := make(chan error)
	job := func(_ context.Context, lease *redlock.Lease) error {
		granted <- lease
		return <-outcome
	}
	go func() {
		_, err := s.Locker.Once(ctx, name, keep, job, opts...)
		returned <- err
	}()
	endJob := func(err error) error {
		outcome <- err
		return <-returned
	}

	select {
	case lease := <-granted:
		s.holdings[name] = &holding{lease: lease, endJob: endJob}
		return integer(lease.Token())
	case err := <-returned:
		if err != nil {
			return s.refusal(err)
		}
		return integer(0)
	}
}

// makeRoom returns why the connection may not ask for name, if it may not.
func (s *session) makeRoom(name string) error {
	if s.stop.Err() != nil {
		return s.stop.Err()
	}
	if h, has := s.holdings[name]; has {
		if !h.lost() {
			return fmt.Errorf("this connection holds %q already", name)
		}
		_ = h.release() // by asking again, the client shows that the earlier work is over
		delete(s.holdings, name)
	}
	if len(s.holdings) >= maxHoldings {
		return fmt.Errorf("a connection holds at most %d locks", maxHoldings)
	}
	return nil
}

func (s *session) refusal(err error) reply {
	switch {
	case s.stop.Err() != nil:
		return failure("STOPPING", "redlock serve is shutting down, and takes no new lock")
	case errors.Is(err, redlock.ErrHeld):
		return s.protocol.null()
	case errors.Is(err, redlock.ErrNoQuorum):
		return failure("NOQUORUM", "%s", s.Explain(err))
	default:
		return failure("ERR", "%s", s.Explain(err))
	}
}

func (s *session) valid(_ context.Context, args []string) reply {
	h, has := s.holdings[args[0]]
	if !has || h.lost() {
		return integer(0)
	}
	left := supervise.Until(h.lease.ValidUntil())
	return integer(max(0, left.Milliseconds()))
}

func (s *session) unlock(_ context.Context, args []string) reply {
	h, has := s.holdings[args[0]]
	if !has {
		return integer(0)
	}
	delete(s.holdings, args[0])
	return heldThroughout(h.release())
}

func (s *session) done(_ context.Context, args []string) reply {
	h, has := s.holdings[args[0]]
	if !has {
		return integer(0)
	}
	if h.endJob == nil {
		return failure("ERR", "%q was taken with LOCK, so it ends with UNLOCK", args[0])
	}
	delete(s.holdings, args[0])
	err := h.endJob(nil)
	if errors.Is(err, redlock.ErrNotRecorded) && !errors.Is(err, redlock.ErrLost) {
		return failure("NOTRECORDED", "%s", s.Explain(err))
	}
	return heldThroughout(err)
}

// heldThroughout answers the end of a lease. A release that too few nodes took is no failure:
// the work was done under the lock, and the keys expire.
func heldThroughout(err error) reply {
	if errors.Is(err, redlock.ErrLost) {
		return integer(0)
	}
	return integer(1)
}

// releaseAll works side by side, so that silent nodes cost one timeout and not one for each lease.
func (s *session) releaseAll() {
	var releases sync.WaitGroup
	for _, h := range s.holdings {
		releases.Go(func() { _ = h.release() }) // nobody is left to tell
	}
	releases.Wait()
	clear(s.holdings)
}
