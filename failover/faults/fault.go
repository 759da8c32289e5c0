// Package faults harms servers, links and processes. Each fault comes with its undoing.
// Scenarios, chaos runs, the sale, the benchmark and the tests all inject them from here.
package faults

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// A Kind is a way to do harm.
type Kind string

// The faults of Servers.
const (
	Kill         Kind = "kill"          // SIGKILL; healing starts them empty
	Restart      Kind = "restart"       // SIGKILL, and an empty start at once
	StaleRestart Kind = "stale-restart" // a snapshot; healing restarts them from it
	Freeze       Kind = "freeze"        // SIGSTOP
	Flush        Kind = "flush"         // FLUSHALL
	Evict        Kind = "evict"         // a memory limit throws out every key that has an expiry
	DeleteKeys   Kind = "delete-keys"   // those that match Keys
	ClockJump    Kind = "clock-jump"    // the wall clock steps ahead by Delay; healing steps it back
	ClockRate    Kind = "clock-rate"    // the wall clock runs at Rate times real time
)

// The faults whose Servers are replicas, or in a Cluster.
const (
	ReplicaLag Kind = "replica-lag" // they get none of their master's later writes
	Promote    Kind = "promote"     // they become masters, without the writes that were held
	Failover   Kind = "failover"    // the same by CLUSTER FAILOVER
	Takeover   Kind = "takeover"    // the same with TAKEOVER, which waits for nobody
	OldMaster  Kind = "old-master"  // the first is frozen, the second takes over; healing wakes the first
	Reshard    Kind = "reshard"     // Slot begins to move to a master; healing ends the move
)

// The faults of Links.
const (
	Partition    Kind = "partition"     // everything is lost, silently
	Delay        Kind = "delay"         // by Delay, each way
	SlowReplies  Kind = "slow-replies"  // by Delay
	LateRequests Kind = "late-requests" // held back; healing delivers them
	LateWrites   Kind = "late-writes"   // likewise, but commands that only read get through
	LateReplies  Kind = "late-replies"  // likewise
	LostReplies  Kind = "lost-replies"  // the requests run
	LostAcks     Kind = "lost-acks"     // the same, on the way to the resource that the lock protects
	Cut          Kind = "cut"           // the open connections close
)

// The faults of a client. A scenario makes the last two itself, so Inject does not know them.
const (
	ProcessPause Kind = "process-pause" // SIGSTOP of Process
	ProcessKill  Kind = "process-kill"  // SIGKILL of Process
	SlowWork     Kind = "slow-work"     // its work outlasts the TTL
	Unreachable  Kind = "unreachable"   // some nodes refuse its connections
)

// A Fault is a Kind and its victims. It spares those that the Kind is not for.
type Fault struct {
	Kind    Kind
	Servers []*servers.Server
	Links   []*link.Link
	Process *proc.Process
	Delay   time.Duration
	Rate    float64
	Slot    int
	Keys    string // a pattern, as for KEYS
}

// A Heal ends one fault, and leaves the others in force. A fault need not be healed.
type Heal func(context.Context) error

func nothingToHeal(context.Context) error { return nil }

// Inject begins a fault, on all of its victims at once. Faults may overlap. One that
// this platform cannot make gives a servers.UnavailableError.
func Inject(ctx context.Context, f Fault) (Heal, error) {
	heal, err := f.begin(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		err = servers.UnavailableError("the fault " + f.Kind + " is not available: run it on Linux or macOS")
	}
	return heal, err
}

func (f Fault) begin(ctx context.Context) (Heal, error) {
	if harm, undo := f.serverSteps(); harm != nil {
		return func(ctx context.Context) error { return f.onEach(ctx, undo) }, f.onEach(ctx, harm)
	}
	switch f.Kind {
	case Partition:
		return f.onLinks(link.Effect{Direction: link.Both, Lose: true})
	case Delay:
		return f.onLinks(link.Effect{Direction: link.Both, Delay: f.Delay})
	case SlowReplies:
		return f.onLinks(link.Effect{Direction: link.Replies, Delay: f.Delay})
	case LateRequests:
		return f.onLinks(link.Effect{Direction: link.Requests, Hold: true})
	case LateWrites:
		return f.onLinks(link.Effect{Direction: link.Requests, Hold: true, Only: mayWrite})
	case LateReplies:
		return f.onLinks(link.Effect{Direction: link.Replies, Hold: true})
	case LostReplies, LostAcks:
		return f.onLinks(link.Effect{Direction: link.Replies, Lose: true})
	case Cut:
		for _, l := range f.Links {
			l.Cut()
		}
		return nothingToHeal, nil
	case OldMaster:
		// The master will wake up to its clients' requests before it hears that it was replaced.
		wake, err := Inject(ctx, Fault{Kind: Freeze, Servers: f.Servers[:1]})
		if err != nil {
			return nil, err
		}
		return wake, f.Servers[1].TakeOver(ctx)
	case Reshard:
		return beginReshard(ctx, f.Slot, f.Servers[0])
	case ProcessPause:
		return func(context.Context) error { return f.Process.Resume() }, f.Process.Pause()
	case ProcessKill:
		f.Process.Kill()
		return nothingToHeal, nil
	}
	return nil, fmt.Errorf("unknown fault %q", f.Kind)
}

// mayWrite matches a request with a command that a lock could change its key with.
var mayWrite = regexp.MustCompile(`(?i)\r\n(del|delex|unlink|getdel|getset|getex|set|m?setnx|p?setex|p?expire(at)?|hset|hdel|zadd|zrem|eval(sha)?|fcall|exec)\r\n`)

func (f Fault) onLinks(effect link.Effect) (Heal, error) {
	var undos []func()
	for _, l := range f.Links {
		undos = append(undos, l.Apply(effect))
	}
	return func(context.Context) error {
		for _, undo := range undos {
			undo()
		}
		return nil
	}, nil
}
