package integration

import (
	"context"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/failover/servers/container"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// silence is how long a test watches for something that must not happen.
const silence = 200 * time.Millisecond

func (s *backendSuite) set(on *servers.Server, key string) {
	s.T().Helper()
	s.Require().NoError(on.Client().Set(s.ctx, key, 1, 0).Err())
}

func (s *backendSuite) keys(on *servers.Server) []string {
	s.T().Helper()
	keys, err := on.Client().Keys(s.ctx, "*").Result()
	s.Require().NoError(err)
	return keys
}

func (s *backendSuite) requireRefused(addr string) {
	s.T().Helper()
	_, err := net.Dial("tcp", addr)
	s.Require().ErrorIs(err, syscall.ECONNREFUSED)
}

// requireDead allows for the engine's proxy, which accepts a connection to a dead container and then closes it.
func (s *backendSuite) requireDead(addr string) {
	s.T().Helper()
	conn, err := net.Dial("tcp", addr)
	if s.name == backends.Process || err != nil {
		s.Require().ErrorIs(err, syscall.ECONNREFUSED)
		return
	}
	defer conn.Close()
	s.Require().NoError(conn.SetDeadline(time.Now().Add(proc.ReadyTimeout)))
	_, err = conn.Read(make([]byte, 1))
	s.Require().Error(err)
	s.Require().NotErrorIs(err, os.ErrDeadlineExceeded)
}

func (s *backendSuite) TestKillAndRestart() {
	f := s.fleet(1)
	node := f.Servers[0]
	s.set(node, "saved")
	s.Require().NoError(node.Snapshot(s.ctx))
	s.set(node, "unsaved")
	// A server that was asked to stop, and not killed, would now save.
	s.Require().NoError(node.Client().ConfigSet(s.ctx, "save", "3600 1").Err())

	f.Kill(0, 0)
	s.requireDead(f.Addrs[0])

	f.Restart(servers.FromSnapshot, 0)
	s.Equal(f.Addrs[0], node.Addr())
	s.Equal([]string{"saved"}, s.keys(node))

	f.Restart(servers.Empty, 0)
	s.Empty(s.keys(node))
}

func (s *backendSuite) TestPauseKeepsConnectionsAndAnswersLater() {
	f := s.fleet(1)
	conn, err := net.Dial("tcp", f.Addrs[0])
	s.Require().NoError(err)
	defer conn.Close()
	ping := func(request string, patience time.Duration) error {
		s.Require().NoError(conn.SetDeadline(time.Now().Add(patience)))
		_, err := conn.Write([]byte(request))
		s.Require().NoError(err)
		_, err = conn.Read(make([]byte, 16))
		return err
	}
	s.Require().NoError(ping("PING\r\n", proc.ReadyTimeout))

	f.Pause(0, 0)
	s.ErrorIs(ping("PING\r\n", silence), os.ErrDeadlineExceeded)
	f.Resume(0, 0)
	s.NoError(ping("", proc.ReadyTimeout))

	f.Pause(0)
	f.Kill(0)
	s.requireDead(f.Addrs[0])
}

func (s *backendSuite) TestHeldReplicationCatchesUpOrIsLostWithTheMaster() {
	f := s.fleet(1)
	master := f.Servers[0]
	replica, err := f.AddReplica(s.ctx, master)
	s.Require().NoError(err)
	s.True(redis.IsReadOnlyError(replica.Client().Set(s.ctx, "refused", 1, 0).Err()))

	s.Require().NoError(replica.HoldReplication(s.ctx))
	s.set(master, "late")
	time.Sleep(silence)
	s.Empty(s.keys(replica))
	s.Require().NoError(replica.ResumeReplication(s.ctx))
	s.Require().NoError(replica.Sync(s.ctx))
	s.Equal([]string{"late"}, s.keys(replica))

	s.Require().NoError(replica.HoldReplication(s.ctx))
	s.set(master, "lost")
	f.Kill(0)
	s.Require().NoError(replica.Promote(s.ctx))
	s.set(replica, "new")
	s.ElementsMatch([]string{"late", "new"}, s.keys(replica))
}

func (s *backendSuite) TestServerThatCannotStartSaysWhy() {
	_, err := s.backend.Start(s.ctx, servers.Config{Args: []string{"--no-such-setting", "1"}})
	s.ErrorContains(err, "no-such-setting")
}

func (s *backendSuite) TestCloseLeavesNothingEvenAfterACancelledStart() {
	s.backend = openBackend(s.T(), s.name)
	f := s.fleet(1)
	replica, err := f.AddReplica(s.ctx, f.Servers[0])
	s.Require().NoError(err)
	dir := replica.Client().ConfigGet(s.ctx, "dir").Val()["dir"]
	s.Require().NotEmpty(s.leftovers(dir))
	f.Pause(0)

	ctx, cancel := context.WithTimeout(s.ctx, 2*time.Millisecond)
	defer cancel()
	_, _ = f.Add(ctx, servers.Config{})
	s.Require().NoError(s.backend.Close())

	s.Empty(s.leftovers(dir))
	s.requireRefused(f.Addrs[0])
	s.requireRefused(replica.Addr())
	_, err = s.backend.Start(s.ctx, servers.Config{})
	s.ErrorIs(err, proc.ErrClosed)
}

// leftovers lists the back end's containers and networks, or else a server's folder.
func (s *backendSuite) leftovers(dir string) (found []string) {
	b, ok := s.backend.(*container.Backend)
	if !ok {
		if _, err := os.Stat(dir); err == nil {
			found = append(found, dir)
		}
		return found
	}
	return labelled(s.T(), b.Run)
}
