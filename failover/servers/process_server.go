package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// processServer is a server that runs as a child process.
type processServer struct {
	Control
	daemon *proc.Daemon
	binary string
	args   []string
	clock  *fakeClock // nil on the real clock
}

func (s *processServer) Kill(context.Context) error {
	s.daemon.Kill()
	return nil
}

func (s *processServer) Pause(context.Context) error  { return s.daemon.Child().Pause() }
func (s *processServer) Resume(context.Context) error { return s.daemon.Child().Resume() }

func (s *processServer) Restart(ctx context.Context, data Data) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.daemon.Kill()
	if data == Empty {
		if err := os.RemoveAll(s.daemon.Path(SnapshotFile)); err != nil {
			return err
		}
	}
	cmd := exec.Command(s.binary, slices.Concat(s.args, []string{"--bind", "127.0.0.1"})...)
	if s.clock != nil {
		return s.startOnFakeClock(ctx, cmd)
	}
	if err := s.daemon.Start(cmd); err != nil {
		return err
	}
	return s.awaitReady(ctx)
}

// awaitReady reads the log because PING would prove less: it may be refused by
// an ACL, or answered by a stranger that took the port.
func (s *processServer) awaitReady(ctx context.Context) error {
	err := s.daemon.Await(ctx, func(context.Context) error {
		log, err := os.ReadFile(s.daemon.Path("log"))
		if err == nil && !ReadyLine.Match(log) {
			return errors.New("its log does not say that it is ready")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s on %s: %w", filepath.Base(s.binary), s.Addr(), err)
	}
	return nil
}

// processReplica follows its master through a link. Loopback replicates too fast
// for a kill to beat it, so the stream has to be held on the way.
type processReplica struct {
	*processServer
	master Server
	link   *link.Link
}

func (r *processReplica) Sync(ctx context.Context) error { return r.SyncWith(ctx, r.master) }

func (r *processReplica) HoldReplication(context.Context) error {
	r.link.Hold(link.Both)
	return nil
}

func (r *processReplica) DropReplication(context.Context) error {
	r.link.Hold(link.Both)
	r.link.Cut()
	return nil
}

func (r *processReplica) ResumeReplication(context.Context) error {
	r.link.Heal()
	return nil
}
