package driver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
)

// Serve is a driver for c. It returns when in ends.
func Serve(c lock.Contender, in io.Reader, out *os.File) error {
	s := &server{contender: c, out: out}
	for requests := json.NewDecoder(in); ; {
		r := request{settings: new(settings)}
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		m := message{ID: r.ID}
		switch err := s.handle(r, &m); {
		case err == nil:
			m.OK = true
		case errors.Is(err, lock.ErrHeld):
			m.Held = true
		default:
			m.Error = new(err.Error())
		}
		s.send(m)
	}
}

type server struct {
	contender lock.Contender
	client    lock.Client
	lease     lock.Lease
	unwatch   func() bool
	round     atomic.Pointer[lock.Round] // of the last attempt
	out       *os.File                   // which keeps the lines of several goroutines apart
}

func (s *server) handle(r request, answer *message) (err error) {
	ctx := context.Background()
	switch r.Op {
	case opInit:
		r.TTL, r.NoRenewal = time.Duration(r.TTLMillis)*time.Millisecond, !r.Renew
		r.Context, r.Observe = ctx, s.observe
		s.client, err = s.contender.Open(r.Config)
		answer.Cluster = r.Cluster
	case opAcquire:
		s.lease, err = s.client.TryAcquire(ctx, r.Name)
		answer.Round = s.round.Swap(nil)
		if err == nil {
			answer.Token, answer.Valid = s.lease.Token(), millisUntil(s.lease.ValidUntil())
			s.unwatch = context.AfterFunc(s.lease.Context(), func() { s.send(message{Event: eventLost}) })
		}
	case opRelease:
		s.unwatch()
		err = s.lease.Release(ctx)
	}
	return err
}

func (s *server) observe(r lock.Round) {
	if r.Renewal {
		s.send(message{Event: eventRenewed, Valid: millisUntil(r.ValidUntil)})
	} else {
		s.round.Store(&r)
	}
}

func (s *server) send(m message) {
	_ = json.NewEncoder(s.out).Encode(m) // if the harness is gone, the next read ends
}

func millisUntil(t time.Time) *float64 {
	if t.IsZero() {
		return nil
	}
	return new(time.Until(t).Seconds() * 1000)
}
