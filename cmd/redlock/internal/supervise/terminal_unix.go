//go:build unix

package supervise

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is the controlling terminal. Where there is none, as under cron,
// fd is -1: every call on it fails, and so no group holds it.
type terminal struct {
	fd    int
	modes *term.State
	lent  bool
}

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return terminal{fd: -1}
	}
	modes, _ := term.GetState(fd)
	return terminal{fd: fd, modes: modes}
}

func (t *terminal) close() { _ = unix.Close(t.fd) }

func (t *terminal) foreground() (group int, ok bool) {
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return group, err == nil
}

func (t *terminal) heldBy(group int) bool {
	holder, ok := t.foreground()
	return ok && holder == group
}

// lendable reports whether the command should have the terminal without asking.
// In a pipeline a neighbour such as a pager may need it, so there the command
// gets it only when it first uses it.
func (t *terminal) lendable() bool {
	stdout, err := os.Stdout.Stat()
	piped := err == nil && stdout.Mode()&fs.ModeNamedPipe != 0
	return t.heldBy(syscall.Getpgrp()) && term.IsTerminal(syscall.Stdin) && !piped
}

func (t *terminal) lend(group int) {
	t.lent = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
}

// takeBack reclaims the terminal from group or from a dead one, and reports
// whether it did. It never takes it from the shell.
func (t *terminal) takeBack(group int) bool {
	holder, ok := t.foreground()
	if !ok || !t.lent || (holder != group && !groupIsGone(holder)) {
		return false
	}
	t.lent = false
	return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, syscall.Getpgrp()) == nil
}

func (t *terminal) restoreModes() {
	if t.modes != nil {
		_ = term.Restore(t.fd, t.modes) // fails only on a terminal that has hung up
	}
}
