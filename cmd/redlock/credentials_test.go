//go:build unix

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A certificate serves as the CA's, the server's and the client's. It is for 127.0.0.1 and redis.test.
type certificate struct{ cert, key string }

func newCertificate(t *testing.T) certificate {
	dir := t.TempDir()
	c := certificate{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	c.renew(t)
	return c
}

// renew replaces both files with an unrelated certificate.
func (c certificate) renew(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"redis.test"},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "redlock test"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(c.cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	require.NoError(t, os.WriteFile(c.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}

func newTLSUser(t *testing.T, c certificate) *user {
	config := servers.Config{TLSCertFile: c.cert, TLSKeyFile: c.key, Password: "pw", Args: []string{"--tls-ca-cert-file", c.cert}}
	u := newUserOfBlankNodes(t, 1, testfleet.WithConfig(config))
	return u.with(t, "REDLOCK_NODES=rediss://:pw@"+u.fleet.Addrs[0]).init("--ca-file", c.cert)
}

func (u *user) configure(settings ...any) {
	u.t.Helper()
	command := append([]any{"CONFIG", "SET"}, settings...)
	require.NoError(u.t, u.fleet.Servers[0].Client().Do(u.t.Context(), command...).Err())
}

// dropConnections closes all but the test's own.
func (u *user) dropConnections() {
	require.NoError(u.t, u.fleet.Servers[0].Client().Do(u.t.Context(), "CLIENT", "KILL", "TYPE", "normal").Err())
}

func TestTheServersCertificateIsChecked(t *testing.T) {
	t.Parallel()
	c := newCertificate(t)
	u := newTLSUser(t, c)
	byName := "rediss://:pw@" + strings.Replace(u.fleet.Addrs[0], "127.0.0.1", "localhost", 1)
	for _, row := range []struct {
		flags []string
		code  int
		says  string
	}{
		{nil, exitNoQuorum, "certificate"},
		{[]string{"--ca-file", c.cert}, 0, ""},
		{[]string{"--insecure"}, 0, ""},
		{[]string{"--ca-file", c.cert, "--nodes", byName}, exitNoQuorum, "localhost"},
		{[]string{"--ca-file", c.cert, "--nodes", byName, "--sni", "redis.test"}, 0, ""},
		{[]string{"--ca-file", c.cert, "--sni", "other.test"}, exitNoQuorum, "other.test"},
		{[]string{"--ca-file", c.key}, exitUsage, "no PEM certificate"},
		{[]string{"--ca-file", "missing.pem"}, exitUsage, "missing.pem"},
		{[]string{"--insecure", "--nodes", u.fleet.Addrs[0]}, exitUsage, "rediss://"},
	} {
		p := u.script("true", row.flags...).finish()
		assert.Equal(t, row.code, p.code, "%v: %s", row.flags, p.output())
		assert.Contains(t, p.stderr.String(), row.says, row.flags)
	}
	piped := u.command("bash", "-c", `redlock run --ca-file <(cat "$0") job -- true`, c.cert)
	u.startCommand(piped).finish().requireExit(t, 0)
}

func TestTLSSettingsAddUp(t *testing.T) {
	t.Parallel()
	c := newCertificate(t)
	u := newTLSUser(t, c)
	u.configure("tls-auth-clients", "yes")

	// Waiting cannot cure this, so the unlimited wait ends at once.
	assert.Contains(t, u.script("true", "--ca-file", c.cert).finish().requireExit(t, exitNoQuorum).stderr.String(), "certificate")

	u = u.with(t, "REDLOCK_CERT_FILE="+c.cert, "REDLOCK_KEY_FILE="+c.key)
	stranger := newCertificate(t)
	for _, flags := range [][]string{
		{"--ca-file", c.cert},
		{"--insecure"},
		{"--insecure", "--sni", "other.test", "--ca-file", stranger.cert},
		{"--nodes", "rediss://:pw@" + u.fleet.Addrs[0] + "?skip_verify=true"},
	} {
		p := u.script("true", flags...).finish()
		assert.Zero(t, p.code, "%v: %s", flags, p.output())
	}
}

// queueBehindAForeignLock returns a run that has been refused, and a function that frees its lock.
func (u *user) queueBehindAForeignLock() (waiter *process, free func()) {
	node := u.fleet.Servers[0].Client()
	require.NoError(u.t, node.Set(u.t.Context(), "lock:job", "foreign", time.Hour).Err())
	return u.waiter(), func() { require.NoError(u.t, node.Del(u.t.Context(), "lock:job").Err()) }
}

func TestAWaiterPicksUpNewCertificates(t *testing.T) {
	t.Parallel()
	c := newCertificate(t)
	u := newTLSUser(t, c).with(t, "REDLOCK_CA_FILE="+c.cert, "REDLOCK_CERT_FILE="+c.cert, "REDLOCK_KEY_FILE="+c.key)
	waiter, free := u.queueBehindAForeignLock()

	c.renew(t)
	u.configure("tls-cert-file", c.cert, "tls-key-file", c.key, "tls-ca-cert-file", c.cert, "tls-auth-clients", "yes")
	u.dropConnections()
	free()
	assert.Equal(t, "ran\n", waiter.finish().requireExit(t, 0).stdout.String())
}

const awkwardPassword = ` a,b^"c@/%#? `

func newPasswordUser(t *testing.T) *user {
	u := newUserOfBlankNodes(t, 1, testfleet.WithConfig(servers.Config{Password: "first"}))
	u.write("password", "first\n")
	return u.with(t, "REDLOCK_PASSWORD_FILE="+u.path("password")).init()
}

func TestPasswordFile(t *testing.T) {
	u := newPasswordUser(t)
	addr := u.fleet.Addrs[0]
	u.configure("requirepass", awkwardPassword)
	for _, ending := range []string{"", "\n", "\r\n"} {
		u.write("password", awkwardPassword+ending)
		u.script("true").finish().requireExit(t, 0)
	}
	u.script("true", "--nodes", "redis://default@"+addr).finish().requireExit(t, 0)

	// One that has never worked ends the unlimited wait at once.
	u.write("password", "hunter2\n")
	wrong := u.script("true").finish().requireExit(t, exitNoQuorum).output()
	assert.Contains(t, wrong, "WRONGPASS")
	assert.NotContains(t, wrong, "hunter2")

	// A URL's own password wins. This one is written as the hint for a malformed address says.
	var encoded strings.Builder
	for _, b := range []byte(awkwardPassword) {
		fmt.Fprintf(&encoded, "%%%02X", b)
	}
	u.script("true", "--nodes", "redis://:"+encoded.String()+"@"+addr).finish().requireExit(t, 0)

	u.write("password", "\n")
	assert.Contains(t, u.run("doctor").requireExit(t, exitUsage).output(), "empty")
	misplaced := u.run("doctor", "--password-file", "hunter2").requireExit(t, exitUsage).output()
	assert.Contains(t, misplaced, "no such file")
	assert.NotContains(t, misplaced, "hunter2")
}

func TestAWaiterPicksUpANewPassword(t *testing.T) {
	t.Parallel()
	u := newPasswordUser(t)
	node := u.fleet.Servers[0].Client()
	waiter, free := u.queueBehindAForeignLock()

	u.configure("requirepass", "second")
	u.dropConnections()
	eventually(t, "a refusal of the old password", func() bool { return len(node.ACLLog(t.Context(), 1).Val()) > 0 })
	free()
	u.write("password", "second\n")
	assert.Equal(t, "ran\n", waiter.finish().requireExit(t, 0).stdout.String())
}
