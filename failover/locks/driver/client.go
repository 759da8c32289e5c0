package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A client is one driver. It has one request under way at a time, and at most one lease.
//
// Its calls ignore their contexts and wait for the answer. To give up sooner would be to
// report a refusal that the lock never made.
type client struct {
	command *Command
	cfg     lock.Config
	process *process

	asking    sync.Mutex // held from a request to its answer
	lastID    int64
	pending   atomic.Pointer[request]
	answers   chan answer
	silent    chan struct{} // closed once nothing more is read
	dismissed atomic.Bool   // the harness is ending it
	failed    sync.Once

	// These are the reader's, so that each event meets the lease that it follows.
	lease  *locks.Lease
	second time.Time
	events int // since second
}

type answer struct {
	message
	lease *locks.Lease
}

const errNoCluster = servers.UnavailableError(`not applicable: the driver did not answer init with "cluster":true`)

func (command *Command) open(cfg lock.Config) (lock.Client, error) {
	p, err := start(command.Line, &command.stderr)
	if err != nil {
		return nil, err
	}
	c := &client{command: command, cfg: cfg, process: p, answers: make(chan answer, 1), silent: make(chan struct{})}
	go c.listen()

	a, err := c.ask(request{Op: opInit, settings: &settings{cfg, cfg.TTL.Milliseconds(), !cfg.NoRenewal}})
	switch {
	case cfg.Cluster && !a.Cluster && (a.OK || a.Error != nil):
		err = errors.Join(errNoCluster, err)
	case a.Error != nil:
		err = fmt.Errorf("the driver refused init: %w", err)
	case a.Skip != nil:
		err = servers.UnavailableError("the driver skips this: " + shown(*a.Skip))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *client) listen() {
	defer close(c.silent)
	if err := c.process.read(c.take); !errors.Is(err, ErrEnded) || !c.dismissed.Load() {
		c.fail(err)
	}
}

// fail reports the first misdeed. Stopping the driver can cause another, such as half a line.
func (c *client) fail(misdeed error) {
	c.failed.Do(func() {
		c.dismissed.Store(true)
		c.cfg.Abort(c.process.explain(misdeed))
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
		c.lease = locks.NewLease(m.Token, m.validUntil(), func(context.Context) error {
			_, err := c.ask(request{Op: opRelease, Name: pending.Name})
			return err
		})
		c.command.granted.Store(true)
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
	c.events++
	switch {
	case c.events > maxEventsPerSecond:
		return fmt.Errorf("reported more than %d events in a second", maxEventsPerSecond)
	case c.lease == nil: // it crossed the release
	case m.Event == eventLost:
		c.lease.End()
	default:
		c.lease.Renewed(c.cfg, m.validUntil())
	}
	return nil
}

var errGone = errors.New("the driver is gone")

func (c *client) ask(r request) (answer, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	if c.dismissed.Load() || c.cfg.Context.Err() != nil {
		return answer{}, errGone
	}
	patience := cmp.Or(c.command.patience, defaultPatience)
	if r.Op == opInit {
		patience *= startPatience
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
	case <-time.After(patience):
		c.fail(fmt.Errorf("did not answer %s within %s; it must flush each line, and time its calls to Redis out", r.Op, patience))
	case <-c.silent:
	case <-c.cfg.Context.Done():
	}
	return answer{}, errGone
}

func (c *client) TryAcquire(_ context.Context, name string) (lock.Lease, error) {
	a, err := c.ask(request{Op: opAcquire, Name: name})
	if a.Round != nil && c.cfg.Observe != nil {
		c.cfg.Observe(*a.Round)
	}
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
