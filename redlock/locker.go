package redlock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/driver"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// Locker takes locks on one fleet of independent Redis nodes. It is safe for concurrent
// use. Share one per process: it batches its callers' requests and keeps them in line.
type Locker struct {
	config
	nodes   []*transport.Node
	owner   string
	watcher leaseWatcher
	// owned are the clients that Open made.
	owned []redis.UniversalClient
	// lifetime ends when Close begins.
	lifetime    context.Context
	endLifetime context.CancelFunc
	close       func() error
	driver      *driver.Driver
}

// leaseWatcher is the client that redlocktest gives a locker, in order to end its leases on demand.
// WatchLease is called for each new lease, under the driver's mutex.
type leaseWatcher interface{ WatchLease(*Lease) }

// New returns a locker on the given clients, one per independent server: at most 31, and
// usually five. A Sentinel client is one node. A [*redis.ClusterClient] alone is three, and
// beside other clients one; see [WithClusterSlots].
//
// Default client options are fine, but the locker shares each client's pool: one that other
// work uses up delays renewals. The caller keeps the clients, and closes them after the
// locker. New does not wait for the network.
func New(nodes []redis.UniversalClient, opts ...Option) (*Locker, error) {
	c, err := newConfig(len(nodes), opts)
	if err != nil {
		return nil, err
	}
	if c.tls != nil {
		return nil, errors.New("redlock: WithTLSConfig is for Open; with New, set TLSConfig on the clients")
	}
	if c.password != nil {
		return nil, errors.New("redlock: WithPassword is for Open; with New, set CredentialsProviderContext on the clients")
	}
	return newLocker(c, nodes)
}

// Open is like [New], but makes the clients itself and closes them in [Locker.Close].
// An address is host:port, a host on port 6379, or a URL:
//
//	redis://[user:password@]host:6379/0
//	redis+cluster://[user:password@]host:6379?addr=host2:6379
//	redis+sentinel://[user:password@]host:26379?master_name=main&addr=host2:26379
//	unix:///path
//
// Write rediss for TLS. valkey and valkeys mean the same as redis and rediss. The query is
// that of go-redis. A Sentinel's user and password are also the master's, unless the query
// gives username and password.
func Open(addrs []string, opts ...Option) (*Locker, error) {
	c, err := newConfig(len(addrs), opts)
	if err != nil {
		return nil, err
	}
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		parsed, err := transport.ParseAddress(addr)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("redlock: %w", err), closeAll(clients))
		}
		clients = append(clients, parsed.Dial(transport.DialSettings{TLS: c.tls, Password: c.password, NodeTimeout: c.rules.NodeTimeout}))
	}
	l, err := newLocker(c, clients)
	if err != nil {
		return nil, errors.Join(err, closeAll(clients))
	}
	l.owned = clients
	return l, nil
}

func closeAll(clients []redis.UniversalClient) error {
	var errs []error
	for _, client := range clients {
		errs = append(errs, client.Close())
	}
	return errors.Join(errs...)
}

func newLocker(c config, clients []redis.UniversalClient) (*Locker, error) {
	nodes, err := transport.Nodes(clients, transport.Settings{
		Prefix: c.prefix, Locker: fmt.Sprintf("%016x", rand.Uint64()), RejoinDelay: c.rules.RejoinDelay,
		NodeTimeout: c.rules.NodeTimeout, Quarantine: c.rules.Quarantine(), Strict: c.rules.Strict, ClusterSlots: c.clusterSlots,
	})
	if err != nil {
		return nil, fmt.Errorf("redlock: %w", err)
	}
	if err := checkSize(len(nodes)); err != nil {
		return nil, err
	}
	c.rules.Nodes, c.rules.Observed = len(nodes), c.observer != nil
	c.rules.Cluster = slices.ContainsFunc(nodes, (*transport.Node).InCluster)
	l := &Locker{config: c, nodes: nodes, owner: defaultOwner()}
	l.watcher, _ = clients[0].(leaseWatcher)
	l.lifetime, l.endLifetime = context.WithCancel(context.Background())
	l.driver = driver.New(l.lifetime, c.rules, nodes, handler{l})
	l.close = sync.OnceValue(l.shutDown)
	return l, nil
}

// Close ends every wait with [ErrClosed], releases every lease, and waits for the deletes
// as long as a node keeps answering within the node timeout, or within a tenth of it once a quorum has them all. If no quorum released some held
// lock, the error matches [ErrNoQuorum]; those keys expire, and the locker is closed all the same.
//
// The contexts of those leases end, with a cause that matches [ErrClosed] and [ErrLost], and
// Close does not wait for their holders. So first stop the work under a lease from
// [Locker.Acquire]. A function given to [Locker.Do] or its like keeps its lock until it returns,
// or until the keys expire. It is safe to call Close twice.
func (l *Locker) Close() error { return l.close() }

func (l *Locker) shutDown() error {
	l.endLifetime()
	ctx := context.Background()
	c := l.newCall(ctx, "", 0)
	l.driver.Do(func(core *protocol.Core, now protocol.Now) { core.Close(now, c.core()) })
	l.driver.Await(ctx, &c.Call)
	var err error
	if c.Failure != nil {
		err = fmt.Errorf("%w: Close left %d held locks to expire, the first with: %s", ErrNoQuorum, c.Count, joinVotes(l.votes(c.Failure.Votes)))
	}
	select {
	case <-l.driver.Ended():
		return errors.Join(err, l.disconnect())
	default:
		go func() {
			<-l.driver.Ended()
			_ = l.disconnect() // Close has returned, so nobody is left to tell
		}()
		return err
	}
}

func (l *Locker) disconnect() error {
	for _, n := range l.nodes {
		n.Close()
	}
	return closeAll(l.owned)
}
