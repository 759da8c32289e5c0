package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// enclosingVariable lists the runs whose job a process is part of, as URL queries with spaces between them.
const enclosingVariable = "REDLOCK_ENCLOSING"

// An enclosingRun is a redlock run that holds its lock until this process has ended.
type enclosingRun struct {
	name      string
	owner     string
	pid       int
	onePermit bool
}

// variable returns the list with r added, as an entry of an environment.
func (r enclosingRun) variable() string {
	entry := url.Values{
		"name":   {r.name},
		"owner":  {r.owner},
		"pid":    {strconv.Itoa(r.pid)},
		"permit": {strconv.FormatBool(r.onePermit)},
	}
	return enclosingVariable + "=" + strings.TrimSpace(os.Getenv(enclosingVariable)+" "+entry.Encode())
}

// enclosingRuns returns those that hold name. It leaves out any that has exited: a daemon
// keeps the environment of the run that started it.
func enclosingRuns(name string) []enclosingRun {
	var runs []enclosingRun
	for text := range strings.FieldsSeq(os.Getenv(enclosingVariable)) {
		entry, _ := url.ParseQuery(text) // a damaged entry has no name or no pid
		pid, err := strconv.Atoi(entry.Get("pid"))
		if err == nil && entry.Get("name") == name && isRunning(pid) {
			runs = append(runs, enclosingRun{name: name, owner: entry.Get("owner"), pid: pid, onePermit: entry.Get("permit") == "true"})
		}
	}
	return runs
}

func isRunning(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

func (r enclosingRun) whyNoWait() string {
	return fmt.Sprintf("this command is part of the job of a 'redlock run' that holds %q (pid %d), so it would wait for itself", r.name, r.pid)
}
