package integration

import (
	"crypto/rand"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/failover/servers/container"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

// project is docker-compose.yml under a name and on ports of its own, so that it
// leaves a developer's running fleet alone.
type project struct {
	t       *testing.T
	command []string
	env     []string
	addrs   map[string]string // by service
}

var members = strings.Fields("cluster1 cluster2 cluster3 cluster4 cluster5 cluster6")

func newProject(t *testing.T) *project {
	image := openBackend(t, backends.Docker).(*container.Backend).Image
	p := &project{t: t, env: append(os.Environ(), "REDLOCK_REDIS_IMAGE="+image), addrs: map[string]string{}}
	if exec.Command("docker", "compose", "version").Run() == nil {
		p.command = []string{"docker", "compose"}
	} else if _, err := exec.LookPath("docker-compose"); err == nil {
		p.command = []string{"docker-compose"}
	} else {
		t.Skip("Compose is not available: install it with: sudo apt-get install docker-compose")
	}
	p.command = append(p.command, "--file", "../../docker-compose.yml", "--project-name", "quorumlock"+strings.ToLower(rand.Text()))

	for _, service := range append(strings.Fields("node1 node2 node3 node4 node5 master replica sentinel1 sentinel2 sentinel3"), members...) {
		port, err := proc.ReservePort()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		p.addrs[service] = port.Addr()
		p.env = append(p.env, "REDLOCK_PORT_"+strings.ToUpper(service)+"="+port.String())
	}
	t.Cleanup(func() { p.run("--profile", "sentinel", "--profile", "cluster", "down", "--volumes", "--timeout", "0") })
	return p
}

func (p *project) run(args ...string) {
	p.t.Helper()
	cmd := exec.Command(p.command[0], append(p.command[1:], args...)...)
	cmd.Env = p.env
	out, err := cmd.CombinedOutput()
	require.NoError(p.t, err, "%s\n%s", cmd, out)
}

func (p *project) client(service string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: p.addrs[service]})
	p.t.Cleanup(func() { client.Close() })
	return client
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, proc.ReadyTimeout, 20*time.Millisecond)
}

func TestComposeFleetLocksWithTwoNodesStopped(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.run("up", "--detach")
	var services, addrs []string
	for i := range 5 {
		service := "node" + strconv.Itoa(i+1)
		services, addrs = append(services, service), append(addrs, p.addrs[service])
		client := p.client(service)
		eventually(t, func(c *assert.CollectT) { assert.NoError(c, client.Ping(t.Context()).Err()) })
	}
	assert.Error(t, p.client("master").Ping(t.Context()).Err(), "the profile is off by default")

	requireSurvivesTwoOfFive(t, addrs, func(nodes ...int) {
		args := []string{"stop"}
		for _, i := range nodes {
			args = append(args, services[i])
		}
		p.run(args...)
	})
}

func TestComposeSentinelsFailOverForAClientOnTheHost(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	p := newProject(t)
	sentinels := []string{"sentinel1", "sentinel2", "sentinel3"}
	p.run(append([]string{"--profile", "sentinel", "up", "--detach"}, sentinels...)...)
	options := &redis.FailoverOptions{MasterName: "locks"}
	for _, service := range sentinels {
		options.SentinelAddrs = append(options.SentinelAddrs, p.addrs[service])
		sentinel := p.client(service)
		eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, sentinel.Info(ctx, "sentinel").Val(), "slaves=1,sentinels=3")
		})
	}
	client := redis.NewFailoverClient(options)
	defer client.Close()
	replica := p.client("replica")
	require.NoError(t, client.Set(ctx, "before", 1, 0).Err())
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, replica.Get(ctx, "before").Err()) })

	address := "redis+sentinel://" + options.SentinelAddrs[0] + "?master_name=locks&addr=" + options.SentinelAddrs[1]
	requireLocksAcross(t, address, func() { p.run("--profile", "sentinel", "kill", "master") })

	eventually(t, func(c *assert.CollectT) { assert.NoError(c, client.Set(ctx, "after", 1, 0).Err()) })
	assert.Subset(t, replica.Keys(ctx, "*").Val(), []string{"before", "after"})
}

func TestComposeClusterRedirectsAndFailsOverForAClientOnTheHost(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	p := newProject(t)
	p.run("--profile", "cluster", "up", "--detach", "cluster-create")
	var addrs []string
	for _, service := range members {
		addrs = append(addrs, p.addrs[service])
		member := p.client(service)
		eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, member.ClusterInfo(ctx).Val(), "cluster_state:ok")
			assert.Regexp(c, "connected_slaves:1|master_link_status:up", member.Info(ctx, "replication").Val())
		})
	}
	// redis-cli makes the first three the masters. The key is in slot 105, on the first.
	const key = "orders"
	moved, ok := redis.IsMovedError(p.client("cluster2").Get(ctx, key).Err())
	require.True(t, ok)
	assert.Equal(t, p.addrs["cluster1"], moved)

	requireLocksAcross(t, servers.ClusterURL(addrs[:3]), func() { p.run("--profile", "cluster", "kill", "cluster1") })

	eventually(t, func(c *assert.CollectT) {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs[1:2]})
		defer client.Close()
		assert.NoError(c, client.Set(ctx, key, 1, 0).Err(), "the promoted replica is in reach")
	})
}

// requireLocksAcross takes a lock at address before a failover, and again after it.
func requireLocksAcross(t *testing.T, address string, failOver func()) {
	// The test sits out a quarantine.
	const ttl = 2 * time.Second
	locker, err := redlock.Open([]string{address}, redlock.WithRejoinDelay(2*ttl), redlock.WithNodeTimeout(ttl/2))
	require.NoError(t, err)
	defer locker.Close()
	token := func() (token int64) {
		eventually(t, func(c *assert.CollectT) {
			lease, err := locker.TryAcquire(t.Context(), "job", redlock.WithTTL(ttl))
			require.NoError(c, err)
			token = lease.Token()
			assert.NoError(c, lease.Release(t.Context()))
		})
		return token
	}
	requireHealthyAfterInit(t, locker)
	before := token()
	failOver()
	assert.Greater(t, token(), before)
}
