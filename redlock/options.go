package redlock

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

const (
	maxName  = 1024
	maxOwner = script.MaxOwner
	minTTL   = 10 * time.Millisecond
	maxTTL   = 24 * time.Hour

	defaultTTL = 10 * time.Second
)

// Option configures a [Locker].
type Option func(*config)

type config struct {
	rules        protocol.Config
	prefix       string
	clusterSlots []int
	observer     func(Event)
	tls          func() (*tls.Config, error)
	password     func() (string, error)
}

// WithPrefix sets what goes before a lock's name to make its key: "lock:" by default,
// at most 1,024 bytes. Use "" to share locks with redsync.
func WithPrefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// WithDriftFactor sets by how much, as a fraction, a node's clock may run faster than
// the client's: 0.01 by default, from 0 to 0.5. A lease gives up that part of its TTL, and 2 ms.
func WithDriftFactor(factor float64) Option { return func(c *config) { c.rules.DriftFactor = factor } }

// WithNodeTimeout sets how long a node may take to answer: 1 s by default, from 1 ms to
// 24 h. It is only waited out when the other nodes leave the outcome open.
func WithNodeTimeout(d time.Duration) Option { return func(c *config) { c.rules.NodeTimeout = d } }

// WithRejoinDelay sets how long a node that may have forgotten its keys stays out of the
// vote: 30 s by default, from 10 ms to 24 h. It is also the longest that a lease is valid
// without a new vote, so it bounds the outage that a lease can ride out, whatever its TTL.
// All clients of a fleet must use the same delay; a node refuses one that does not.
func WithRejoinDelay(d time.Duration) Option { return func(c *config) { c.rules.RejoinDelay = d } }

// WithStrictQuarantine makes every new server wait out the rejoin delay, even after
// [Locker.Init] or a long uptime. It covers a mistaken Init, and a marker deleted by hand on every node.
func WithStrictQuarantine() Option { return func(c *config) { c.rules.Strict = true } }

// WithoutQuarantine lets every node vote at once, as plain Redlock does. A restart or a
// failover can then give two holders. It is for development, and for servers whose scripts may not call INFO.
func WithoutQuarantine() Option { return func(c *config) { c.rules.NoQuarantine = true } }

// WithClusterSlots sets the hash slots that vote in a Redis Cluster, each of which should be
// on a master of its own. The default is 2730, 8192 and 13653, or 8192 for a Cluster beside
// other nodes. On one or two shards give one slot. All clients of a name must use the same slots.
func WithClusterSlots(slots ...int) Option {
	return func(c *config) { c.clusterSlots = append([]int{}, slots...) }
}

// WithObserver has fn called for every [Event], in order, from many goroutines.
// It must not block, and so must not call the locker or release a lease.
func WithObserver(fn func(Event)) Option { return func(c *config) { c.observer = fn } }

// WithTLSConfig sets the TLS settings, such as a private CA, for the rediss:// addresses
// given to [Open]. An empty ServerName stands for each server's own host.
func WithTLSConfig(settings *tls.Config) Option {
	if settings == nil {
		return WithTLSConfigFunc(nil)
	}
	return WithTLSConfigFunc(func() (*tls.Config, error) { return settings, nil })
}

// WithTLSConfigFunc is [WithTLSConfig] for certificates that change while the locker runs.
// get is called for each new connection, from many goroutines.
func WithTLSConfigFunc(get func() (*tls.Config, error)) Option {
	return func(c *config) { c.tls = get }
}

// WithPassword has [Open] ask get for the password of each new connection to a node whose
// address has none, so that a secret can change while the locker runs. The user is the
// address's. get is called from many goroutines, and its error must not contain the secret.
func WithPassword(get func() (string, error)) Option { return func(c *config) { c.password = get } }

func newConfig(size int, opts []Option) (config, error) {
	c := config{prefix: "lock:", rules: protocol.Config{DriftFactor: 0.01, NodeTimeout: time.Second, RejoinDelay: 30 * time.Second}}
	for i, opt := range opts {
		if opt == nil {
			return c, fmt.Errorf("redlock: option %d is nil", i)
		}
		opt(&c)
	}
	switch {
	case len(c.prefix) > maxName:
		return c, fmt.Errorf("redlock: prefix of %d bytes; the limit is %d", len(c.prefix), maxName)
	case !(c.rules.DriftFactor >= 0 && c.rules.DriftFactor <= 0.5): // NaN fails both
		return c, fmt.Errorf("redlock: drift factor %v is not between 0 and 0.5", c.rules.DriftFactor)
	case c.rules.Strict && c.rules.NoQuarantine:
		return c, errors.New("redlock: WithStrictQuarantine and WithoutQuarantine exclude each other")
	}
	return c, errors.Join(checkSize(size), checkSlots(c.clusterSlots),
		checkRange("node timeout", c.rules.NodeTimeout, time.Millisecond, maxTTL),
		checkRange("rejoin delay", c.rules.RejoinDelay, minTTL, maxTTL))
}

