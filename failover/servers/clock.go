package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A FakeClock steers a server's wall clock through the file that libfaketime
// reads on every call. The server's time is
//
//	now + offset + (rate-1) × (now - started)
//
// where started is when its process began, which is known here to within the
// few milliseconds that loading a program takes.
type FakeClock struct {
	library string
	daemon  *proc.Daemon

	mu      sync.Mutex
	started time.Time
	offset  time.Duration
	rate    float64
}

// newFakeClock returns nil without libfaketime.
func newFakeClock(d *proc.Daemon) *FakeClock {
	for _, pattern := range []string{"/usr/lib/*/faketime", "/usr/lib*/faketime", "/usr/local/lib/faketime"} {
		found, _ := filepath.Glob(pattern + "/libfaketime.so.1")
		if len(found) > 0 && runtime.GOOS == "linux" {
			return &FakeClock{library: found[0], daemon: d, rate: 1, started: time.Now()}
		}
	}
	return nil
}

// start runs cmd on this clock, which carries on from where it stood.
func (c *FakeClock) start(cmd *exec.Cmd) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.set(c.gainOver(1), c.rate); err != nil {
		return err
	}
	cmd.Env = append(cmd.Environ(),
		"LD_PRELOAD="+c.library+":libc.so.6", // without libc here, jemalloc hangs at start
		"FAKETIME_TIMESTAMP_FILE="+c.daemon.Path("clock"),
		"FAKETIME_NO_CACHE=1",
		"DONT_FAKE_MONOTONIC=1",
	)
	err := c.daemon.Start(cmd)
	c.started = time.Now()
	return err
}

// unlinkMemory removes names that libfaketime would remove only at a clean exit. The server keeps its mappings.
func (c *FakeClock) unlinkMemory() {
	for _, name := range []string{"faketime_shm", "sem.faketime_sem"} {
		_ = os.Remove(fmt.Sprintf("/dev/shm/%s_%d", name, c.daemon.Child().Pid()))
	}
}

// Steer steps the clock ahead, and multiplies its pace from now on by factor, which must be positive.
func (c *FakeClock) Steer(step time.Duration, factor float64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	rate := c.rate * factor
	return c.set(step+c.gainOver(rate), rate)
}

// Stop makes the clock stand still at t, until it is steered or its server restarts.
func (c *FakeClock) Stop(t time.Time) error {
	return c.write(t.Local().Format("2006-01-02 15:04:05.000000\n"))
}

// gainOver returns how far this process's clock has run ahead of one at rate.
func (c *FakeClock) gainOver(rate float64) time.Duration {
	return time.Duration((c.rate - rate) * float64(time.Since(c.started)))
}

func (c *FakeClock) set(step time.Duration, rate float64) error {
	c.offset += step
	c.rate = rate
	return c.write(fmt.Sprintf("%+.6f x%.9f\n", c.offset.Seconds(), c.rate))
}

// write replaces the file by rename, so that the server never reads half of it.
func (c *FakeClock) write(setting string) error {
	if err := os.WriteFile(c.daemon.Path("clock.new"), []byte(setting), 0o600); err != nil {
		return err
	}
	return os.Rename(c.daemon.Path("clock.new"), c.daemon.Path("clock"))
}
