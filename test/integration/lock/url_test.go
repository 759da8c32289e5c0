package lock

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// sentinelURL names the whole group. login is empty, or ends in @.
func sentinelURL(g *servers.Sentinels, login string) string {
	addrs := servers.Addrs(g.Servers)
	return "redis+sentinel://" + login + strings.Join(append([]string{addrs[0] + "?master_name=" + g.MasterName}, addrs[1:]...), "&addr=")
}

func (f *fleet) sentinels(n int) (*servers.Sentinels, *servers.Server) {
	f.t.Helper()
	replica := f.replicaOf(0)
	group, err := f.AddSentinels(f.ctx, replica, n)
	require.NoError(f.t, err)
	return group, replica
}

func TestSentinelURL(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	group, replica := f.sentinels(3)
	url := sentinelURL(group, "")
	useEverything(t, func() *redlock.Locker { return f.open(url) })

	l := f.open(url, briefDelay, redlock.WithPrefix("brief:"))
	require.NoError(t, l.Init(f.ctx))
	first, err := l.TryAcquire(f.ctx, "job", shortTTL, redlock.WithoutRenewal())
	require.NoError(t, err)
	require.NoError(t, replica.Sync(f.ctx))
	f.Kill(0)
	second, err := l.Acquire(f.ctx, "job", shortTTL)
	require.NoError(t, err)
	assert.Greater(t, second.Token(), first.Token())
	assert.Equal(t, "master", replica.Client().Do(f.ctx, "ROLE").Val().([]any)[0])
}

// A member that accepts connections and never answers must not fail a new process's first call.
func TestURLWithAMemberThatHangs(t *testing.T) {
	t.Parallel()
	hung := newFleet(t, 1)
	hung.Pause(0)
	f := usedFleet(t, 1)
	group, _ := f.sentinels(2) // a majority, with the one that hangs
	c := newCluster(t, shards(3)).init()
	for _, url := range []string{sentinelURL(group, "") + "&addr=" + hung.Addrs[0], "redis+cluster://" + c.Addrs[0] + "?addr=" + hung.Addrs[0]} {
		// go-redis asks the members of a Cluster in random order.
		var tries []<-chan error
		for range 8 {
			l, err := redlock.Open([]string{url}, redlock.WithNodeTimeout(4*time.Second)) // below go-redis's own timeout
			require.NoError(t, err)
			defer l.Close()
			tries = append(tries, background(func() error {
				health, err := l.Check(f.ctx)
				assert.GreaterOrEqual(t, health.Tolerates, 0, "%+v", health.Findings)
				return err
			}))
		}
		for _, try := range tries {
			require.NoError(t, receive(t, try))
		}
	}
}

// tlsFront passes TLS connections on to a server that has none.
func tlsFront(t *testing.T, certificate tls.Certificate, addr string) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	require.NoError(t, err)
	return balance(t, listener, addr)
}

func TestClusterAndSentinelURLsWithTLS(t *testing.T) {
	t.Parallel()
	config := selfSigned(t)
	config.Password = password
	certificate, err := tls.LoadX509KeyPair(config.TLSCertFile, config.TLSKeyFile)
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate.Leaf)

	c := newCluster(t, shards(3), testfleet.WithConfig(config), testfleet.WithArgs("--tls-cluster", "yes", "--tls-ca-cert-file", config.TLSCertFile))
	// The Sentinel only has to tell the master's address.
	master := newFleet(t, 1, testfleet.WithConfig(config))
	group, _ := newFleet(t, 1).sentinels(1)
	host, port, _ := net.SplitHostPort(master.Addrs[0])
	require.NoError(t, group.Servers[0].Client().Do(c.ctx, "SENTINEL", "MONITOR", "secure", host, port, 2).Err())

	for _, url := range []string{
		"rediss+cluster://:" + password + "@" + c.Addrs[0] + "?addr=" + c.Addrs[1],
		"rediss+sentinel://" + tlsFront(t, certificate, group.Servers[0].Addr()) + "?master_name=secure&password=" + password,
	} {
		_, err := c.open(url).TryAcquire(c.ctx, "job")
		assert.ErrorContains(t, err, "x509")
		open := func() *redlock.Locker { return c.open(url, redlock.WithTLSConfig(&tls.Config{RootCAs: trusted})) }
		require.NoError(t, open().Init(c.ctx))
		useEverything(t, open)
	}

	_, err = c.open("redis+cluster://"+c.Addrs[0]).TryAcquire(c.ctx, "job")
	assert.ErrorContains(t, err, "use rediss")
	silent, err := redlock.Open([]string{"rediss://" + group.Servers[0].Addr()}, redlock.WithNodeTimeout(glance))
	require.NoError(t, err)
	defer silent.Close()
	_, err = silent.TryAcquire(c.ctx, "job")
	assert.Regexp(t, "TLS|tls", err)
}