func checkSize(nodes int) error {
	switch {
	case nodes == 0:
		return errors.New("redlock: no nodes")
	case nodes > script.MaxNodes:
		return fmt.Errorf("redlock: %d nodes; the limit is %d", nodes, script.MaxNodes)
	}
	return nil
}

func checkSlots(slots []int) error {
	if slots != nil && (len(slots) == 0 || len(slots) > script.MaxNodes) {
		return fmt.Errorf("redlock: %d cluster slots; give 1 to %d", len(slots), script.MaxNodes)
	}
	for i, slot := range slots {
		if slot < 0 || slot >= script.HashSlots {
			return fmt.Errorf("redlock: cluster slot %d is not between 0 and %d", slot, script.HashSlots-1)
		}
		if slices.Contains(slots[:i], slot) {
			return fmt.Errorf("redlock: cluster slot %d is given twice; each vote needs a slot on a master of its own", slot)
		}
	}
	return nil
}

func checkRange(what string, d, least, most time.Duration) error {
	if d < least || d > most {
		return fmt.Errorf("redlock: %s %s is not between %s and %s", what, d, least, most)
	}
	return nil
}

// LockOption configures one lease.
type LockOption func(*leaseOptions)

type leaseOptions struct {
	protocol.LeaseOptions
	limitsHold bool
	share      share
}

// WithTTL sets how long the lock outlives a holder that dies: 10 s by default, from 10 ms
// to 24 h. The lease renews itself in time, so the work may take longer.
func WithTTL(d time.Duration) LockOption { return func(o *leaseOptions) { o.TTL = d } }

// WithoutRenewal lets the lease run out after one TTL, unless [Lease.Extend] is called.
func WithoutRenewal() LockOption { return func(o *leaseOptions) { o.NoRenewal = true } }

// WithMaxWait limits the wait for the lock, which by default lasts until the context
// ends. Zero means not to wait, as [Locker.TryAcquire] does. However short it is, the
// first attempt gets its answer, which may take the node timeout.
func WithMaxWait(d time.Duration) LockOption {
	return func(o *leaseOptions) { o.MaxWait, o.LimitsWait = d, true }
}

// WithMaxHold stops renewal d after the lock was taken, so that a hung holder cannot keep
// it forever. The lease then runs out, within one TTL, with [ErrLost].
func WithMaxHold(d time.Duration) LockOption {
	return func(o *leaseOptions) { o.MaxHold, o.limitsHold = d, true }
}

// WithOwner sets the label that [Locker.Inspect] shows: host:pid by default, at most 256 bytes.
func WithOwner(label string) LockOption { return func(o *leaseOptions) { o.Owner = label } }

func defaultOwner() string {
	host, _ := os.Hostname() // the label is only informative; the pid alone will do
	return fmt.Sprintf("%.240s:%d", host, os.Getpid())
}

func (l *Locker) newLeaseOptions(name string, ttl time.Duration, opts []LockOption) (*leaseOptions, error) {
	o := &leaseOptions{LeaseOptions: protocol.LeaseOptions{TTL: ttl, Owner: l.owner}}
	for i, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("redlock: lock option %d is nil", i)
		}
		opt(o)
	}
	switch {
	case len(o.Owner) > maxOwner:
		return nil, fmt.Errorf("redlock: owner %.20q... of %d bytes; the limit is %d", o.Owner, len(o.Owner), maxOwner)
	case o.MaxWait < 0:
		return nil, fmt.Errorf("redlock: max wait %s is negative", o.MaxWait)
	case o.limitsHold && o.MaxHold <= 0:
		return nil, fmt.Errorf("redlock: max hold %s is not positive", o.MaxHold)
	}
	return o, errors.Join(checkName(name), checkRange("TTL", o.TTL, minTTL, maxTTL), o.share.check())
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("redlock: the name is empty")
	case len(name) > maxName:
		return fmt.Errorf("redlock: name %.20q... of %d bytes; the limit is %d", name, len(name), maxName)
	case strings.HasPrefix(name, script.Reserved):
		return fmt.Errorf("redlock: name %q starts with the reserved %q", name, script.Reserved)
	}
	return nil
}
