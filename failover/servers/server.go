package servers

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Server is one real Redis server. It is as safe for concurrent use as its Host.
type Server struct {
	Host
	Clock   *FakeClock // nil on the real clock
	Cluster *Cluster   // nil unless it is a member
	ID      string     // in its Cluster

	client  *redis.Client
	master  *Server     // of a replica outside a Cluster
	stopped atomic.Bool // killed or paused, so there is no use in asking it
}

// Addrs returns the addresses of servers, or of links to them.
func Addrs[S interface{ Addr() string }](servers []S) (addrs []string) {
	for _, s := range servers {
		addrs = append(addrs, s.Addr())
	}
	return addrs
}

// Client is for setting up and looking on. The fleet closes it.
func (s *Server) Client() *redis.Client { return s.client }

// Do is Host.Do, and keeps track of whether the server runs.
func (s *Server) Do(ctx context.Context, action Action) error {
	s.stopped.Store(true)
	err := s.Host.Do(ctx, action)
	s.stopped.Store(err != nil || action == Kill || action == Pause)
	return err
}

// Snapshot saves the data for the restart FromSnapshot.
func (s *Server) Snapshot(ctx context.Context) error { return s.do(ctx, "SAVE") }

// Promote makes a replica a master, and returns once it is one.
func (s *Server) Promote(ctx context.Context) error {
	if s.Cluster != nil {
		return s.failOver(ctx)
	}
	return s.do(ctx, "REPLICAOF", "NO", "ONE")
}

// HoldReplication keeps the master's later writes from reaching a replica. Loopback replicates
// too fast for a kill to beat it, so the replica is disconnected beforehand. It tries to come
// back as a user that does not exist.
func (s *Server) HoldReplication(ctx context.Context) error {
	if err := s.do(ctx, "CONFIG", "SET", "masteruser", "locked-out", "masterauth", "locked-out"); err != nil {
		return err
	}
	return s.do(ctx, "CLIENT", "KILL", "TYPE", "master")
}

// ResumeReplication lets a replica catch up with a master that lives.
func (s *Server) ResumeReplication(ctx context.Context) error {
	return s.do(ctx, "CONFIG", "SET", "masteruser", "", "masterauth", s.client.Options().Password)
}

// follow makes s a replica of its master, which it reaches at addr, and waits until writes arrive.
func (s *Server) follow(ctx context.Context, addr string) error {
	host, port, _ := net.SplitHostPort(addr)
	if err := s.do(ctx, "REPLICAOF", host, port); err != nil {
		return err
	}
	return s.Sync(ctx)
}

// Sync waits until a replica has every earlier write to its master, and leaves no key behind.
// "Link up" is reported up to a second too early, so it then waits for a message that can only
// come through the stream.
func (s *Server) Sync(ctx context.Context) error {
	if s.Cluster != nil {
		return s.Cluster.AwaitHealthy(ctx)
	}
	caughtUp := func(ctx context.Context) error { return s.caughtUp(ctx, s.master, 0) }
	if err := proc.Poll(ctx, caughtUp); err != nil {
		return err
	}
	if err := s.master.do(ctx, "PUBLISH", "sync", ""); err != nil {
		return err
	}
	return proc.Poll(ctx, caughtUp)
}

// caughtUp fails unless s has got all that master has sent, and no fewer than least bytes.
func (s *Server) caughtUp(ctx context.Context, master *Server, least int) error {
	// A busy master has moved on by the time that its replica is asked, so the order matters.
	sent, sentErr := strconv.Atoi(master.client.InfoMap(ctx, "replication").Item("Replication", "master_repl_offset"))
	info := s.client.InfoMap(ctx, "replication")
	got, _ := strconv.Atoi(info.Item("Replication", "slave_repl_offset"))
	if sentErr != nil || info.Item("Replication", "master_link_status") != "up" || got < max(sent, least) {
		return fmt.Errorf("replica %s is behind its master %s", s.Addr(), master.Addr())
	}
	return nil
}

func (s *Server) do(ctx context.Context, args ...any) error {
	if err := s.client.Do(ctx, args...).Err(); err != nil {
		return fmt.Errorf("%v on %s: %w", args[:min(2, len(args))], s.Addr(), err)
	}
	return nil
}
