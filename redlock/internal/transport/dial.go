package transport

import (
	"context"
	"crypto/tls"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// DialSettings are what the caller adds to every address.
type DialSettings struct {
	// TLS, if not nil, is asked for each new connection to an address that wants TLS.
	TLS func() (*tls.Config, error)
	// Password, if not nil, is asked for each new connection whose address has none.
	Password    func() (string, error)
	NodeTimeout time.Duration
}

// dialerRetries is low because the other nodes are the redundancy: a dead one should say so at once.
const dialerRetries = 1

// Dial makes a client, without waiting for the network.
func (a Address) Dial(s DialSettings) redis.UniversalClient {
	// With these on, making a client waits for a DNS lookup.
	noNotifications := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch {
	case a.cluster != nil:
		a.cluster.MaintNotificationsConfig = noNotifications
		return s.dialCluster(a.cluster)
	case a.sentinel != nil:
		return s.dialSentinels(a.sentinel)
	}
	o := a.server
	o.MaintNotificationsConfig = noNotifications
	o.DialerRetries = dialerRetries
	o.Dialer = s.newDialer(o.TLSConfig, o.Addr, o.DialTimeout).dial
	o.CredentialsProviderContext = s.credentials(o.Username, o.Password)
	return redis.NewClient(o)
}

func (s DialSettings) dialCluster(o *redis.ClusterOptions) *redis.ClusterClient {
	o.DialerRetries = dialerRetries
	o.Dialer = s.newDialer(o.TLSConfig, o.Addrs[0], o.DialTimeout).dial
	o.CredentialsProviderContext = s.credentials(o.Username, o.Password)
	o.ContextTimeoutEnabled = true // a Cluster client has no other way to get the node timeout
	client := redis.NewClusterClient(o)
	if len(o.Addrs) > 1 {
		client.OnNewNode(func(member *redis.Client) { member.AddHook(&impatientHook{limit: s.NodeTimeout / 2}) })
	}
	return client
}

func (s DialSettings) dialSentinels(o *redis.FailoverOptions) *sentinelClient {
	o.DialerRetries = dialerRetries
	o.CredentialsProviderContext = s.credentials(o.Username, o.Password)
	d := s.newDialer(o.TLSConfig, o.SentinelAddrs[0], o.DialTimeout)
	group := &sentinelGroup{
		masterName: o.MasterName, listed: o.SentinelAddrs, dialer: d, pollLimit: s.NodeTimeout / 2,
		login: redis.Options{
			Network: "tcp", Dialer: d.dial, ClientName: o.ClientName,
			Username: o.SentinelUsername, Password: o.SentinelPassword, AuthEmptyPassword: o.SentinelAuthEmptyPassword,
			CredentialsProviderContext: s.credentials(o.SentinelUsername, o.SentinelPassword),
		},
	}
	client := redis.NewFailoverClient(o)
	client.AddHook(group)
	return &sentinelClient{client, group}
}

// credentials returns nil where the URL's own login stands.
func (s DialSettings) credentials(user, password string) func(context.Context) (string, string, error) {
	if s.Password == nil || password != "" {
		return nil
	}
	return func(context.Context) (string, string, error) {
		password, err := s.Password()
		if err != nil {
			return "", "", &secretError{"the password", err}
		}
		return user, password, nil
	}
}

// secretError is the failure of a caller's function that supplies a password or TLS settings.
type secretError struct {
	what string
	err  error
}

func (e *secretError) Error() string { return "cannot get " + e.what + ": " + e.err.Error() }
func (e *secretError) Unwrap() error { return e.err }

// impatientHook bounds the first request for the map of slots that a member gets. go-redis asks
// one member after another, so one that hangs would use up the time of a new process's first call.
// Later requests are not bounded, in case the member is only far away.
type impatientHook struct {
	limit time.Duration
	asked atomic.Bool
}

func (h *impatientHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "cluster" && !h.asked.Swap(true) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, h.limit)
			defer cancel()
		}
		return next(ctx, cmd)
	}
}

func (*impatientHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*impatientHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
