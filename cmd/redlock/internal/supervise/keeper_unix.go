//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The keeper.
//
// A process that is killed or frozen cannot end its job. So the supervisor does not start the
// command itself, but a second copy of this program, the keeper, which does:
//
//	supervisor --- launch, deadlines --> keeper --- starts --> command
//	           <------- reports --------
//
// The keeper kills the job when a deadline passes, or when the supervisor's end of their socket
// closes. On Linux it adopts the job's orphans, so none can get out of its sight. It has a process
// group of its own, so that a signal to the caller's group misses it. It exits when the job is gone.
//
// This file is the keeper's side. The supervisor's is in keeperlink_unix.go.

const (
	// keeperName leaves out this program's own, so that killing by that name spares the keeper.
	keeperName = "lease-keeper"
	keeperFlag = "--keep-job-on-fd"
)

// A launch is the first message to the keeper. Each later one is a deadline.
type launch struct {
	Path       string
	Args, Env  []string
	Foreground bool // the command takes the terminal
	Deadline   deadline
}

// A deadline is a reading of the system's monotonic clock, which both processes share.
// A duration would grow by the time that the message spends on its way.
type deadline time.Duration

func now() deadline {
	var reading unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &reading) // it fails only for an unknown clock
	return deadline(reading.Nano())
}

func (d deadline) left() time.Duration { return time.Duration(d - now()) }

type reportKind int

const (
	commandStarted  reportKind = iota // as Pid
	commandFailed                     // to start, with Errno
	commandChanged                    // it stopped or ended, with Status
	deadlinePassed                    // the job is being killed, or was never started
	keeperSignalled                   // with Signal
	keeperGone                        // never sent: it stands for the end of the reports
)

// A report is a message from the keeper.
type report struct {
	Kind   reportKind
	Pid    int
	Errno  syscall.Errno
	Status syscall.WaitStatus
	Signal syscall.Signal
}

type keeper struct {
	reach
	// reports wait here for a supervisor that may be frozen, so that none of them holds up the deadline.
	reports chan report
}

// RunKeeper returns at once, unless [Run] has started this process as its keeper.
// Then it does that job and exits. Call it first in main.
func RunKeeper() {
	if len(os.Args) != 3 || os.Args[1] != keeperFlag {
		return
	}
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil {
		return
	}
	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	syscall.CloseOnExec(fd)
	socket := os.NewFile(uintptr(fd), "supervisor")
	k := keeper{reach: newReach(), reports: make(chan report, maxReports)}
	go func() {
		encoder := gob.NewEncoder(socket)
		for r := range k.reports {
			_ = encoder.Encode(r) // it fails only if the supervisor is dead, which the end of its messages shows too
		}
		os.Exit(0)
	}()
	k.run(gob.NewDecoder(socket))
	close(k.reports)
	select {}
}

const maxReports = 128

// report never waits. Signals and stops can come without end, so they get only half of the queue.
// The other reports come once each.
func (k *keeper) report(r report) {
	recurs := r.Kind == keeperSignalled || r.Kind == commandChanged && r.Status.Stopped()
	if !recurs || len(k.reports) < maxReports/2 {
		k.reports <- r
	}
}

func (k *keeper) run(messages *gob.Decoder) {
	signals := Signals()
	notices := make(chan os.Signal, 8)
	signal.Notify(notices, commandSignals...)
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)

	var l launch
	if messages.Decode(&l) != nil || !k.start(l) {
		return
	}
	deadlines := readDeadlines(messages)
	expiry := time.NewTimer(l.Deadline.left())
	var poll <-chan time.Time
	for {
		select {
		case next, open := <-deadlines:
			if !open {
				k.killJob()
				return
			}
			expiry.Reset(next.left())
		case <-expiry.C:
			k.report(report{Kind: deadlinePassed})
			k.killJob()
			return
		case sig := <-signals:
			k.relay(sig)
		case sig := <-notices:
			k.relay(sig)
		case <-children:
		case <-poll:
		}
		if k.reap() {
			continue
		}
		if groupIsGone(k.id) {
			return
		}
		poll = time.After(leftoverPoll) // the rest of the group are not this process's children
	}
}

// start reports how starting the command went, and returns whether it runs.
func (k *keeper) start(l launch) bool {
	if l.Deadline.left() <= 0 {
		k.report(report{Kind: deadlinePassed})
		return false
	}
	attr := &syscall.SysProcAttr{Setpgid: true}
	adoptOrphans()
	dieWithParent(attr)
	if l.Foreground {
		attr.Foreground = true
		attr.Ctty = openTerminal().fd
	}
	pid, err := start(l, attr)
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		k.report(report{Kind: commandFailed, Errno: errno})
		return false
	}
	k.id = pid
	k.report(report{Kind: commandStarted, Pid: pid})
	return true
}

// readDeadlines closes the channel when the supervisor is dead.
func readDeadlines(messages *gob.Decoder) <-chan deadline {
	deadlines := make(chan deadline)
	go func() {
		defer close(deadlines)
		var next deadline
		for messages.Decode(&next) == nil {
			deadlines <- next
		}
	}()
	return deadlines
}

// relay hands a signal to the supervisor, which is whom a command means when it signals its parent.
func (k *keeper) relay(sig os.Signal) {
	number, _ := sig.(syscall.Signal)
	k.report(report{Kind: keeperSignalled, Signal: number})
}

// reap reports what has become of the command, and returns whether any child is left.
func (k *keeper) reap() (childrenLeft bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if err != nil || pid == 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		if pid == k.id {
			k.report(report{Kind: commandChanged, Status: status})
		}
	}
}

// killJob sends KILL again and again, for a group that was made during the last search.
func (k *keeper) killJob() {
	for start := time.Now(); time.Since(start) < leftoverLimit; time.Sleep(leftoverPoll) {
		k.sendAll(syscall.SIGKILL)
		if !k.reap() {
			return
		}
	}
}
