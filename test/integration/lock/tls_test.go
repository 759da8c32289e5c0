package lock

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// plainRedlock suits a test of how a locker connects: new servers vote at once.
var plainRedlock = redlock.WithoutQuarantine()

func keyPair(t *testing.T, config servers.Config) tls.Certificate {
	t.Helper()
	certificate, err := tls.LoadX509KeyPair(config.TLSCertFile, config.TLSKeyFile)
	require.NoError(t, err)
	return certificate
}

func trusting(t *testing.T, configs ...servers.Config) *tls.Config {
	t.Helper()
	roots := x509.NewCertPool()
	for _, config := range configs {
		roots.AddCert(keyPair(t, config).Leaf)
	}
	return &tls.Config{RootCAs: roots}
}

func byName(addr string) string { return strings.Replace(addr, "127.0.0.1", "localhost", 1) }

// mutualTLSFleet is one server that demands its own certificate of clients.
func mutualTLSFleet(t *testing.T, args ...string) (*fleet, servers.Config) {
	t.Helper()
	config := selfSigned(t)
	config.Args = append(args, "--tls-ca-cert-file", config.TLSCertFile)
	f := newFleet(t, 1, testfleet.WithConfig(config))
	f.configure("tls-auth-clients", "yes")
	return f, config
}

func TestTLSSettingsAddUp(t *testing.T) {
	t.Parallel()
	f, config := mutualTLSFleet(t)
	withCertificate := redlock.WithTLSConfig(&tls.Config{Certificates: []tls.Certificate{keyPair(t, config)}})
	require.NoError(t, f.open("rediss://"+f.Addrs[0]+"?skip_verify=true", withCertificate, plainRedlock).Do(f.ctx, "job", nothing))
	assert.ErrorContains(t, f.open("rediss://"+f.Addrs[0], withCertificate, plainRedlock).Do(f.ctx, "job", nothing), "x509")
}

func TestAMissingClientCertificateEndsTheWait(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"TLSv1.2", "TLSv1.3"} {
		f, config := mutualTLSFleet(t, "--tls-protocols", version)
		_, err := f.open("rediss://"+f.Addrs[0], redlock.WithTLSConfig(trusting(t, config))).Acquire(f.ctx, "job", redlock.WithMaxWait(soon))
		requireNoQuorum(t, err)
		assert.NotErrorIs(t, err, context.DeadlineExceeded, version)
		assert.ErrorContains(t, err, "client certificate", version)
	}
}

func TestEachMemberIsCheckedAgainstItsOwnName(t *testing.T) {
	t.Parallel()
	forIP, forName := selfSigned(t), selfSigned(t, "localhost")
	master := newFleet(t, 1, testfleet.WithConfig(forIP))
	group, _ := newFleet(t, 1).sentinels(1)
	host, port, _ := net.SplitHostPort(master.Addrs[0])
	require.NoError(t, group.Servers[0].Client().Do(master.ctx, "SENTINEL", "MONITOR", "secure", host, port, 2).Err())
	sentinel := byName(tlsFront(t, keyPair(t, forName), group.Servers[0].Addr()))
	c := tlsCluster(t, forIP)

	for _, url := range []string{
		"rediss+sentinel://" + sentinel + "?master_name=secure",
		"rediss+cluster://" + byName(c.Addrs[0]) + "?addr=" + c.Addrs[1],
	} {
		settings := trusting(t, forIP, forName)
		assert.NoError(t, c.open(url, redlock.WithTLSConfig(settings), plainRedlock).Do(c.ctx, "job", nothing, redlock.WithMaxWait(soon)), url)

		settings = settings.Clone()
		settings.ServerName = "localhost"
		assert.ErrorContains(t, c.open(url, redlock.WithTLSConfig(settings), plainRedlock).Do(c.ctx, "job", nothing), "x509", url)
	}
}

func TestMembersThatAnnounceAnIPMayHaveTheURLsName(t *testing.T) {
	t.Parallel()
	config := selfSigned(t, "localhost")
	c := tlsCluster(t, config)
	trust := redlock.WithTLSConfig(trusting(t, config))
	assert.NoError(t, c.open("rediss+cluster://"+byName(c.Addrs[0]), trust, plainRedlock).Do(c.ctx, "job", nothing))
	assert.ErrorContains(t, c.open("rediss+cluster://"+c.Addrs[0], trust, plainRedlock).Do(c.ctx, "job", nothing), "x509")
}

func tlsCluster(t *testing.T, config servers.Config) *cluster {
	t.Helper()
	return newCluster(t, shards(3), testfleet.WithConfig(config), testfleet.WithArgs("--tls-cluster", "yes", "--tls-ca-cert-file", config.TLSCertFile))
}
