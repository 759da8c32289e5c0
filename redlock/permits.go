package redlock

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

const maxPermits = script.MaxPermits

// WithPermits makes the caller one of at most n holders of the name, from 1 to 1,024. They
// are admitted in order of arrival. All callers of a name must give the same n, and another is
// refused while a permit is held. A caller that gives no such option keeps new holders out, but does not wait for those inside.
//
// Each permit has tokens of its own; see [Lease.Permit]. [Locker.DoAll], [Locker.Once] and
// [Lease.HandOver] refuse a permit. [Locker.Acquire] refuses to wait for a second one under
// the first one's context, since holders that all did so would wait forever.
func WithPermits(n int) LockOption {
	return func(o *leaseOptions) { o.share.permits, o.share.one = n, true }
}

// WithAllPermits makes the caller the only holder of a name that others take with
// [WithPermits] and the same n, as the writer of a read/write lock is. It waits for those
// who came before it, and those who come later wait for it. [Locker.DoAll] refuses it.
func WithAllPermits(n int) LockOption {
	return func(o *leaseOptions) { o.share.permits, o.share.all = n, true }
}

// Permit returns which of the n permits of [WithPermits] the lease is, from 0 to n-1, and 0
// for any other lease. Tokens rise from one holder of a permit to the next, not across permits.
func (s *Lease) Permit() int {
	if s.locker == nil {
		return 0
	}
	_, permit := s.locker.nameOf(s.core.Key())
	return permit
}

// nameOf returns the name that a key is for, and the number of the permit if it is one.
func (l *Locker) nameOf(key string) (name string, permit int) {
	name = key[len(l.prefix):]
	if owner, permit, ok := parsePermit(name); ok {
		return owner, permit
	}
	return name, 0
}

// parsePermit reads what follows the prefix in a permit's key.
func parsePermit(lock string) (name string, permit int, ok bool) {
	rest, ok := strings.CutPrefix(lock, script.PermitHead)
	if !ok {
		return "", 0, false
	}
	colon := strings.LastIndexByte(rest, ':')
	if colon < 1 {
		return "", 0, false
	}
	permit, err := strconv.Atoi(rest[colon+1:])
	return rest[:colon], permit, err == nil
}

// shortage says what a caller of s was short of.
func (s share) shortage() string {
	if s.all {
		return fmt.Sprintf("not all %d permits are free", s.permits)
	}
	return fmt.Sprintf("no permit of %d is free", s.permits)
}

// share is how much of a name a caller asks for. It is zero for the plain lock.
type share struct {
	permits  int
	one, all bool
}

func (s share) String() string {
	switch {
	case s.one:
		return fmt.Sprintf("WithPermits(%d)", s.permits)
	case s.all:
		return fmt.Sprintf("WithAllPermits(%d)", s.permits)
	}
	return "the plain lock"
}

func (s share) check() error {
	switch {
	case s.one && s.all:
		return errors.New("redlock: WithPermits and WithAllPermits exclude each other")
	case (s.one || s.all) && (s.permits < 1 || s.permits > maxPermits):
		return fmt.Errorf("redlock: %d permits; give 1 to %d", s.permits, maxPermits)
	}
	return nil
}

func (s share) refusedBy(call string) error {
	return fmt.Errorf("redlock: %s does not take %s: a job has one holder", call, s)
}

// covers reports whether a holder of s has all that a holder of inner would.
func (s share) covers(inner share) bool {
	return s == inner || s.all && (inner.permits == 0 || inner.permits == s.permits)
}
