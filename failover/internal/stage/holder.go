package stage

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// holderVariable marks a copy of this program that is to be the driver of a lock, and names the lock.
const holderVariable = "QUORUMLOCK_FAILOVER_HOLDER"

// idOf finds a contender again in another process. A name would not do: a built-in
// lock would stand in for a user's lock of the same name.
func idOf(c lock.Contender) string { return c.Name + ": " + c.Summary }

// served has, for each lock that a copy of this program would know, the arguments to
// start it with. Starting a copy that is no driver would run the whole program again,
// and so on without end.
var served sync.Map

// ServeHolder is a driver, and then exits, if this process was started as the holder of one of
// contenders. It fails in the holder of another lock. args are what it takes for a copy of the
// program to get here.
func ServeHolder(contenders []lock.Contender, args ...string) error {
	id, isHolder := os.LookupEnv(holderVariable)
	for _, c := range contenders {
		served.Store(idOf(c), args)
		if idOf(c) != id {
			continue
		}
		if err := driver.Serve(c, os.Stdin, os.NewFile(3, "answers")); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
	if isHolder {
		return fmt.Errorf("the first call of failover.HolderMain was not given the lock %q", id)
	}
	return nil
}

// A driven client's lock runs in a process of its own, which can be signalled.
type driven interface {
	Process() *proc.Process
	// Dismiss announces the kill, so that the client does not take it for a failure.
	Dismiss()
}

// Holder returns a worker whose lock runs in a driver: its own, or else a copy of this program.
func (s *Stage) Holder(name string) *Worker {
	if runtime.GOOS == "windows" { // a child there takes no SIGSTOP
		s.must(servers.UnavailableError("a holder process on Windows is not available: run this scenario on Linux or macOS"))
	}
	if s.Contender.Driver {
		return s.LinkedClient(name)
	}
	args, ok := served.Load(idOf(s.Contender))
	if !ok {
		s.must(fmt.Errorf("this scenario needs a holder process: call failover.HolderMain, with the lock %q if it is your own, first thing in main or TestMain", s.Contender.Name))
	}
	self, err := os.Executable()
	s.must(err)
	// The answers get a file descriptor of their own, since a user's program may print.
	line := fmt.Sprintf("export %s=%s; exec 3>&1 1>&2 %s", holderVariable, driver.Quote(idOf(s.Contender)), driver.Quote(self))
	for _, arg := range args.([]string) {
		line += " " + driver.Quote(arg)
	}
	return s.linkedWorker((&driver.Command{Line: line}).Contender(), name)
}

// Freeze has a Holder look at its loss signal for the last time before its write, and sends
// it SIGSTOP. thaw sends SIGCONT.
func (s *Stage) Freeze(w *Worker) (thaw func()) {
	s.Require(w.LastLook(), "%s lost its lease before the fault", w.Name)
	s.record(history.Note, "", w.Name, "checks its lock, and sees no reason to stop")
	w.mustHold = false
	s.announce("freeze %s's process", w.Name)
	resume := s.inject(faults.Fault{Kind: faults.ProcessPause, Process: w.client.(driven).Process()})
	s.onClose(w.client.(driven).Dismiss) // if the story ends early, a frozen driver must not be asked to release
	s.record(history.Fault, faults.ProcessPause, w.Name, "is frozen (SIGSTOP) between its check and its write")
	return func() {
		s.record(history.Repair, faults.ProcessPause, w.Name, "wakes up (SIGCONT), and goes on where it was")
		resume()
	}
}

// CrashAfterFirstCommand kills a Holder once the command that sets its key has run on a majority.
// It does not hear of that, so it cannot have got further. Commands before that one are answered.
func (s *Stage) CrashAfterFirstCommand(w *Worker) {
	held, deliver := s.holdLastVotes(w)
	unheard := s.Used()[len(w.links)-len(held):]
	w.askInBackground() // it ends with the process
	arrived := func() bool { return s.countKeepers(lockName, unheard) > 0 }
	keyIsSet := s.eventually(arrivalLimit, func() bool {
		// Replies are looked for first: one that comes after the look at the key may be the grant.
		answered := slices.ContainsFunc(held, hasReplies)
		if arrived() {
			return true
		}
		if answered {
			deliver = s.passReplies(held, deliver)
		}
		return false
	})
	s.Require(keyIsSet, "no key with %q in its name appeared", lockName)
	// A lock that asks one by one in another order is waiting already, short of a majority.
	s.eventually(s.TTL/10, func() bool { return s.countKeepers(lockName, s.Used()) >= len(s.Majority()) })
	s.record(history.Note, "", w.Name, "sends its first command, which sets the key")
	s.Crash(w)
	s.Require(arrived(), "%s's key was gone before the kill", w.Name)
}

// Crash kills a Holder.
func (s *Stage) Crash(w *Worker) {
	s.announce("kill %s's process", w.Name)
	w.client.(driven).Dismiss()
	s.inject(faults.Fault{Kind: faults.ProcessKill, Process: w.client.(driven).Process()})
	s.record(history.Fault, faults.ProcessKill, w.Name, "is killed (SIGKILL)")
	w.leave("is gone, and has not released the lock")
}
