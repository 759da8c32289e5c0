package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/term"
)

var errNoLifeline = errors.New("hold keeps the lock only while stdin is open, but stdin has ended, " +
	"or is no pipe, socket or terminal in the foreground; in a script or under cron, use 'redlock run'")

// A lifeline is the stdin of hold. The caller is at work for as long as it keeps the other end open.
type lifeline struct {
	terminal bool
	ended    chan struct{}
	err      error // set before ended is closed, if reading failed and the caller may still be there
}

// openLifeline refuses a stdin whose end says nothing about a caller, such as a file or /dev/null.
func openLifeline() (*lifeline, error) {
	l := &lifeline{terminal: term.IsTerminal(int(os.Stdin.Fd())), ended: make(chan struct{})}
	info, err := os.Stdin.Stat()
	connected := err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
	usable := connected || l.terminal && !stdinIsInBackground()
	if !usable || l.hasEnded() {
		return nil, errNoLifeline
	}
	go func() {
		defer close(l.ended)
		l.err = drainStdin()
	}()
	return l, nil
}

// hasEnded also knows of an end that the reading goroutine has not reached yet.
func (l *lifeline) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return stdinHasHungUp()
	}
}

// drainStdin reads stdin to its end.
func drainStdin() error {
	for {
		_, err := io.Copy(io.Discard, os.Stdin)
		switch {
		case errors.Is(err, syscall.EAGAIN): // any process that shares stdin can make it non-blocking
			awaitStdin()
		case errors.Is(err, syscall.ECONNRESET): // the caller closed a socket with output unread
			return nil
		default:
			return err
		}
	}
}
