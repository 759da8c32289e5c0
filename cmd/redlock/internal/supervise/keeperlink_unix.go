//go:build unix

package supervise

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// A keeperLink is the supervisor's hold on its keeper, which keeper_unix.go describes.
type keeperLink struct {
	pid      int
	socket   *os.File
	messages *gob.Encoder
	reports  *gob.Decoder
	gone     bool // its reports have ended
}

func startKeeper() (*keeperLink, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	// The keeper inherits its end under the number that it has here. ExtraFiles would
	// put it at 3, over a file that the caller may have opened for the command.
	ours, theirs := ends[0], ends[1]
	defer syscall.Close(theirs)
	syscall.CloseOnExec(ours)
	socket := os.NewFile(uintptr(ours), "keeper")

	cmd := &exec.Cmd{
		Path: program, Args: []string{keeperName, keeperFlag, strconv.Itoa(theirs)},
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := cmd.Start(); err != nil {
		socket.Close()
		return nil, fmt.Errorf("no second process to watch over it: %s", err.Error())
	}
	return &keeperLink{pid: cmd.Process.Pid, socket: socket, messages: gob.NewEncoder(socket), reports: gob.NewDecoder(socket)}, nil
}

// launch has the keeper start the command. Its first report says how that went.
func (k *keeperLink) launch(l launch) {
	_ = k.messages.Encode(l) // if the keeper is dead, the reports say so
}

func (k *keeperLink) setDeadline(d deadline) {
	_ = k.messages.Encode(d) // if the keeper is dead, the reports say so
}

func (k *keeperLink) nextReport() report {
	var r report
	if k.reports.Decode(&r) != nil {
		return report{Kind: keeperGone}
	}
	return r
}

// follow returns the reports, and announces each on wake.
func (k *keeperLink) follow(wake chan<- os.Signal) <-chan report {
	reports := make(chan report, 1)
	go func() {
		for {
			r := k.nextReport()
			reports <- r
			wake <- syscall.SIGCHLD
			if r.Kind == keeperGone {
				return
			}
		}
	}()
	return reports
}

// dismiss kills the keeper. Closing the socket first would make it kill the daemons that were spared.
func (k *keeperLink) dismiss() {
	if !k.gone {
		_ = syscall.Kill(k.pid, syscall.SIGKILL)
	}
	_, _ = syscall.Wait4(k.pid, nil, 0, nil) // it may have been reaped already
	k.socket.Close()
}
