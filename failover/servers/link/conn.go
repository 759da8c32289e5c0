package link

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

// One direction of a connection holds at most maxChunks reads of chunkSize
// bytes. After that TCP makes the sender wait.
const (
	chunkSize = 32 << 10
	maxChunks = 256
)

// conn is one client's connection through the link. Link.mu guards all but its first two fields.
type conn struct {
	link     *Link
	cut      context.CancelFunc
	selected bool // faults apply to it
	damaged  bool // it has lost bytes
	stranded bool // it is held, whatever the effects are
}

func (c *conn) noteRequest(data []byte) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.selected = c.selected || slices.ContainsFunc(c.link.markers, func(marker string) bool { return bytes.Contains(data, []byte(marker)) })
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
	c := &conn{link: l, cut: cut, selected: len(l.markers) == 0}

	l.mu.Lock()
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
	both.Go(func() { c.forward(ctx, Requests, client, target.(*net.TCPConn)) })
	both.Go(func() { c.forward(ctx, Replies, target, client.(*net.TCPConn)) })
	both.Wait()
}

// forward carries one direction until its stream has ended. A failed write does
// not end the connection: the other direction may still hold late requests.
func (c *conn) forward(ctx context.Context, dir Direction, from net.Conn, to *net.TCPConn) {
	queue := make(chan chunk, maxChunks)
	go c.read(dir, from, queue)
	gap := false
	for ch := range queue {
		lose := c.await(ctx, dir, ch)
		gap = gap || lose
		switch {
		case ctx.Err() != nil:
		case gap:
			c.link.lost[dir].Add(int64(len(ch.data)))
		case ch.data == nil:
			_ = to.CloseWrite()
		default:
			_, _ = to.Write(ch.data)
		}
		c.link.held[dir].Add(-int64(len(ch.data)))
	}
	if gap {
		<-ctx.Done() // closing now would tell the far end what it must not learn
	}
}

func (c *conn) read(dir Direction, from net.Conn, queue chan<- chunk) {
	defer close(queue)
	buf := make([]byte, chunkSize)
	for {
		n, err := from.Read(buf)
		if n > 0 {
			if dir == Requests {
				c.noteRequest(buf[:n])
			}
			c.link.held[dir].Add(int64(n))
			queue <- chunk{data: bytes.Clone(buf[:n]), sent: time.Now()}
		}
		if err != nil {
			queue <- chunk{sent: time.Now()}
			return
		}
	}
}

// fate adds up the effects on ch, and returns what is closed when they change.
func (c *conn) fate(dir Direction, ch chunk) (sum Effect, changed <-chan struct{}) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	sum.Hold = c.stranded
	for _, e := range c.link.effects {
		spared := !c.selected || e.Direction&dir == 0 || e.Only != nil && !e.Only.Match(ch.data)
		if !spared {
			sum = Effect{Delay: max(sum.Delay, e.Delay), Hold: sum.Hold || e.Hold, Lose: sum.Lose || e.Lose}
		}
	}
	c.damaged = c.damaged || sum.Lose
	return sum, c.link.changed
}

// await blocks while ch is held or delayed, and reports whether it is lost.
func (c *conn) await(ctx context.Context, dir Direction, ch chunk) (lose bool) {
	for ctx.Err() == nil {
		effect, changed := c.fate(dir, ch)
		var due <-chan time.Time
		switch left := effect.Delay - time.Since(ch.sent); {
		case effect.Lose:
			return true
		case effect.Hold:
			c.link.holding.Add(1)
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
		if effect.Hold {
			c.link.holding.Add(-1)
		}
	}
	return false
}
