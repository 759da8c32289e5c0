// Package link puts a faulty TCP link in front of an address.
//
// It does not use toxiproxy, which has no fault that holds a stream for as long
// as the caller likes and then delivers or drops it on demand, cannot say
// whether a request has reached it yet, and cannot single out the replication
// stream among the connections to one address.
package link

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Direction selects the traffic that a fault applies to.
type Direction int

// The directions of a link.
const (
	Requests Direction = 1 << iota // from the client to the target
	Replies                        // from the target to the client
	Both     = Requests | Replies
)

// fault is what happens to the bytes of one direction.
type fault struct {
	delay      time.Duration
	hold, lose bool
}

// lane is one direction of all connections.
type lane struct {
	fault      fault // guarded by Link.mu
	held, lost atomic.Int64
}

// Link forwards connections to one target. Faults apply to open and to future
// connections until Heal. While the target is down, the link accepts
// connections and closes them at once. It is safe for concurrent use.
type Link struct {
	marker   []byte
	listener net.Listener
	port     *proc.Port
	stop     context.CancelFunc
	running  sync.WaitGroup

	requests, replies lane

	mu      sync.Mutex
	target  string
	all     bool          // no connection is spared
	changed chan struct{} // closed and replaced whenever a fault changes
	conns   map[*conn]struct{}
}

// New starts a healthy link to target on a loopback port.
func New(target string) (*Link, error) { return NewSelective(target, "") }

// NewSelective is New for a link whose faults, Cut included, spare a connection
// until its client has sent marker within one write.
func NewSelective(target, marker string) (*Link, error) {
	listener, port, err := proc.Listen()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Link{
		target: target, all: marker == "", marker: []byte(marker), listener: listener, port: port, stop: stop,
		changed: make(chan struct{}), conns: map[*conn]struct{}{},
	}
	l.running.Go(func() { l.accept(ctx) })
	return l, nil
}

// SelectAll ends the sparing of a selective link, for open and for future connections.
func (l *Link) SelectAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = true
	for c := range l.conns {
		c.selected.Store(true)
	}
}

// Addr returns the address that clients dial.
func (l *Link) Addr() string { return l.port.Addr() }

// Delay makes bytes arrive d after they were sent. It does not limit throughput.
func (l *Link) Delay(dir Direction, d time.Duration) {
	l.change(dir, func(f *fault) { f.delay = d })
}

// Lose discards bytes without telling either end. A stream cannot go on after a
// gap, so a connection that lost any stays silent that way until Heal cuts it.
func (l *Link) Lose(dir Direction) { l.change(dir, func(f *fault) { f.lose = true }) }

// Partition loses everything, both ways.
func (l *Link) Partition() { l.Lose(Both) }

// Hold keeps bytes back until Deliver, Drop or Heal, even if their sender hangs
// up meanwhile. A new go-redis connection waits for the reply to its handshake,
// so only a connection that was in use before carries a late command.
func (l *Link) Hold(dir Direction) { l.change(dir, func(f *fault) { f.hold = true }) }

// Strand is Hold, both ways, for the connections that are open now. Later ones
// work, as when a firewall forgets a flow, so a retry can overtake its original.
func (l *Link) Strand() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		c.stranded = c.selected.Load()
	}
}

// Redirect sends later connections to another target and leaves the open ones
// where they are, as when a DNS name moves.
func (l *Link) Redirect(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
}

// Deliver ends Hold and Strand, and lets the held bytes through, in order.
func (l *Link) Deliver() {
	l.unstrand()
	l.change(Both, func(f *fault) { f.hold = false })
}

// Drop ends Hold and discards the held bytes by cutting every connection.
func (l *Link) Drop() {
	l.Cut()
	l.Deliver()
}

// Cut closes every open connection, with whatever is in flight. Faults stay.
func (l *Link) Cut() { l.cut(func(c *conn) bool { return c.selected.Load() }) }

// Heal ends every fault. Held bytes are delivered, and connections that lost
// bytes are cut.
func (l *Link) Heal() {
	l.unstrand()
	l.change(Both, func(f *fault) { *f = fault{} })
	l.cut(func(c *conn) bool { return c.damaged })
}

// Held returns how many bytes are inside the link now, held or delayed. Wait on
// it to know that a request has been caught, or has been delivered.
func (l *Link) Held(dir Direction) (n int64) {
	l.eachLane(dir, func(ln *lane) { n += ln.held.Load() })
	return n
}

// Lost returns how many bytes Lose has discarded since the link started.
func (l *Link) Lost(dir Direction) (n int64) {
	l.eachLane(dir, func(ln *lane) { n += ln.lost.Load() })
	return n
}

// Close cuts every connection and frees the port. It is safe twice.
func (l *Link) Close() {
	l.stop()
	l.listener.Close()
	l.running.Wait()
	l.port.Release()
}

func (l *Link) eachLane(dir Direction, visit func(*lane)) {
	if dir&Requests != 0 {
		visit(&l.requests)
	}
	if dir&Replies != 0 {
		visit(&l.replies)
	}
}

func (l *Link) change(dir Direction, edit func(*fault)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.eachLane(dir, func(ln *lane) { edit(&ln.fault) })
	close(l.changed)
	l.changed = make(chan struct{})
}

// unstrand takes effect at the next change.
func (l *Link) unstrand() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		c.stranded = false
	}
}

func (l *Link) cut(chosen func(*conn) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		if chosen(c) {
			c.cut()
		}
	}
}

func (l *Link) accept(ctx context.Context) {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		l.running.Go(func() { l.serve(ctx, client) })
	}
}
