package serve

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

const (
	// maxPipeline is how many requests are read ahead of the one that is being answered. Reading
	// ahead is how a wait learns that its client has gone.
	maxPipeline = 16
	// writeTimeout gives up on a client that sends requests but reads no replies.
	writeTimeout = 10 * time.Second
)

// A request is the words of a command, or the protocol error that came in their place.
type request struct {
	words []string
	err   error
}

// A session is one connection. One goroutine reads it, and another answers the requests in order.
type session struct {
	Server
	conn     net.Conn
	protocol protocol
	holdings map[string]*holding
	// stop ends when the server takes no new lock.
	stop context.Context
	// quit is set once the client has said that it is done.
	quit bool
	// mute is set once a reply could not be written. Later ones would be taken for it.
	mute bool
}

func newSession(server Server, conn net.Conn) *session {
	return &session{Server: server, conn: conn, protocol: resp2, holdings: map[string]*holding{}}
}

// run returns when the client has gone, or when stop has ended and the client holds nothing.
func (s *session) run(stop context.Context) {
	s.stop = stop
	waits, endWaits := context.WithCancel(stop)
	requests := make(chan request, maxPipeline)
	go func() {
		defer close(requests)
		defer endWaits()
		s.read(requests)
	}()

	s.answer(waits, requests)
	s.releaseAll()
	s.conn.Close()
	for range requests { // lets the reader reach the end
	}
}

// read returns when the connection is closed.
func (s *session) read(requests chan<- request) {
	reader := newRequestReader(s.conn)
	for {
		words, err := reader.next()
		switch {
		case errors.Is(err, errProtocol):
			requests <- request{err: err}
			_, _ = io.Copy(io.Discard, s.conn) // an error is an end too
			return
		case err != nil:
			return
		case len(words) > 0:
			requests <- request{words: words}
		}
	}
}

func (s *session) answer(waits context.Context, requests <-chan request) {
	for !s.quit {
		var stopped <-chan struct{}
		if len(s.holdings) == 0 {
			stopped = s.stop.Done()
		}
		select {
		case <-stopped:
			return
		case r, open := <-requests:
			if !open {
				return
			}
			s.answerOne(waits, r)
		}
	}
}

func (s *session) answerOne(waits context.Context, r request) {
	switch {
	case s.mute:
	case r.err != nil:
		s.write(failure("ERR", "%v", r.err))
		s.fallSilent()
	default:
		s.write(s.execute(waits, r.words))
	}
}

func (s *session) write(r reply) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // if it fails, so does the write
	if _, err := io.WriteString(s.conn, string(r)); err != nil {
		s.fallSilent()
	}
}

// fallSilent shows the client the end of the replies. Its leases stay until it closes its own
// end, since it may be at work and has yet to find out.
func (s *session) fallSilent() {
	s.mute = true
	if conn, ok := s.conn.(*net.UnixConn); ok {
		_ = conn.CloseWrite()
	}
}
