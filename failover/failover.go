// Package failover breaks locks on purpose. A scenario starts real servers on
// loopback, runs real clients against a shared counter, injects a fault and records
// a history, from which package check reads the verdict.
//
// Run takes one of the Contenders or a lock of your own: see package lock and the
// example. A program that runs the scenarios holder-crash or process-pause must call
// HolderMain first.
package failover

import (
	"context"

	"github.com/quorumlock/quorumlock/failover/history"
)

// Options adjusts a run. The zero value is ready to use.
type Options struct {
	// Backend is "process" or "docker". Empty means processes if redis-server or
	// valkey-server is on PATH, and Docker otherwise.
	Backend string
	// BeforeFault is called once before each fault, with the servers running. It may
	// take as long as it likes: leases do not wait for a reader, so after a slow call
	// the scenario is played again on new servers up to that fault. An error ends
	// the run.
	BeforeFault func(context.Context, Step) error
	// Snapshots has the servers read around each event, for Result.Snapshots. That
	// adds some milliseconds to each step of the story.
	Snapshots bool
}

// Step is a fault that is about to be injected.
type Step struct {
	Fault  string          // in the imperative, such as "kill node 1"
	Events []history.Event // what has happened since the previous Step
}

// Result is the outcome of one scenario with one lock.
type Result = history.Result
