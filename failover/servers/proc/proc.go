// Package proc is the plumbing under every real server and worker that the
// harness starts: child processes that do not outlive their parent, reserved
// loopback ports and temporary folders.
package proc

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

// Process is a child in a process group of its own, so that Ctrl-C reaches
// only its parent, which then cleans up in order. It is safe for concurrent use.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts cmd. When that ends, it is reaped and the rest of its group is killed; do not
// call cmd.Wait. On Linux the child dies with this process, even after SIGKILL.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = childAttributes()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the forking thread ends, not
		// the process, so that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			_ = kill(cmd.Process) // mostly nothing is left
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	return p, nil
}

// Pid returns the child's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the child has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the child has ended and returns what exec.Cmd.Wait did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill sends SIGKILL to the child's group and waits for the child to end.
// It does nothing to a child that has ended already.
func (p *Process) Kill() {
	// The only failure is a group that is gone, which is the aim.
	_ = p.ifRunning(kill)
	<-p.done
}

// Pause freezes the child's group with SIGSTOP. On Windows it returns errors.ErrUnsupported.
func (p *Process) Pause() error { return p.ifRunning(pause) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.ifRunning(resume) }

func (p *Process) ifRunning(signal func(*os.Process) error) error {
	select {
	case <-p.done: // the id may be somebody else's by now
		return os.ErrProcessDone
	default:
		return signal(p.cmd.Process)
	}
}
