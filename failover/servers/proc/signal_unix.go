//go:build unix

package proc

import (
	"os"
	"syscall"
)

// OwnGroup puts a child in a process group of its own.
func OwnGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func kill(p *os.Process) error   { return syscall.Kill(-p.Pid, syscall.SIGKILL) }
func pause(p *os.Process) error  { return syscall.Kill(-p.Pid, syscall.SIGSTOP) }
func resume(p *os.Process) error { return syscall.Kill(-p.Pid, syscall.SIGCONT) }
