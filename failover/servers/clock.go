package servers

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// fakeClock steers a server's wall clock through the file that libfaketime
// reads on every call. The server's time is
//
//	now + offset + (rate-1) × (now - started)
//
// where started is when its process began, which is known here to within the
// few milliseconds that loading a program takes.
type fakeClock struct {
	library, file string

	mu      sync.Mutex
	started time.Time
	offset  time.Duration
	rate    float64
	// stoppedAt, if set, overrides the rest.
	stoppedAt time.Time
}

func newFakeClock(file string) (*fakeClock, error) {
	for _, pattern := range []string{"/usr/lib/*/faketime", "/usr/lib*/faketime", "/usr/local/lib/faketime"} {
		found, _ := filepath.Glob(pattern + "/libfaketime.so.1")
		if len(found) > 0 && runtime.GOOS == "linux" {
			return &fakeClock{library: found[0], file: file, rate: 1, started: time.Now()}, nil
		}
	}
	return nil, &UnavailableError{What: "libfaketime", Remedy: "on Linux, install it with: sudo apt-get install faketime"}
}

// start runs cmd on this clock, which carries on from where it stood.
func (c *fakeClock) start(d *proc.Daemon, cmd *exec.Cmd) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += c.gainOver(1)
	if err := c.write(); err != nil {
		return err
	}
	cmd.Env = append(cmd.Environ(),
		"LD_PRELOAD="+c.library+":libc.so.6", // without libc here, jemalloc hangs at start
		"FAKETIME_TIMESTAMP_FILE="+c.file,
		"FAKETIME_NO_CACHE=1",
		"DONT_FAKE_MONOTONIC=1",
	)
	err := d.Start(cmd)
	c.started = time.Now()
	return err
}

// gainOver returns how far this process's clock has run ahead of one at rate.
func (c *fakeClock) gainOver(rate float64) time.Duration {
	return time.Duration((c.rate - rate) * float64(time.Since(c.started)))
}

func (s *processServer) startOnFakeClock(ctx context.Context, cmd *exec.Cmd) error {
	if err := s.clock.start(s.daemon, cmd); err != nil {
		return err
	}
	err := s.awaitReady(ctx)
	// libfaketime would remove these names only at a clean exit. The server keeps its mappings.
	for _, name := range []string{"faketime_shm", "sem.faketime_sem"} {
		_ = os.Remove(fmt.Sprintf("/dev/shm/%s_%d", name, s.daemon.Child().Pid()))
	}
	return err
}

// write replaces the file by rename, so that the server never reads half of it.
func (c *fakeClock) write() error {
	setting := fmt.Sprintf("%+.6f x%.9f\n", c.offset.Seconds(), c.rate)
	if !c.stoppedAt.IsZero() {
		setting = c.stoppedAt.Local().Format("2006-01-02 15:04:05.000000\n")
	}
	if err := os.WriteFile(c.file+".new", []byte(setting), 0o600); err != nil {
		return err
	}
	return os.Rename(c.file+".new", c.file)
}

func (s *processServer) JumpClock(_ context.Context, d time.Duration) error {
	return s.changeClock(func(c *fakeClock) { c.offset += d })
}

func (s *processServer) SetClockRate(_ context.Context, rate float64) error {
	if !(rate > 0) || math.IsInf(rate, 0) {
		return fmt.Errorf("clock rate %v is not a positive number", rate)
	}
	return s.changeClock(func(c *fakeClock) {
		c.offset += c.gainOver(rate)
		c.rate = rate
	})
}

// StopClock makes the clock of a child process with FakeClock stand still at t.
func StopClock(s Server, t time.Time) error {
	process, ok := s.(*processServer)
	if !ok {
		return fmt.Errorf("server %s is not a child process", s.Addr())
	}
	return process.changeClock(func(c *fakeClock) { c.stoppedAt = t })
}

func (s *processServer) changeClock(edit func(*fakeClock)) error {
	if s.clock == nil {
		return &UnavailableError{What: "a fake clock on " + s.Addr(), Remedy: "start it with FakeClock"}
	}
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	edit(s.clock)
	return s.clock.write()
}
