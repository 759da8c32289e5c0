package stage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Holder is a worker in a process of its own, so that it can be signalled. The
// process is this program again; holder_child.go is its side of the talk. A driver
// is a process already, and holder_driven.go has what differs for it.
type Holder struct {
	Name string

	s       *Stage
	process *proc.Process
	links   []*link.Link
	thaw    func()
	worker  *Worker // of a driver, which needs none of the rest
	orders  io.Writer
	replies chan string // a step's failure, or ""; closed when the process ends
	stderr  bytes.Buffer
}

// Holder starts a holder process and waits until it is connected.
func (s *Stage) Holder(name string) *Holder {
	if runtime.GOOS == "windows" { // a child there inherits no third pipe, and takes no SIGSTOP
		s.must(&servers.UnavailableError{What: "a holder process on Windows", Remedy: "run this scenario on Linux or macOS"})
	}
	if s.driven {
		return s.drivenHolder(name)
	}
	args, err := holderArgs(s.Contender)
	s.must(err)
	h := &Holder{Name: name, s: s, replies: make(chan string, holderSteps)}
	brief := holderBrief{Lock: idOf(s.Contender), Config: s.config(name), Nodes: s.nodeNames(), Counter: s.counter.Client.Options().Addr}
	if !s.Deployed() {
		h.links = s.interpose(&brief.Config)
	}
	s.must(h.start(args, brief))
	s.addLane(name, true)
	h.await()
	return h
}

func (h *Holder) start(args []string, brief holderBrief) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(brief)
	if err != nil {
		return err
	}
	// Reports have a pipe of their own, since a user's lock may print.
	reports, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childEnd.Close()
	h.s.onClose(func() { reports.Close() })

	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), holderVariable+"="+string(encoded))
	cmd.ExtraFiles, cmd.Stderr = []*os.File{childEnd}, &h.stderr
	if h.orders, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if h.process, err = proc.Start(cmd); err != nil {
		return err
	}
	h.s.onClose(h.process.Kill)
	go h.listen(reports)
	return nil
}

func (h *Holder) listen(reports io.Reader) {
	defer close(h.replies)
	for decoder := json.NewDecoder(reports); ; {
		var r holderReport
		if decoder.Decode(&r) != nil {
			return
		}
		if r.Event != nil {
			h.s.log.addTimed(*r.Event)
		} else {
			h.replies <- r.Disturbed
		}
	}
}

// order starts the holder's next step. It carries the time base, which does not
// begin until the story does.
func (h *Holder) order() {
	h.s.must(json.NewEncoder(h.orders).Encode(h.s.log.start()))
}

// await waits for the end of the holder's step.
func (h *Holder) await() {
	ctx, cancel := context.WithTimeoutCause(h.s.ctx, servers.ReadyTimeout, errors.New("the holder process does not answer"))
	defer cancel()
	select {
	case <-ctx.Done():
		h.s.must(context.Cause(ctx))
	case disturbed, alive := <-h.replies:
		if !alive {
			h.process.Kill()
			h.s.must(fmt.Errorf("the holder process ended early (%w): %s", h.process.Wait(), bytes.TrimSpace(h.stderr.Bytes())))
		}
		h.s.Require(disturbed == "", "%s", disturbed)
	}
}

// TakeAndRead has the holder take the lock, read, and look at its loss signal for
// the last time before its write.
func (h *Holder) TakeAndRead() {
	if h.worker != nil {
		h.worker.takeAndRead()
		return
	}
	h.order()
	h.await()
	h.s.look()
}

// Freeze sends SIGSTOP.
func (s *Stage) Freeze(h *Holder) {
	s.announce("freeze %s's process", h.Name)
	h.thaw = s.inject(faults.Fault{Kind: faults.ProcessPause, Process: h.process})
	s.record(history.Fault, h.Name, "is frozen (SIGSTOP) between its check and its write")
}

// Thaw sends SIGCONT, and waits while the holder writes and leaves.
func (s *Stage) Thaw(h *Holder) {
	s.record(history.Repair, h.Name, "wakes up (SIGCONT), and goes on where it was")
	if h.worker != nil {
		h.thaw()
		h.worker.Write()
		h.worker.Leave()
		return
	}
	h.order()
	h.thaw()
	h.await()
	s.look()
}

// CrashAfterFirstCommand kills the holder once its first command has run on a majority.
// The replies that would complete that majority are held back, so it cannot have got
// further. The others pass, for a lock that asks its nodes one by one.
func (s *Stage) CrashAfterFirstCommand(h *Holder) {
	answering := len(s.Majority()) - 1
	s.inject(faults.Fault{Kind: faults.LateReplies, Links: h.links[answering:]})
	h.startTaking()
	arrived := func() bool { return s.countKeepers(lockName, s.Used()[answering:]) > 0 }
	s.Require(s.eventually(arrivalLimit, arrived), "no key with %q in its name appeared", lockName)
	// A lock that asks one by one in another order is waiting already, short of a majority.
	s.eventually(s.TTL/10, func() bool { return s.countKeepers(lockName, s.Used()) > answering })
	s.record(history.Note, h.Name, "sends its first command, which sets the key")
	s.kill(h)
	s.Require(arrived(), "%s's key was gone before the kill", h.Name)
}

// CrashInside kills the holder in its critical section.
func (s *Stage) CrashInside(h *Holder) {
	h.TakeAndRead()
	s.kill(h)
	s.record(history.Left, h.Name, "is gone, and has not released the lock")
}

func (s *Stage) kill(h *Holder) {
	s.announce("kill %s's process", h.Name)
	if h.worker != nil {
		h.worker.client.(driven).Dismiss()
	}
	s.inject(faults.Fault{Kind: faults.ProcessKill, Process: h.process})
	s.record(history.Fault, h.Name, "is killed (SIGKILL)")
}

// alignedOrigin gives origin, which came from another process, a monotonic reading.
func alignedOrigin(origin time.Time) time.Time {
	now := time.Now()
	return now.Add(origin.Sub(now))
}
