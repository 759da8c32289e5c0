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
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Direction selects the traffic that a fault applies to.
type Direction int

// The directions of a link.
const (
	Requests Direction = 1 << iota // from the client to the target
	Replies                        // from the target to the client
	Both     = Requests | Replies
)

// An Effect is what happens to the bytes of a direction.
type Effect struct {
	Direction Direction
	Delay     time.Duration // bytes arrive that long after they were sent; it does not limit throughput
	// Hold keeps bytes back, even if their sender hangs up meanwhile. A new go-redis connection waits
	// for the reply to its handshake, so only one that was in use before carries a late command.
	Hold bool
	// Lose discards bytes without telling either end. A stream cannot go on after a gap,
	// so a connection that lost any stays silent, and is cut when the last loss ends.
	Lose bool
	Only *regexp.Regexp // if set, writes that do not match it are spared
}

// Link forwards connections to one target. Faults apply to open and to future
// connections until Heal. While the target is down, the link accepts
// connections and closes them at once. It is safe for concurrent use.
type Link struct {
	markers  []string
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	held, lost [Both]atomic.Int64 // bytes of all connections, by direction
	holding    atomic.Int32       // directions of connections that wait under a hold

	mu      sync.Mutex
	target  string
	effects []*Effect
	changed chan struct{} // closed and replaced whenever a fault changes
	conns   map[*conn]struct{}
}

// New starts a healthy link to target on a loopback port. With markers, its faults, Cut
// included, spare a connection until its client has sent one of them within one write.
func New(target string, markers ...string) (*Link, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Link{target: target, markers: markers, listener: listener, stop: stop, changed: make(chan struct{}), conns: map[*conn]struct{}{}}
	l.running.Go(func() { l.accept(ctx) })
	return l, nil
}

// Addr returns the address that clients dial.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Apply begins an effect, beside those that are in force. undo ends that one alone.
func (l *Link) Apply(e Effect) (undo func()) {
	l.change(func() { l.effects = append(l.effects, &e) })
	return func() { l.end(func(other *Effect) bool { return other == &e }) }
}

// Strand is Effect.Hold, both ways, for the connections that are open now. Later ones
// work, as when a firewall forgets a flow, so a retry can overtake its original.
func (l *Link) Strand() { l.eachConn(func(c *conn) { c.stranded = true }) }

// Redirect sends later connections to another target and leaves the open ones
// where they are, as when a DNS name moves.
func (l *Link) Redirect(target string) { l.change(func() { l.target = target }) }

// Deliver ends every hold and Strand, and lets the held bytes through, in order.
func (l *Link) Deliver() {
	l.eachConn(func(c *conn) { c.stranded = false })
	l.end(func(e *Effect) bool { return e.Hold })
}

// Cut closes every open connection, with whatever is in flight. Faults stay.
func (l *Link) Cut() { l.eachConn(func(c *conn) { c.cut() }) }

// Heal ends every fault. Held bytes are delivered, and connections that lost
// bytes are cut.
func (l *Link) Heal() {
	l.end(func(*Effect) bool { return true })
	l.Deliver()
}

// Held returns how many bytes of Requests or of Replies are inside the link now, held or delayed. Wait on
// it to know that a request has been caught, or has been delivered.
func (l *Link) Held(dir Direction) int64 { return l.held[dir].Load() }

// Holding reports whether a hold has caught any bytes. Held also counts those that are only passing through.
func (l *Link) Holding() bool { return l.holding.Load() > 0 }

// Lost returns how many bytes of one direction Effect.Lose has discarded since the link started.
func (l *Link) Lost(dir Direction) int64 { return l.lost[dir].Load() }

// Close cuts every connection and frees the port. It is safe twice.
func (l *Link) Close() {
	l.stop()
	l.listener.Close()
	l.running.Wait()
}

// change edits the link, and wakes the bytes that wait.
func (l *Link) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	close(l.changed)
	l.changed = make(chan struct{})
}

// eachConn edits the connections that faults apply to.
func (l *Link) eachConn(edit func(*conn)) {
	l.change(func() {
		for c := range l.conns {
			if c.selected {
				edit(c)
			}
		}
	})
}

// end removes the chosen effects. Once nothing is lost any more, it cuts the connections that have a gap.
func (l *Link) end(chosen func(*Effect) bool) {
	l.change(func() {
		l.effects = slices.DeleteFunc(l.effects, chosen)
		losing := slices.ContainsFunc(l.effects, func(e *Effect) bool { return e.Lose })
		for c := range l.conns {
			if c.damaged && !losing {
				c.cut()
			}
		}
	})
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
