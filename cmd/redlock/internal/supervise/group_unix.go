//go:build unix

package supervise

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tidyTime lets the handlers of a Ctrl-Z restore the screen before the whole group is frozen.
	tidyTime = 20 * time.Millisecond
	ownGroup = 0 // to kill(2)
)

// commandSignals mean something to the command alone, and ask nobody to end.
var commandSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}

// A group is the command's process group, and through its reach the rest of the job.
type group struct {
	reach
	link     *keeperLink
	reports  <-chan report
	witness  witness
	terminal terminal
	changes  chan os.Signal // each is for update

	exited    bool // the command itself has ended, with code
	code      int
	signalled bool
	expired   bool // the keeper has killed the job, because its deadline passed
	interrupt Interrupt
	hadTERM   bool // by way of forward
	stopAsked bool // this process was told to stop, and waits for the command to stop first
}

// startGroup starts the command, which is killed after timeLeft unless killAfter puts that off.
func startGroup(cmd *exec.Cmd, timeLeft func() time.Duration) (*group, error) {
	g := &group{reach: newReach(), changes: make(chan os.Signal, 8)}
	// If a stop signal took its course here, the command would run on with nobody to renew.
	signal.Notify(g.changes, syscall.SIGCHLD, syscall.SIGTTIN)
	if !ignoresStop() {
		signal.Notify(g.changes, syscall.SIGTSTP)
	}
	signal.Notify(g.changes, commandSignals...)

	adoptOrphans() // in case the keeper is killed
	var err error
	if g.link, err = startKeeper(); err != nil {
		return nil, err
	}
	g.keeper = g.link.pid
	g.reports = g.link.follow(g.changes)
	// Taking the terminal back raises TTOU. Ignored any sooner, it would be ignored by the command too.
	signal.Ignore(syscall.SIGTTOU)
	g.terminal = openTerminal()
	if err := g.launch(cmd, deadlineAfter(timeLeft)); err != nil {
		g.close()
		return nil, err
	}
	if g.terminal.lent {
		g.witness = startWitness(g.id)
	}
	return g, nil
}

func (g *group) launch(cmd *exec.Cmd, killAt deadline) error {
	g.terminal.lent = g.terminal.lendable()
	g.link.launch(launch{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Foreground: g.terminal.lent, Deadline: killAt})
	switch answer := g.awaitAnswer(); answer.Kind {
	case commandStarted:
		g.id = answer.Pid
		return nil
	case commandFailed:
		return answer.Errno
	case deadlinePassed:
		return errTooLate
	default:
		for id := range g.descendantGroups() { // it may have started the command first
			_ = syscall.Kill(-id, syscall.SIGKILL)
		}
		return errors.New("the process that was to watch over it has died")
	}
}

// awaitAnswer returns the keeper's first report. The command may stop the keeper before it has sent
// that, so children are followed meanwhile. Other changes wait until there is a group to apply them to.
func (g *group) awaitAnswer() report {
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	defer signal.Stop(children)
	for {
		g.reap()
		select {
		case answer := <-g.reports:
			return answer
		case <-children:
		}
	}
}

// deadlineAfter reads the clock first, so that a pause in between can only bring the deadline forward.
func deadlineAfter(timeLeft func() time.Duration) deadline {
	start := now()
	return start + deadline(timeLeft())
}

// killAfter tells the keeper when to kill the job, in case this process cannot.
func (g *group) killAfter(timeLeft func() time.Duration) { g.link.setDeadline(deadlineAfter(timeLeft)) }

// empty reports whether the job is gone. The keeper knows that best, and exits then. Only
// the daemons that are spared keep it from doing so.
func (g *group) empty() bool {
	if !g.link.gone && !g.sparesADaemon() {
		return false
	}
	return g.reach.empty()
}

func (g *group) close() {
	signal.Stop(g.changes)
	g.link.dismiss()
	// A shell repairs the modes after a job that was killed, but it will see this one exit.
	if g.terminal.takeBack(g.id) && g.signalled {
		g.terminal.restoreModes()
	}
	g.terminal.close()
}

// lend gives the terminal to the group, which must be stopped.
func (g *group) lend() {
	if g.witness.pid == 0 {
		g.witness = startWitness(g.id)
	}
	g.terminal.lend(g.id)
}

// forward passes on a request to end. It stays within the command's own group,
// since a program that makes another, such as timeout(1), passes it on itself.
func (g *group) forward(sig os.Signal) {
	number, _ := sig.(syscall.Signal)
	g.interrupt = cmp.Or(g.interrupt, Interrupt{Signal: sig})
	g.hadTERM = g.hadTERM || number == syscall.SIGTERM
	g.ask(number)
}

