package peers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

var openToAll = zk.WorldACL(zk.PermAll)

type zkClient struct {
	sessions[*zkSession]
	cfg lock.Config
}

func connectZooKeeper(cfg lock.Config) (lock.Client, error) { return &zkClient{cfg: cfg}, nil }

// zkPath keeps a slash in the name from making it a path.
func zkPath(name string) string { return "/lock-" + url.PathEscape(name) }

// TryAcquire looks before it locks, since zk.Lock can only wait. A client that may wait does
// not read the token either. The recipe gets one for nothing, its node's sequence number, and
// the two more requests are only the price of zk.Lock's hiding that.
func (c *zkClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	s, err := c.live(func() (*zkSession, error) { return openZKSession(c.cfg) })
	if err != nil {
		return nil, err
	}
	path := zkPath(name)
	if c.cfg.MaxWait > 0 {
		return s.lock(ctx, path)
	}
	if err := within(ctx, func() error { return s.requireFree(path) }); err != nil {
		return nil, err
	}
	release, err := s.lock(ctx, path)
	if err != nil {
		return nil, err
	}
	var token int64
	err = within(ctx, func() (err error) {
		token, err = s.token(path)
		return err
	})
	if err != nil {
		return nil, endAfter(s.Lease, err)
	}
	return leaseUnder{s, token, release}, nil
}

// A zkSession is a connection that is closed once its session may be over. Left to
// itself, zk.Conn would go on with a new session, without its locks.
type zkSession struct {
	*locks.Lease
	conn *zk.Conn
}

func openZKSession(cfg lock.Config) (_ *zkSession, err error) {
	s := new(zkSession)
	s.Lease = locks.NewLease(0, time.Time{}, func(context.Context) error { s.conn.Close(); return nil })
	s.conn, _, err = zk.Connect(cfg.Addrs, cfg.TTL,
		zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithEventCallback(watchSession(cfg.TTL, s.End)))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.Context(), s.conn.Close)
	return s, nil
}

// watchSession is the loss signal. A client that is cut off is never told that its
// session has expired. It drops a silent server after two thirds of the timeout, so
// it can count on one more third to find another.
func watchSession(timeout time.Duration, end func()) zk.EventCallback {
	var grace *time.Timer // session events all come from one goroutine
	return func(e zk.Event) {
		switch {
		case e.Type != zk.EventSession:
		case e.State == zk.StateExpired:
			end()
		case e.State == zk.StateDisconnected && grace == nil:
			grace = time.AfterFunc(timeout/3, end)
		case e.State == zk.StateHasSession && grace != nil:
			grace.Stop()
			grace = nil
		}
	}
}

// requireFree syncs first, because a follower answers reads without asking the leader.
func (s *zkSession) requireFree(path string) error {
	if _, err := s.conn.Sync(path); err != nil {
		return err
	}
	queue, _, err := s.conn.Children(path)
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return nil
	case err == nil && len(queue) > 0:
		return lock.ErrHeld
	}
	return err
}

func (s *zkSession) lock(ctx context.Context, path string) (locks.Release, error) {
	l := zk.NewLock(s.conn, path, openToAll)
	unlock := func() error { return endAfter(s.Lease, l.Unlock()) }
	locked := make(chan error, 1)
	go func() {
		s.makeParent(path)
		locked <- endAfter(s.Lease, l.Lock())
	}()
	select {
	case err := <-locked:
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context) error { return within(ctx, unlock) }, nil
	case <-ctx.Done():
		// zk.Lock cannot leave the queue, so its turn is passed on when it comes.
		go func() {
			if <-locked == nil {
				_ = unlock() // a failure ends the session, which unlocks too
			}
		}()
		return nil, ctx.Err()
	}
}

