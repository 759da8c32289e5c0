//go:build unix

package main

import "golang.org/x/sys/unix"

// pollStdin waits for input or a hang-up. A negative timeout is none.
func pollStdin(timeoutMs int) (events int16) {
	fds := []unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, timeoutMs) // after an interruption there are no events, and the next read finds out
	return fds[0].Revents
}

func awaitStdin() { pollStdin(-1) }

func stdinHasHungUp() bool { return pollStdin(0)&unix.POLLHUP != 0 }

// stdinIsInBackground reports whether reading the terminal would stop this process, and its renewals.
func stdinIsInBackground() bool {
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground != own
}
