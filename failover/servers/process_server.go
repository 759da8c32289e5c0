package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

var errPortTaken = errors.New("its port is taken")

// processServer is a server that runs as a child process.
type processServer struct {
	Control
	binary    string
	args      []string
	readyLine string // in lower case
	dir       string
	port      *proc.Port
	clock     *fakeClock // nil on the real clock

	mu      sync.Mutex
	child   *proc.Process // nil while dead
	removed bool
}

func (s *processServer) path(name string) string { return filepath.Join(s.dir, name) }

func (s *processServer) Kill(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kill()
	return nil
}

func (s *processServer) kill() {
	if s.child != nil {
		s.child.Kill()
		s.child = nil
	}
}

func (s *processServer) Pause(context.Context) error  { return s.signal((*proc.Process).Pause) }
func (s *processServer) Resume(context.Context) error { return s.signal((*proc.Process).Resume) }

func (s *processServer) signal(send func(*proc.Process) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.child == nil {
		return fmt.Errorf("server %s is not running", s.Addr())
	}
	return send(s.child)
}

func (s *processServer) Restart(ctx context.Context, data Data) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	child, err := s.respawn(data)
	if err != nil {
		return err
	}
	if s.clock != nil {
		defer unlinkSharedMemory(child.Pid())
	}
	ctx, cancel := context.WithTimeout(ctx, ReadyTimeout)
	defer cancel()
	if err = child.Await(ctx, s.loggedReady); err == nil {
		return nil
	}
	child.Kill()
	log := proc.LogTail(s.path("log"))
	if strings.Contains(log, "Address already in use") {
		err = errPortTaken
	}
	return fmt.Errorf("%s on %s: %w\n%s", filepath.Base(s.binary), s.Addr(), err, log)
}

func (s *processServer) respawn(data Data) (_ *proc.Process, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.removed {
		return nil, ErrClosed
	}
	s.kill()
	if data == Empty {
		if err := os.Remove(s.path(SnapshotFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	cmd := exec.Command(s.binary, s.args...)
	cmd.Dir = s.dir
	start := proc.StartLogged
	if s.clock != nil {
		start = s.clock.start
	}
	s.child, err = start(cmd, s.path("log"))
	return s.child, err
}

// loggedReady reads the log because PING would prove less: it may be refused by
// an ACL, or answered by a stranger that took the port.
func (s *processServer) loggedReady(context.Context) error {
	log, err := os.ReadFile(s.path("log"))
	if err == nil && !bytes.Contains(bytes.ToLower(log), []byte(s.readyLine)) {
		return fmt.Errorf("no %q in its log", s.readyLine)
	}
	return err
}

func (s *processServer) remove() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removed = true
	s.client.Close()
	s.kill()
	s.port.Release()
	return os.RemoveAll(s.dir)
}
