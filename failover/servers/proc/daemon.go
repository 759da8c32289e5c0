package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// ReadyTimeout bounds every wait for a server. It is generous because it only
// ever ends a wait that has gone wrong.
const ReadyTimeout = time.Minute

// ErrClosed reports a start after Close.
var ErrClosed = errors.New("the servers have been closed")

// A Daemon is the place of one server: a private folder, its ports, and the child that
// runs there, if any. It is safe for concurrent use.
type Daemon struct {
	Dir   string
	Ports []*Port

	mu     sync.Mutex
	child  *Process
	closed bool
}

// NewDaemon makes a folder that is named after kind, and reserves so many ports.
func NewDaemon(kind string, ports int) (*Daemon, error) {
	dir, err := os.MkdirTemp("", "quorumlock-"+kind+"-")
	if err != nil {
		return nil, err
	}
	d := &Daemon{Dir: dir}
	for range ports {
		port, err := ReservePort()
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.Ports = append(d.Ports, port)
	}
	return d, nil
}

// Addr is that of the first port.
func (d *Daemon) Addr() string { return d.Ports[0].Addr() }

// Path returns the path of a file in the folder.
func (d *Daemon) Path(name string) string { return filepath.Join(d.Dir, name) }

// Start runs cmd in the folder, with a new log. The child before it must have ended.
func (d *Daemon) Start(cmd *exec.Cmd) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return ErrClosed
	}
	log, err := os.Create(d.Path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.Dir, log, log
	d.child, err = Start(cmd)
	return err
}

// Child returns the process of the last Start.
func (d *Daemon) Child() *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.child
}

// Await polls ready until it returns nil. If the child ends first, or ReadyTimeout
// passes, the error has the end of its log.
func (d *Daemon) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := Poll(ctx, func(ctx context.Context) error {
		select {
		case <-d.Child().done:
			cancel(fmt.Errorf("exited before it was ready (%s)", d.Child().cmd.ProcessState))
		default:
		}
		return ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, d.LogTail())
	}
	return nil
}

// Log returns what the last child has printed, if anything.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.Path("log"))
	return string(text)
}

// LogTail returns the last lines of the log, for an error message.
func (d *Daemon) LogTail() string {
	lines := strings.Split(strings.TrimSpace(d.Log()), "\n")
	return strings.Join(lines[max(0, len(lines)-6):], "\n")
}

// Kill ends the child, if it runs.
func (d *Daemon) Kill() {
	if child := d.Child(); child != nil {
		child.Kill()
	}
}

// Close kills the child, frees the ports and removes the folder. It is safe twice.
func (d *Daemon) Close() error {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.Kill()
	for _, port := range d.Ports {
		port.Release()
	}
	return os.RemoveAll(d.Dir)
}
