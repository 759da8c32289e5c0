//go:build unix

package supervise

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

type process struct{ id, parent, group, session int }

// A reach finds the process groups of a job: the command's own, and those that
// descendants such as timeout(1) have made. Signals go to whole groups, because
// no fork can slip past those.
type reach struct {
	id           int          // the command, and its group
	keeper       int          // its group is no part of the job, but what is below it is
	strangers    map[int]bool // groups that were here before the command
	spareDaemons bool         // leave out what has a session of its own
}

// newReach must come before the command starts. A caller that ends in
// "exec redlock" may hand down children, such as a logger, that are no part of the job.
func newReach() reach {
	strangers := map[int]bool{syscall.Getpgrp(): true}
	for _, p := range descendants(nil) {
		strangers[p.group] = true
	}
	return reach{strangers: strangers}
}

func (r *reach) groups() map[int]bool {
	groups := r.descendantGroups()
	if !groupIsGone(r.id) {
		groups[r.id] = true
	}
	return groups
}

func (r *reach) descendantGroups() map[int]bool {
	groups := map[int]bool{}
	for _, p := range descendants(r.strangers) {
		if !r.spares(p) && p.group != r.keeper {
			groups[p.group] = true
		}
	}
	return groups
}

func (r *reach) spares(p process) bool {
	session, _ := unix.Getsid(0)
	return r.spareDaemons && p.session != session
}

// sparesADaemon looks only once the command's own group is gone, since the search takes time.
func (r *reach) sparesADaemon() bool {
	return groupIsGone(r.id) && slices.ContainsFunc(descendants(r.strangers), r.spares)
}

func (r *reach) empty() bool { return groupIsGone(r.id) && len(r.groups()) == 0 }

// send signals the command's own group. Here and below, errors from kill(2) are
// dropped: a group may empty at any moment, and empty tells whether it has.
func (r *reach) send(sig syscall.Signal) { _ = syscall.Kill(-r.id, sig) }

func (r *reach) sendAll(sig syscall.Signal) {
	r.send(sig) // before the search, which takes time
	r.sendOthers(sig)
}

func (r *reach) sendOthers(signals ...syscall.Signal) {
	for id := range r.groups() {
		for _, sig := range signals {
			if id != r.id {
				_ = syscall.Kill(-id, sig)
			}
		}
	}
}

func groupIsGone(id int) bool { return errors.Is(syscall.Kill(-id, 0), syscall.ESRCH) }