// makeParent saves a new name the failed write by which zk.Lock would find that it has
// no parent node. If this fails, zk.Lock makes the node or reports why it cannot.
func (s *zkSession) makeParent(path string) {
	if exists, _, err := s.conn.Exists(path); err == nil && !exists {
		_, _ = s.conn.Create(path, nil, zk.FlagPersistent, openToAll)
	}
}

// token returns the zxid that created the holder's node. Unlike the node's sequence
// number, it does not start again when the parent is deleted.
func (s *zkSession) token(path string) (int64, error) {
	queue, _, err := s.conn.Children(path)
	if len(queue) == 0 {
		return 0, cmp.Or(err, locks.ErrLost)
	}
	sequence := func(node string) string { return node[strings.LastIndex(node, "-")+1:] } // ten digits
	first := slices.MinFunc(queue, func(a, b string) int { return strings.Compare(sequence(a), sequence(b)) })
	_, stat, err := s.conn.Get(path + "/" + first)
	if err != nil {
		return 0, err
	}
	if stat.EphemeralOwner != s.conn.SessionID() {
		return 0, locks.ErrLost
	}
	return stat.Czxid, nil
}

// within stops waiting for call when ctx ends, since go-zookeeper takes no contexts.
func within(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

const (
	// zooKeeperJar is where Debian and Ubuntu put it. Its manifest names what it needs.
	zooKeeperJar = "/usr/share/java/zookeeper.jar"
	// Without a logger, a server that cannot start would not say why.
	loggerJar = "/usr/share/java/slf4j-simple.jar"
)

// Sessions expire on a tick, so it is short. The limits between servers are counted in
// ticks, and come to 30 and 10 seconds.
const zooKeeperSettings = `tickTime=500
initLimit=60
syncLimit=20
maxSessionTimeout=60000
dataDir=./data
clientPortAddress=127.0.0.1
admin.enableServer=false
4lw.commands.whitelist=srvr
`

func startZooKeeper(ctx context.Context) (lock.Deployment, error) {
	_, noJava := exec.LookPath("java")
	if _, noJar := os.Stat(zooKeeperJar); noJava != nil || noJar != nil {
		return nil, servers.NotInstalled("ZooKeeper", "zookeeper")
	}
	return (&cluster{name: "zookeeper", ports: 3, command: zooKeeperCommand, leads: zooKeeperLeads}).start(ctx)
}

// zooKeeperCommand goes round zkServer.sh, which reads the machine's own settings and
// opens a JMX port.
func zooKeeperCommand(members []*proc.Daemon, i int) (*exec.Cmd, error) {
	m := members[i]
	settings := fmt.Appendf(nil, "%sclientPort=%s\n", zooKeeperSettings, m.Ports[0])
	for id, peer := range members {
		settings = fmt.Appendf(settings, "server.%d=%s:%s\n", id+1, peer.Ports[1].Addr(), peer.Ports[2])
	}
	err := errors.Join(
		os.WriteFile(m.Path("zoo.cfg"), settings, 0o600),
		os.Mkdir(m.Path("data"), 0o700),
		os.WriteFile(m.Path("data/myid"), []byte(strconv.Itoa(i+1)), 0o600),
	)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("java",
		"-Xms64m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-XX:-UsePerfData", "-Djava.io.tmpdir=.", // a killed JVM would leave files in /tmp
		"-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", zooKeeperJar+":"+loggerJar, "org.apache.zookeeper.server.quorum.QuorumPeerMain", "./zoo.cfg",
	)
	cmd.Env = []string{} // JAVA_TOOL_OPTIONS could open ports
	return cmd, nil
}

// zooKeeperLeads does without zk.FLWSrvr, which takes no context and cannot parse the
// version line of every build.
func zooKeeperLeads(ctx context.Context, addr string) (bool, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return false, err
	}
	status, err := io.ReadAll(conn)
	if err != nil {
		return false, err
	}
	if !bytes.Contains(status, []byte("\nMode: ")) {
		return false, errNoLeader
	}
	return bytes.Contains(status, []byte("\nMode: leader\n")), nil
}
