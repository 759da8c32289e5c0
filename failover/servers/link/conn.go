package link

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// One direction of a connection holds at most maxChunks reads of chunkSize
// bytes. After that TCP makes the sender wait.
const (
	chunkSize = 32 << 10
	maxChunks = 256
)

// conn is one client's connection through the link.
type conn struct {
	link     *Link
	cut      context.CancelFunc
	selected atomic.Bool // faults apply to it
	damaged  bool        // it has lost bytes; guarded by Link.mu
	stranded bool        // it is held, whatever the lanes do; guarded by Link.mu
}

// chunk is one read. Without data it is the end of the stream, which travels
// like data so that it never overtakes any.
type chunk struct {
	data []byte
	sent time.Time
}

func (l *Link) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	c := &conn{link: l, cut: cut}

	l.mu.Lock()
	c.selected.Store(l.all)
	l.conns[c] = struct{}{}
	addr := l.target
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		delete(l.conns, c)
		l.mu.Unlock()
	}()

	target, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() {
		client.Close()
		target.Close()
	})
	var both sync.WaitGroup
	both.Go(func() { c.forward(ctx, &l.requests, client, target.(*net.TCPConn)) })
	both.Go(func() { c.forward(ctx, &l.replies, target, client.(*net.TCPConn)) })
	both.Wait()
}

// forward carries one direction until its stream has ended. A failed write does
// not end the connection: the other direction may still hold late requests.
func (c *conn) forward(ctx context.Context, ln *lane, from net.Conn, to *net.TCPConn) {
	queue := make(chan chunk, maxChunks)
	go c.read(ln, from, queue)
	gap := false
	for ch := range queue {
		lose := c.await(ctx, ln, ch)
		gap = gap || lose
		switch {
		case ctx.Err() != nil:
		case gap:
			ln.lost.Add(int64(len(ch.data)))
		case ch.data == nil:
			_ = to.CloseWrite()
		default:
			_, _ = to.Write(ch.data)
		}
		ln.held.Add(-int64(len(ch.data)))
	}
	if gap {
		<-ctx.Done() // closing now would tell the far end what it must not learn
	}
}

func (c *conn) read(ln *lane, from net.Conn, queue chan<- chunk) {
	defer close(queue)
	buf := make([]byte, chunkSize)
	for {
		n, err := from.Read(buf)
		if n > 0 {
			if ln == &c.link.requests && !c.selected.Load() && bytes.Contains(buf[:n], c.link.marker) {
				c.selected.Store(true)
			}
			ln.held.Add(int64(n))
			queue <- chunk{data: bytes.Clone(buf[:n]), sent: time.Now()}
		}
		if err != nil {
			queue <- chunk{sent: time.Now()}
			return
		}
	}
}

// await blocks while ch is held or delayed, and reports whether it is lost.
func (c *conn) await(ctx context.Context, ln *lane, ch chunk) (lose bool) {
	for c.selected.Load() && ctx.Err() == nil {
		c.link.mu.Lock()
		f, changed := ln.fault, c.link.changed
		f.hold = f.hold || c.stranded
		c.damaged = c.damaged || f.lose
		c.link.mu.Unlock()

		var due <-chan time.Time
		switch left := f.delay - time.Since(ch.sent); {
		case f.lose:
			return true
		case f.hold:
		case left > 0:
			due = time.After(left)
		default:
			return false
		}
		select {
		case <-due:
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}
