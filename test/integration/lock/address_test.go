package lock

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// Cloud consoles show a connection string for .NET, which has the password among its options.
func TestConnectionStringIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	const secret = "Zq7hunter"
	addr := newFleet(t, 1).Addrs[0]
	for name, text := range map[string]string{
		"with padding":     addr + ",password=" + secret + "=,ssl=True,abortConnect=False",
		"without padding":  addr + ",password=" + secret,
		"with a slash":     addr + ",password=" + secret + "/" + secret + "+=,ssl=True",
		"with an at sign":  addr + ",password=" + secret + "@" + secret + ",ssl=True",
		"password first":   "password=" + secret + "=," + addr,
		"after a scheme":   "redis://" + addr + ",password=" + secret + "=,ssl=True",
		"without its port": "rediss://127.0.0.1,password=" + secret + "=,ssl=True",
		"with semicolons":  addr + ";password=" + secret + ";ssl=True",
	} {
		for form, addrs := range map[string][]string{"whole": {text}, "split": strings.Split(text, ",")} {
			t.Run(name+"/"+form, func(t *testing.T) {
				// Open does not dial, so a piece that passes for a host is never looked up.
				l, err := redlock.Open(addrs)
				if err == nil {
					l.Close()
				}
				require.Error(t, err)
				assert.NotContains(t, err.Error(), secret)
			})
		}
	}
}

// tlsFleet is one server with a self-signed certificate, which is in the PEM file.
func tlsFleet(t *testing.T) (f *fleet, certFile string) {
	config := selfSigned(t)
	return newFleet(t, 1, testfleet.WithConfig(config)), config.TLSCertFile
}

// selfSigned makes a certificate for the given names, or else for 127.0.0.1.
func selfSigned(t *testing.T, names ...string) servers.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(long), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	if len(names) > 0 {
		template.DNSNames, template.IPAddresses = names, nil
	}
	template.Subject.CommonName, template.NotBefore = "redlock test", time.Now().Add(-long) // for the members of a Cluster, which check each other
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "tls.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return servers.Config{TLSCertFile: write("CERTIFICATE", certificate), TLSKeyFile: write("PRIVATE KEY", private)}
}

func (f *fleet) open(addr string, opts ...redlock.Option) *redlock.Locker {
	f.t.Helper()
	l, err := redlock.Open([]string{addr}, append(opts, redlock.WithNodeTimeout(nodeTimeout))...)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { assert.NoError(f.t, l.Close()) })
	return l
}

// valkey:// is redis:// by another name, with its password and database.
func TestValkeyURL(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, testfleet.WithConfig(servers.Config{Password: password}))
	rest := "://:" + password + "@" + f.Addrs[0] + "/2"

	require.NoError(t, f.open("valkey"+rest).Init(f.ctx))
	_, err := f.open("valkey"+rest).TryAcquire(f.ctx, "job")
	require.NoError(t, err)
	_, err = f.open("redis"+rest).TryAcquire(f.ctx, "job")
	requireHeld(t, err)
}

// valkeys:// speaks TLS, and checks the certificate.
func TestValkeyURLWithTLS(t *testing.T) {
	t.Parallel()
	f, certFile := tlsFleet(t)
	certificate, err := os.ReadFile(certFile)
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(certificate))

	_, err = f.open("valkeys://"+f.Addrs[0]).TryAcquire(f.ctx, "job")
	assert.ErrorContains(t, err, "x509")
	_, err = f.open("valkeys://"+f.Addrs[0], redlock.WithTLSConfig(&tls.Config{RootCAs: trusted}), plainRedlock).TryAcquire(f.ctx, "job")
	assert.NoError(t, err)
}

// A Sentinel that is listed as a node ends the wait, and the error shows the address to use.
func TestSentinelListedAsANode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	sentinels, err := f.AddSentinels(f.ctx, f.replicaOf(0), 1)
	require.NoError(t, err)
	l := f.lockerOn(f.dial(redis.Options{}, sentinels.Servers[0].Addr()))

	_, err = l.Acquire(f.ctx, "job", redlock.WithMaxWait(soon))
	requireNoQuorum(t, err)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
	for _, text := range []string{err.Error(), fmt.Sprint(l.check().Findings)} {
		assert.Contains(t, text, "Sentinel")
		assert.Contains(t, text, "redis+sentinel://")
	}
}
