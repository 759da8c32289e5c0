package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorumlock/quorumlock/redlock"
)

// lockFlags say how to take and keep a lock. run and hold share them.
type lockFlags struct {
	flags *pflag.FlagSet

	ttl, wait, maxHold time.Duration
	owner              string
	permits            int
	all                bool
}

func (l *lockFlags) addFlags(cmd *cobra.Command) {
	l.flags = cmd.Flags()
	l.flags.DurationVar(&l.ttl, "ttl", 10*time.Second, "how long the lock outlives a crash")
	l.flags.DurationVar(&l.wait, "wait", 0, "longest wait; 0 tries once (default: no limit)")
	l.flags.DurationVar(&l.maxHold, "max-hold", 0, "stop renewing after this long (default: no limit)")
	l.flags.StringVar(&l.owner, "owner", "", "`label` that status shows (default host:pid)")
	l.flags.IntVar(&l.permits, "permits", 0, "be one of at most `N` holders")
	l.flags.BoolVar(&l.all, "all", false, "with --permits: take all of them, and be alone")
}

// check refuses flags that do not go together.
func (l *lockFlags) check(*cobra.Command, []string) error {
	switch {
	case l.all && !l.flags.Changed("permits"):
		return errors.New("--all needs --permits N, with the N that the other callers give")
	case l.flags.Changed("once") && l.flags.Changed("every"):
		return errors.New("--once does not go with --every: give --every for a periodic job")
	case l.flags.Changed("every") && l.flags.Changed("permits"):
		return errors.New("--every does not go with --permits: a periodic job has one holder")
	case l.flags.Changed("once") && l.takesOnePermit():
		return errors.New("--once does not go with --permits, unless --all is given: a job that runs once has one holder")
	}
	return nil
}

// ownerLabel is what status shows of this process.
func (l *lockFlags) ownerLabel() string {
	if l.owner != "" {
		return l.owner
	}
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

// options leaves the ranges to the library.
func (l *lockFlags) options() []redlock.LockOption {
	opts := []redlock.LockOption{redlock.WithTTL(l.ttl), redlock.WithOwner(l.ownerLabel())}
	if l.flags.Changed("wait") {
		opts = append(opts, redlock.WithMaxWait(l.wait))
	}
	if l.flags.Changed("max-hold") {
		opts = append(opts, redlock.WithMaxHold(l.maxHold))
	}
	if l.all {
		opts = append(opts, redlock.WithAllPermits(l.permits))
	} else if l.takesOnePermit() {
		opts = append(opts, redlock.WithPermits(l.permits))
	}
	return opts
}

// recordingFlag returns the flag of run that has a success recorded, or "" if neither is given.
func (l *lockFlags) recordingFlag() string {
	for _, name := range []string{"once", "every"} {
		if l.flags.Changed(name) {
			return name
		}
	}
	return ""
}

func (l *lockFlags) takesOnePermit() bool { return l.flags.Changed("permits") && !l.all }

func (l *lockFlags) waits() bool { return !l.flags.Changed("wait") || l.wait > 0 }

// whyUnrenewed explains a lease that was running out after it had been held for so long.
func (l *lockFlags) whyUnrenewed(name string, held time.Duration) string {
	if l.maxHold > 0 && held >= l.maxHold {
		return fmt.Sprintf("%q was held past its --max-hold of %s", name, l.maxHold)
	}
	return fmt.Sprintf("the lease on %q was not renewed in time; see 'redlock doctor'", name)
}
