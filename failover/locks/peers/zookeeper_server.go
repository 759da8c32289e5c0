package peers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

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
