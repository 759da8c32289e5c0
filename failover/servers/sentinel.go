package servers

import (
	"context"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const sentinelMasterName = "locks"

// Sentinels is a group of real Sentinels that watch one master. Until a failover,
// processes name it by the address of the replica's link to it, not by its Addr:
// otherwise they would point the replica around the link.
type Sentinels struct {
	MasterName string
	Servers    []Server

	link *link.Link // nil in containers
}

// PeerLink returns the only way from the Sentinels and the replica to the first master. Its
// faults spare the clients that use it too, since only Sentinels name their connections so.
func (g *Sentinels) PeerLink() (*link.Link, error) {
	if g.link == nil {
		return nil, NeedsProcesses("a partition between servers")
	}
	g.link.SelectAlso("sentinel-")
	return g.link, nil
}

// Options returns the options for a client that follows the group's master.
func (g *Sentinels) Options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: g.MasterName, SentinelAddrs: Addrs(g.Servers)}
}

// AwaitMaster waits until every Sentinel names s as the master.
func (g *Sentinels) AwaitMaster(ctx context.Context, s Server) error {
	return g.awaitAll(ctx, func(ctx context.Context, sentinel *redis.SentinelClient) error {
		addr, err := sentinel.GetMasterAddrByName(ctx, g.MasterName).Result()
		if err == nil && net.JoinHostPort(addr[0], addr[1]) != s.Addr() {
			return fmt.Errorf("its master is %s:%s, not %s", addr[0], addr[1], s.Addr())
		}
		return err
	})
}

func (g *Sentinels) awaitAll(ctx context.Context, check func(context.Context, *redis.SentinelClient) error) error {
	for _, s := range g.Servers {
		sentinel := redis.NewSentinelClient(&redis.Options{Addr: s.Addr(), ContextTimeoutEnabled: true})
		err := proc.Poll(ctx, func(ctx context.Context) error { return check(ctx, sentinel) })
		sentinel.Close()
		if err != nil {
			return fmt.Errorf("sentinel %s: %w", s.Addr(), err)
		}
	}
	return nil
}

// canFailOver checks that a Sentinel knows its peers and a replica to promote.
func (g *Sentinels) canFailOver(ctx context.Context, sentinel *redis.SentinelClient) error {
	peers, err := sentinel.Sentinels(ctx, g.MasterName).Result()
	if err != nil {
		return err
	}
	replicas, err := sentinel.Replicas(ctx, g.MasterName).Result()
	if err != nil {
		return err
	}
	if len(peers) < len(g.Servers)-1 || len(replicas) == 0 || replicas[0]["master-link-status"] != "ok" {
		return fmt.Errorf("it knows %d peers and the replicas %v", len(peers), replicas)
	}
	return nil
}

// Watch is StartSentinels for the master at addr. start runs one Sentinel with a configuration file.
func Watch(ctx context.Context, addr string, n int, start func(config string) (Server, error)) (*Sentinels, error) {
	if n < 1 {
		return nil, fmt.Errorf("cannot start %d Sentinels", n)
	}
	host, port, _ := net.SplitHostPort(addr)
	config := fmt.Sprintf(`sentinel monitor %[1]s %[2]s %[3]s %[4]d
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 2000
`, sentinelMasterName, host, port, n/2+1)

	g := &Sentinels{MasterName: sentinelMasterName, Servers: make([]Server, n)}
	var starting errgroup.Group
	for i := range g.Servers {
		starting.Go(func() error {
			s, err := start(config)
			if err != nil {
				return err
			}
			g.Servers[i] = s
			// A Sentinel that is stalled for two seconds, as on a busy machine,
			// would otherwise refuse to act for thirty. The ping period cannot be
			// much shorter: a replica is eligible only if its INFO, read once a
			// second during a failover, is younger than five periods.
			return Control{s.Client()}.do(ctx, "SENTINEL", "DEBUG", "tilt-period", 1000,
				"ping-period", 500, "info-period", 100, "publish-period", 100, "ask-period", 100)
		})
	}
	if err := starting.Wait(); err != nil {
		return nil, err
	}
	if err := g.awaitAll(ctx, g.canFailOver); err != nil {
		return nil, err
	}
	return g, nil
}