// ask sends sig, and wakes stopped members so that they can act on it.
func (g *group) ask(sig syscall.Signal) {
	g.send(sig)
	g.send(syscall.SIGCONT)
}

func (g *group) terminate() {
	g.ask(syscall.SIGTERM)
	g.sendOthers(syscall.SIGTERM, syscall.SIGCONT)
}

// terminateRest leaves out those that have had TERM: many programs take a second one as "quit now".
func (g *group) terminateRest() {
	if !g.hadTERM {
		g.ask(syscall.SIGTERM)
	}
	g.sendOthers(syscall.SIGTERM, syscall.SIGCONT)
}

func (g *group) kill() { g.sendAll(syscall.SIGKILL) }

// noteEnd follows a command that the lease did not cut short. If nothing else
// did either, what it left in a session of its own is a daemon that it meant to start.
func (g *group) noteEnd() { g.spareDaemons = !g.signalled && g.interrupt.Signal == nil }

// update follows a signal from changes. It may stop this process, and then asks
// mayResume before it lets the group go on.
func (g *group) update(change os.Signal, mayResume func() bool) {
	switch sig, _ := change.(syscall.Signal); sig {
	case syscall.SIGCHLD:
	case syscall.SIGTSTP, syscall.SIGTTIN:
		if !g.exited {
			g.stopAsked = true
			g.send(syscall.SIGTSTP)
		}
	default: // it means something to the command alone
		g.send(sig)
	}
	g.reap()
	for len(g.reports) > 0 {
		g.take(<-g.reports, mayResume)
	}
}

// reap follows this process's own children: the keeper, the witness and adopted orphans.
func (g *group) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case err != nil || pid == 0:
			return
		case status.Stopped():
			if pid == g.keeper { // it can neither report nor guard like that
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}
		case pid == g.witness.pid:
			g.noteKeys(status)
			g.witness = witness{}
		}
	}
}

// take acts on a report from the keeper.
func (g *group) take(r report, mayResume func() bool) {
	switch r.Kind {
	case commandChanged:
		if r.Status.Stopped() {
			g.followStop(r.Status.StopSignal(), mayResume)
		} else {
			g.noteExit(r.Status)
		}
	case deadlinePassed:
		g.expired = true
	case keeperSignalled:
		_ = syscall.Kill(os.Getpid(), r.Signal)
	case keeperGone:
		g.link.gone = true
		if !g.exited { // somebody has killed the keeper, and no job runs without one
			g.kill()
			g.noteExit(syscall.WaitStatus(syscall.SIGKILL))
		}
	}
}

func (g *group) noteExit(status syscall.WaitStatus) {
	g.exited = true
	g.code = status.ExitStatus()
	g.signalled = status.Signaled()
	if g.signalled {
		g.code = SignalCode(status.Signal())
	}
	g.noteKeys(status)
	g.witness.dismiss()
}

func (g *group) noteKeys(death syscall.WaitStatus) {
	if fromKeyboard(death) && g.terminal.heldBy(g.id) {
		g.interrupt = cmp.Or(g.interrupt, Interrupt{Signal: death.Signal(), typed: true})
		g.spareDaemons = false
	}
}

// followStop makes the wrapper and the command act as the one job that the user's shell sees.
func (g *group) followStop(cause syscall.Signal, mayResume func() bool) {
	needsTerminal := cause == syscall.SIGTTIN || cause == syscall.SIGTTOU
	switch {
	case g.stopAsked:
		g.stopAsked = false
		g.suspend(os.Getpid(), mayResume)
	case needsTerminal && g.terminal.heldBy(syscall.Getpgrp()):
		g.lend()
		g.send(syscall.SIGCONT)
	case needsTerminal || g.terminal.heldBy(g.id):
		// Without the wrapper, the terminal would have stopped a calling script or pipeline too.
		g.suspend(ownGroup, mayResume)
	default:
		// Somebody stopped the command alone. It keeps its lock until they continue it.
	}
}

// suspend freezes the job, stops target (this process or its own group) and returns once continued.
func (g *group) suspend(target int, mayResume func() bool) {
	time.Sleep(tidyTime)
	// In the session leader's group, as under "ssh -t", there is no shell to type "fg" into.
	if session, _ := unix.Getsid(0); session == syscall.Getpgrp() {
		g.send(syscall.SIGCONT)
		return
	}
	g.sendAll(syscall.SIGSTOP) // also the processes that ignore Ctrl-Z, or never got it
	g.terminal.takeBack(g.id)

	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(target, syscall.SIGSTOP)
	<-continued

	if mayResume() {
		if g.terminal.lendable() {
			g.lend()
		}
		g.sendAll(syscall.SIGCONT)
	}
}
