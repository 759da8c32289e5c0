package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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
	ReplicaLag   Kind = "replica-lag"   // replicas get none of their master's later writes
	ClockJump    Kind = "clock-jump"    // the wall clock steps ahead by Delay
	ClockRate    Kind = "clock-rate"    // the wall clock runs at Rate times real time
)

// The faults of a Cluster, whose Servers are members.
const (
	Failover Kind = "failover" // CLUSTER FAILOVER on replicas
	Takeover Kind = "takeover" // the same with TAKEOVER, which waits for nobody
	Reshard  Kind = "reshard"  // Slot begins to move to a master; healing ends the move
)

// The faults of Links.
const (
	Partition    Kind = "partition"     // everything is lost, silently
	Delay        Kind = "delay"         // by Delay, each way
	SlowReplies  Kind = "slow-replies"  // by Delay
	LateRequests Kind = "late-requests" // held back; healing delivers them
	LateReplies  Kind = "late-replies"  // likewise
	LostReplies  Kind = "lost-replies"  // the requests run
	Cut          Kind = "cut"           // the open connections close
)

// The faults of a client's Process.
const (
	ProcessPause Kind = "process-pause" // SIGSTOP
	ProcessKill  Kind = "process-kill"  // SIGKILL
)

// A Fault is a Kind and its victims. It spares those that the Kind is not for.
type Fault struct {
	Kind    Kind
	Servers []servers.Server
	Links   []*link.Link
	Process *proc.Process
	Delay   time.Duration
	Rate    float64
	Slot    int

	move *servers.Move
}

// A Heal ends one fault. A fault need not be healed before Close.
type Heal func(context.Context) error

// Inject begins a fault, on all of its victims at once. Faults may overlap. One that
// this platform cannot make gives a *server.UnavailableError.
func (f *Fleet) Inject(ctx context.Context, fault Fault) (Heal, error) {
	err := fault.begin(ctx, f.Cluster)
	if errors.Is(err, errors.ErrUnsupported) {
		err = &servers.UnavailableError{What: "the fault " + string(fault.Kind), Remedy: "run it on Linux or macOS"}
	}
	if err != nil {
		return nil, err
	}
	f.active = append(f.active, &fault)
	return func(ctx context.Context) error {
		f.active = slices.DeleteFunc(f.active, func(other *Fault) bool { return other == &fault })
		for _, l := range fault.Links {
			// A link heals only as a whole, so put back the faults that go on.
			l.Heal()
			for _, other := range f.active {
				if slices.Contains(other.Links, l) {
					other.harm(l)
				}
			}
		}
		return fault.end(ctx, f.Cluster)
	}, nil
}

func (f *Fault) begin(ctx context.Context, cluster *servers.Cluster) error {
	switch f.Kind {
	case Kill:
		return f.each(func(s servers.Server) error { return s.Kill(ctx) })
	case Restart:
		return f.each(func(s servers.Server) error { return s.Restart(ctx, servers.Empty) })
	case StaleRestart:
		return f.each(func(s servers.Server) error { return s.Snapshot(ctx) })
	case Freeze:
		return f.each(func(s servers.Server) error { return s.Pause(ctx) })
	case ReplicaLag:
		return f.each(func(s servers.Server) error { return s.(servers.Replica).HoldReplication(ctx) })
	case ClockJump:
		return f.each(func(s servers.Server) error { return s.JumpClock(ctx, f.Delay) })
	case ClockRate:
		return f.each(func(s servers.Server) error { return s.SetClockRate(ctx, f.Rate) })
	case Failover:
		return f.each(func(s servers.Server) error { return s.Promote(ctx) })
	case Takeover:
		return f.each(func(s servers.Server) error { return s.(*servers.Member).TakeOver(ctx) })
	case Reshard:
		return f.beginReshard(ctx, cluster)
	case Partition, Delay, SlowReplies, LateRequests, LateReplies, LostReplies, Cut:
		for _, l := range f.Links {
			f.harm(l)
		}
		return nil
	case ProcessPause:
		return f.Process.Pause()
	case ProcessKill:
		f.Process.Kill()
		return nil
	}
	return fmt.Errorf("unknown fault %q", f.Kind)
}

func (f *Fault) harm(l *link.Link) {
	switch f.Kind {
	case Partition:
		l.Partition()
	case Delay:
		l.Delay(link.Both, f.Delay)
	case SlowReplies:
		l.Delay(link.Replies, f.Delay)
	case LateRequests:
		l.Hold(link.Requests)
	case LateReplies:
		l.Hold(link.Replies)
	case LostReplies:
		l.Lose(link.Replies)
	case Cut:
		l.Cut()
	}
}

func (f *Fault) end(ctx context.Context, cluster *servers.Cluster) error {
	switch f.Kind {
	case Kill:
		return f.each(func(s servers.Server) error { return s.Restart(ctx, servers.Empty) })
	case StaleRestart:
		return f.each(func(s servers.Server) error { return s.Restart(ctx, servers.FromSnapshot) })
	case Freeze:
		return f.each(func(s servers.Server) error { return s.Resume(ctx) })
	case ReplicaLag:
		return f.each(func(s servers.Server) error { return s.(servers.Replica).ResumeReplication(ctx) })
	case ClockRate:
		return f.each(func(s servers.Server) error { return s.SetClockRate(ctx, 1) })
	case Reshard:
		return f.endReshard(ctx, cluster)
	case ProcessPause:
		return f.Process.Resume()
	}
	return nil
}

func (f *Fault) each(do func(servers.Server) error) error {
	var all errgroup.Group
	for _, s := range f.Servers {
		all.Go(func() error { return do(s) })
	}
	return all.Wait()
}
