//go:build unix

package supervise

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"syscall"
)

// start starts the command. As a shell does, it gives a script that has no #! line to sh.
func start(l launch, sys *syscall.SysProcAttr) (pid int, err error) {
	attr := &syscall.ProcAttr{Env: l.Env, Files: []uintptr{0, 1, 2}, Sys: sys}
	pid, err = syscall.ForkExec(l.Path, l.Args, attr)
	if errors.Is(err, syscall.ENOEXEC) && isText(l.Path) {
		return syscall.ForkExec("/bin/sh", slices.Concat([]string{"sh", "--", l.Path}, l.Args[1:]), attr)
	}
	return pid, err
}

// isText keeps sh from reading a program for another machine as commands.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 128)
	n, _ := file.Read(head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return !slices.Contains(line, 0)
}
