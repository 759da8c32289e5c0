package lock

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func fixedPassword(secret string) redlock.Option {
	return redlock.WithPassword(func() (string, error) { return secret, nil })
}

func TestAWaiterPicksUpANewPassword(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	var current atomic.Value
	current.Store("old")
	f.setPassword("old")
	fromFile := redlock.WithPassword(func() (string, error) { return current.Load().(string), nil })
	waiter, release := f.waitBehindAHolder(f.open("redis://app@"+f.Addrs[0], fromFile))

	f.setPassword("new")
	f.awaitRefusedLogins(waiter)
	current.Store("new")
	release()
	require.NoError(t, receive(t, waiter))
}

func TestWithPasswordServesEveryKindOfAddressThatHasNone(t *testing.T) {
	t.Parallel()
	protected := testfleet.WithConfig(servers.Config{Password: password})
	c, f := newCluster(t, shards(3), protected), newFleet(t, 1)
	group, _ := f.sentinels(1)
	f.configure("requirepass", password)
	unreadable := redlock.WithPassword(func() (string, error) { return "", errors.New("no such file") })

	for _, url := range []string{f.Addrs[0], c.redis.URL(), sentinelURL(group, "")} {
		assert.NoError(t, f.open(url, fixedPassword(password), plainRedlock).Do(f.ctx, "job", nothing), url)
		for want, option := range map[string]redlock.Option{"WRONGPASS": fixedPassword("wrong"), "no such file": unreadable} {
			err := f.open(url, option).Do(f.ctx, "job", nothing, redlock.WithMaxWait(soon))
			assert.ErrorContains(t, err, want, url)
			assert.NotErrorIs(t, err, context.DeadlineExceeded, url)
		}
	}
	assert.NoError(t, f.open("redis://:"+password+"@"+f.Addrs[0], unreadable, plainRedlock).Do(f.ctx, "job", nothing))
	_, err := redlock.New(f.Clients(), fixedPassword(password))
	assert.ErrorContains(t, err, "WithPassword is for Open")
}

func TestEachNewConnectionGetsTheTLSSettingsAnew(t *testing.T) {
	t.Parallel()
	first, second := selfSigned(t), selfSigned(t)
	f := newFleet(t, 1, testfleet.WithConfig(first))
	var settings atomic.Pointer[tls.Config]
	settings.Store(trusting(t, first))
	l := f.open("rediss://"+f.Addrs[0], plainRedlock, redlock.WithTLSConfigFunc(func() (*tls.Config, error) { return settings.Load(), nil }))
	require.NoError(t, l.Do(f.ctx, "first", nothing))

	f.run([]any{"CONFIG", "SET", "tls-cert-file", second.TLSCertFile, "tls-key-file", second.TLSKeyFile})
	f.run([]any{"CLIENT", "KILL", "TYPE", "normal"})
	err := l.Do(f.ctx, "job", nothing, redlock.WithMaxWait(glance))
	require.ErrorContains(t, err, "x509")
	require.ErrorIs(t, err, context.DeadlineExceeded, "the wait goes on, since these settings have worked")

	settings.Store(trusting(t, second))
	require.NoError(t, l.Do(f.ctx, "job", nothing))
}
