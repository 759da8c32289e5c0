package supervise

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// killedCode is what a killed process exits with, the same as after KILL elsewhere.
const killedCode = 128 + 9

// A group is a job object that holds the command and its descendants. They
// share a console process group too, to which Ctrl-Break stands in for TERM.
type group struct {
	cmd     *exec.Cmd
	job     windows.Handle
	changes chan os.Signal // one value, when the command has ended

	exited    bool
	code      int
	expired   bool // never, without a keeper
	interrupt Interrupt
}

// RunKeeper does nothing here: the system kills the job object when this process dies.
func RunKeeper() {}

// killAfter does nothing here, since there is no keeper to tell.
func (g *group) killAfter(func() time.Duration) {}

func startGroup(cmd *exec.Cmd, _ func() time.Duration) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{cmd: cmd, job: job, changes: make(chan os.Signal, 1)}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		g.close()
		return nil, err
	}
	if err := g.enrol(); err != nil {
		_ = cmd.Process.Kill()
		g.close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // update reads the outcome from ProcessState
		g.changes <- nil
	}()
	return g, nil
}

// enrol puts the command in the job, which the system kills if this process dies.
func (g *group) enrol() error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(g.cmd.Process.Pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	return windows.AssignProcessToJobObject(g.job, process)
}

func (g *group) close() { _ = windows.CloseHandle(g.job) }

func (g *group) forward(sig os.Signal) {
	g.interrupt = cmp.Or(g.interrupt, Interrupt{Signal: sig})
	g.terminate()
}

func (g *group) terminateRest() {
	if g.interrupt.Signal == nil {
		g.terminate()
	}
}

// noteEnd has no daemons to spare: nothing leaves the job object.
func (g *group) noteEnd() {}

// PassOn does nothing here: the console has told the caller itself.
func (Interrupt) PassOn(int) {}

func (g *group) terminate() {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(g.cmd.Process.Pid))
}

func (g *group) kill() { _ = windows.TerminateJobObject(g.job, killedCode) }

func (g *group) empty() bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _            uint32
		activeProcesses uint32
		_               uint32
	}
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
	return err == nil && accounting.activeProcesses == 0
}

func (g *group) update(os.Signal, func() bool) {
	g.exited, g.code = true, g.cmd.ProcessState.ExitCode()
}
