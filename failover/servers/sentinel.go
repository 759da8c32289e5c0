package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const sentinelConfig = `sentinel monitor %[1]s %[2]s %[3]s %[4]d
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 2000
`

// Sentinels is a group of real Sentinels that watch one master.
type Sentinels struct {
	MasterName string
	Servers    []*Server
	// PeerLink is the only way from the Sentinels and the replica to the first master, and until a
	// failover they name that by the link's address. Its faults spare the clients that use it too.
	// Containers have none: on Linux, they cannot reach the host's loopback.
	PeerLink *link.Link
}

// AddSentinels starts n Sentinels that watch the master of replica, and returns once they
// know the replica and each other.
func (f *Fleet) AddSentinels(ctx context.Context, replica *Server, n int) (_ *Sentinels, err error) {
	g, addr := &Sentinels{MasterName: "locks"}, replica.master.Addr()
	if _, isChild := replica.Host.(*process); isChild {
		// Only a replica sends the one, and only a Sentinel gives its connection such a name.
		links, addrs, err := f.Route([]string{addr}, "PSYNC", "\r\nsentinel-")
		if err != nil {
			return nil, err
		}
		g.PeerLink, addr = links[0], addrs[0]
	}
	if err := replica.follow(ctx, addr); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	cfg := Config{Sentinel: fmt.Sprintf(sentinelConfig, g.MasterName, host, port, n/2+1)}
	if g.Servers, err = f.addEach(ctx, n, Topology{Config: cfg}); err != nil {
		return nil, err
	}
	for _, s := range g.Servers {
		// A Sentinel that is stalled for two seconds, as on a busy machine,
		// would otherwise refuse to act for thirty. The ping period cannot be
		// much shorter: a replica is eligible only if its INFO, read once a
		// second during a failover, is younger than five periods.
		err := s.do(ctx, "SENTINEL", "DEBUG", "tilt-period", 1000, "ping-period", 500, "info-period", 100, "publish-period", 100, "ask-period", 100)
		if err != nil {
			return nil, err
		}
	}
	return g, g.awaitAll(ctx, g.canFailOver)
}

// AwaitMaster waits until every Sentinel names s as the master.
func (g *Sentinels) AwaitMaster(ctx context.Context, s *Server) error {
	return g.awaitAll(ctx, func(ctx context.Context, sentinel *Server) error {
		addr, err := sentinel.client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", g.MasterName).StringSlice()
		if err == nil && strings.Join(addr, ":") != s.Addr() {
			return fmt.Errorf("sentinel %s names %v, not %s", sentinel.Addr(), addr, s.Addr())
		}
		return err
	})
}

func (g *Sentinels) awaitAll(ctx context.Context, check func(context.Context, *Server) error) error {
	return proc.Poll(ctx, func(ctx context.Context) (err error) {
		for _, s := range g.Servers {
			err = errors.Join(err, check(ctx, s))
		}
		return err
	})
}

// canFailOver checks that a Sentinel knows its peers and a replica to promote.
func (g *Sentinels) canFailOver(ctx context.Context, s *Server) error {
	list := func(what string) []map[string]string {
		cmd := redis.NewMapStringStringSliceCmd(ctx, "SENTINEL", what, g.MasterName)
		_ = s.client.Process(ctx, cmd) // without an answer the list is empty
		return cmd.Val()
	}
	peers, replicas := list("SENTINELS"), list("REPLICAS")
	if len(peers) < len(g.Servers)-1 || len(replicas) == 0 || replicas[0]["master-link-status"] != "ok" {
		return fmt.Errorf("sentinel %s knows %d peers and the replicas %v", s.Addr(), len(peers), replicas)
	}
	return nil
}
