// Package serve offers a locker to other programs, in Redis's protocol.
//
// A lease belongs to the connection that asked for it. It is renewed while that is open, and
// released when the client closes it. The server never releases a lease of its own accord:
// its client may be at work, and cannot be stopped from here.
package serve

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

const (
	maxConnections = 4096
	// acceptPause follows a failure to accept, which mostly means that file descriptors have run out for now.
	acceptPause = 50 * time.Millisecond
)

// A Server answers the clients of one locker.
type Server struct {
	Locker *redlock.Locker
	// Explain words an error of the locker for a client.
	Explain func(error) string
}

// Serve answers connections until stop ends. Then it closes the listener and takes no new
// lock, and returns once the locks that are held have been released.
func (s Server) Serve(stop context.Context, listener net.Listener) {
	s.serve(stop, listener, maxConnections)
}

func (s Server) serve(stop context.Context, listener net.Listener, connections int) {
	context.AfterFunc(stop, func() { listener.Close() })
	var sessions sync.WaitGroup
	defer sessions.Wait()
	places := make(chan struct{}, connections)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		select {
		case places <- struct{}{}:
			sessions.Go(func() {
				newSession(s, conn).run(stop)
				<-places
			})
		default:
			// Clients know Redis's words for this. A new socket has room for them, so the write cannot block.
			_, _ = io.WriteString(conn, string(failure("ERR", "max number of clients reached")))
			conn.Close()
		}
	}
}