// Each mistake ends an unlimited wait, and both the error and Check name cause and remedy.
func TestWrongTopologyOrLogin(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(3), testfleet.WithConfig(servers.Config{Password: "right"}))
	f := newFleet(t, 1)
	group, _ := f.sentinels(1)
	f.run([]any{"ACL", "SETUSER", "app", "on", ">right", "~*", "+@all"})
	sentinel, member := group.Servers[0].Addr(), "redis+cluster://:right@"

	for list, want := range map[string]string{
		"redis+cluster://" + c.Addrs[0]:                               "NOAUTH.*user:password@host",
		"redis+cluster://:" + password + "@" + c.Addrs[0]:             "WRONGPASS.*user:password@host",
		"redis+cluster://" + f.Addrs[0]:                               "no Redis Cluster.*redis://",
		"redis+cluster://" + sentinel:                                 `is a Sentinel.*redis\+sentinel://`,
		"redis://:right@" + c.Addrs[0]:                                `Cluster member.*redis\+cluster://`,
		"redis+sentinel://" + f.Addrs[0] + "?master_name=main":        "no Sentinel.*26379",
		"redis+sentinel://" + sentinel + "?master_name=wrong":         "no master of that name.*master_name",
		sentinelURL(group, "app:"+password+"@"):                       "WRONGPASS.*the Sentinels that refuse",
		sentinelURL(group, "") + "&username=app&password=" + password: "WRONGPASS.*the master that refuses",
		member + strings.Join(c.Addrs, " "+member):                    "the same server.*list a Cluster once",
	} {
		l, err := redlock.Open(strings.Fields(list), redlock.WithNodeTimeout(nodeTimeout))
		require.NoError(t, err, list)
		_, err = l.Acquire(c.ctx, "job", redlock.WithMaxWait(nodeTimeout))
		requireNoQuorum(t, err)
		assert.NotErrorIs(t, err, context.DeadlineExceeded, list)
		health, checkErr := l.Check(c.ctx)
		require.NoError(t, checkErr)
		for _, text := range []string{err.Error(), fmt.Sprint(health.Findings)} {
			assert.Regexp(t, want, text, list)
			assert.NotContains(t, text, password)
		}
		_ = l.Close()
	}
}

func TestMalformedClusterAndSentinelURLs(t *testing.T) {
	t.Parallel()
	const login = "://user:" + password + "@127.0.0.1"
	for url, want := range map[string]string{
		"redis+cluster" + login + "/3":                                     "only database 0",
		"redis+cluster" + login + ":1,127.0.0.1:2":                         "addr=host:port",
		"redis+cluster" + login + "?addr=127.0.0.1":                        "each addr is one host:port",
		"redis+cluster" + login + "?addr=127.0.0.1:1,127.0.0.1:2":          "each addr is one host:port",
		"redis+cluster" + login + "?password=" + password:                  "check the options' names",
		"redis+sentinel" + login:                                           `needs \?master_name=`,
		"redis+sentinel" + login + "?master_name=a&replica_only=true":      "drop replica_only",
		"redis+sentinel" + login + "?master_name=a&password=x&" + password: "check the options' names",
		"redis-sentinel" + login:                                           `unknown scheme.*redis\+sentinel`,
	} {
		_, err := redlock.Open([]string{url})
		require.Error(t, err, url)
		assert.Regexp(t, want, err.Error())
		assert.NotContains(t, err.Error(), password)
	}
}
