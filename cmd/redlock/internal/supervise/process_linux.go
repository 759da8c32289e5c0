package supervise

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent makes the new process die with this one.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// adoptOrphans makes the orphans below this process its children. So no descendant
// can leave the tree that descendants walks.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // if refused, orphans are out of reach
}

// ownProgram returns a path that leads to this very program, even if an upgrade has replaced its file.
func ownProgram() (string, error) {
	const self = "/proc/self/exe"
	if _, err := os.Stat(self); err != nil { // a chroot may lack /proc
		return exec.LookPath(os.Args[0])
	}
	return self, nil
}

// descendants lists the processes below this one, but for those in or below the groups to skip.
//
// Zombies count. A process may fork and exit while /proc is read, so that its
// child is missed; but the topmost of the line stays until this process reaps it.
func descendants(skip map[int]bool) []process {
	if !hasChildren() {
		return nil
	}
	entries, _ := os.ReadDir("/proc") // without it, the command's own group is all that is known
	children := map[int][]process{}
	for _, entry := range entries {
		// Groups 0 and 1 are never the job's, and to kill(2) they mean "mine" and "all".
		if p, ok := readProcess(entry.Name()); ok && p.group > 1 && !skip[p.group] {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found := []process{{id: os.Getpid()}}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].id]...)
		delete(children, found[i].id) // a reused id must not make a loop
	}
	return found[1:]
}

// hasChildren spares most runs the reading of /proc.
func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != unix.ECHILD
}

func readProcess(name string) (p process, ok bool) {
	var err error
	if p.id, err = strconv.Atoi(name); err != nil {
		return p, false
	}
	stat, _ := os.ReadFile("/proc/" + name + "/stat") // empty if it has just gone
	var state string
	// The program's name comes first, in parentheses, and may hold any character.
	_, err = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent, &p.group, &p.session)
	return p, err == nil
}

// ignoresStop reports whether the caller left TSTP ignored, as a shell does within $(...).
// [signal.Ignored] does not know.
func ignoresStop() bool {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "SigIgn:")
	var mask uint64
	_, _ = fmt.Sscanf(rest, "%x", &mask)
	return mask&(1<<(syscall.SIGTSTP-1)) != 0
}
