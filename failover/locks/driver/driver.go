// Package driver makes a contender of a lock in any language. Its clients are programs
// that speak the protocol of docs/harness.md: lines of JSON on stdin and stdout. Serve
// is the other end, for a lock in Go that has to run in a process of its own.
package driver

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
)

// Name is what results call the lock.
const Name = "exec"

const (
	// defaultPatience is how long a driver may take over one request. It leaves room for
	// a timeout on each of five nodes, twice.
	defaultPatience = 10 * time.Second
	// startPatience is how many times as long init may take, which includes the driver's start.
	startPatience = 3
)

// Command says how to start a driver.
type Command struct {
	Line   string // for sh -c
	Quorum bool

	patience time.Duration
	granted  atomic.Bool
	stderr   tail // of all its drivers
}

// Contender returns the lock. A driver that breaks the protocol aborts the run through
// lock.Config.Abort, since its silence could otherwise pass for a refusal.
func (c *Command) Contender() lock.Contender {
	return lock.Contender{Name: Name, Summary: c.Line, Quorum: c.Quorum, Cluster: true, Driver: true, Open: c.open}
}

// HasGranted reports whether any of the command's drivers has ever got a lock. If a run fails
// before that, no fault has struck yet, and another scenario would fare no better.
func (c *Command) HasGranted() bool { return c.granted.Load() }

// Stderr returns up to the last n lines that the command's drivers printed there.
func (c *Command) Stderr(n int) []string { return c.stderr.last(n) }

// Quote makes one word of text, for a shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
