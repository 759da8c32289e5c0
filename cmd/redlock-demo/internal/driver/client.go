package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A client is one driver. It has one request under way at a time, and at most one lease.
//
// Its calls ignore their contexts and wait for the answer. To give up sooner would be to
// report a refusal that the lock never made.
type client struct {
	run     *run
	process *process
	observe func(lock.Round)

	asking    sync.Mutex // held from a request to its answer
	lastID    int64
	pending   atomic.Pointer[request]
	answers   chan answer
	silent    chan struct{} // closed once nothing more is read
	dismissed atomic.Bool   // the harness is ending it
	failed    sync.Once

	// These are the reader's, so that each event meets the lease that it follows.
	lease  *lease
	second time.Time
	events int // since second
}

type answer struct {
	message
	lease *lease
}

var errNoCluster = errors.New(`not applicable: the driver did not answer init with "cluster":true`)

func (r *run) open(cfg lock.Config) (lock.Client, error) {
	p, err := start(r.line)
	if err != nil {
		return nil, err
	}
	c := &client{run: r, process: p, observe: cfg.Observe, answers: make(chan answer, 1), silent: make(chan struct{})}
	go c.listen()

	a, err := c.ask(request{Op: opInit, settings: &settings{
		Addrs: cfg.Addrs, Owner: cfg.Owner, TTL: cfg.TTL.Milliseconds(), Renew: !cfg.NoRenewal,
		SentinelMaster: cfg.SentinelMaster, Cluster: cfg.Cluster, DriftFactor: cfg.DriftFactor,
	}})
	switch {
	case cfg.Cluster && !a.Cluster && (a.OK || a.Error != nil):
		err = markedError{errors.Join(errNoCluster, err), lock.ErrNotInstalled}
	case a.Error != nil:
		err = fmt.Errorf("the driver refused init: %w", err)
	case a.Skip != nil:
		err = markedError{errors.New("the driver skips this: " + shown(*a.Skip)), lock.ErrNotInstalled}
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *client) listen() {
	defer close(c.silent)
	if err := c.process.read(c.take); !errors.Is(err, errEnded) || !c.dismissed.Load() {
		c.fail(err)
	}
}

// fail reports the first misdeed. Stopping the driver can cause another, such as half a line.
func (c *client) fail(misdeed error) {
	c.failed.Do(func() {
		c.dismissed.Store(true)
		c.run.abort(c.process.explain(misdeed))
	})
}

func (c *client) take(line []byte) error {
	pending := c.pending.Load()
	m, err := parse(line, pending)
	switch {
	case err != nil:
		return err
	case m.Event != "":
		return c.takeEvent(m)
	case m.OK && pending.Op == opAcquire:
		c.lease = newLease(c, pending.Name, m)
		c.run.granted.Store(true)
	default:
		c.lease = nil
	}
	c.pending.Store(nil)
	c.answers <- answer{m, c.lease}
	return nil
}

func (c *client) takeEvent(m message) error {
	if time.Since(c.second) > time.Second {
		c.second, c.events = time.Now(), 0
	}
	switch c.events++; {
	case c.events > maxEventsPerSecond:
		return fmt.Errorf("reported more than %d events in a second", maxEventsPerSecond)
	case c.lease == nil: // it crossed the release
	case m.Event == eventLost:
		c.lease.end()
	case c.lease.renew(m.validUntil()) && c.observe != nil:
		c.observe(lock.Round{Renewal: true, ValidUntil: c.lease.ValidUntil()})
	}
	return nil
}

var errGone = errors.New("the driver is gone")

func (c *client) ask(r request) (answer, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	if c.dismissed.Load() || c.run.ctx.Err() != nil {
		return answer{}, errGone
	}
	c.lastID++
	r.ID = c.lastID
	c.pending.Store(&r)
	// A driver that answers without reading would fill the pipe, and block the write.
	// If the write fails, the reader or the timer below finds out why.
	go func() { _ = json.NewEncoder(c.process.stdin).Encode(r) }()

	select {
	case a := <-c.answers:
		if a.Error != nil {
			return a, errors.New(shown(*a.Error))
		}
		return a, nil
	case <-time.After(c.run.patience):
		c.fail(fmt.Errorf("did not answer %s within %s; it must flush each line, and time its calls to Redis out", r.Op, c.run.patience))
	case <-c.silent:
	case <-c.run.ctx.Done():
	}
	return answer{}, errGone
}

func (c *client) TryAcquire(_ context.Context, name string) (lock.Lease, error) {
	a, err := c.ask(request{Op: opAcquire, Name: name})
	switch {
	case err != nil:
		return nil, err
	case a.Held:
		return nil, lock.ErrHeld
	}
	return a.lease, nil
}

// Process lets a scenario freeze the holder, with whatever renews its lease.
func (c *client) Process() *proc.Process { return c.process.Process }

// Dismiss announces that the harness is about to kill the process.
func (c *client) Dismiss() { c.dismissed.Store(true) }

func (c *client) Close() error {
	c.Dismiss()
	c.process.stop()
	<-c.silent
	return c.process.stdout.Close()
}

type lease struct {
	client *client
	name   string
	token  int64
	ctx    context.Context
	end    context.CancelFunc

	mu    sync.Mutex
	until time.Time
}

func newLease(c *client, name string, grant message) *lease {
	l := &lease{client: c, name: name, token: grant.Token, until: grant.validUntil()}
	l.ctx, l.end = context.WithCancel(context.Background())
	return l
}

// renew reports false if the lease was over: its holder may have stopped by then.
func (l *lease) renew(until time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil || !l.until.IsZero() && time.Now().After(l.until) {
		return false
	}
	l.until = until
	return true
}

func (l *lease) ValidUntil() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until
}

func (l *lease) Context() context.Context { return l.ctx }
func (l *lease) Token() int64             { return l.token }

func (l *lease) Release(context.Context) error {
	l.end()
	_, err := l.client.ask(request{Op: opRelease, Name: l.name})
	return err
}
