// Package peers holds the locks that do not run on Redis, and starts their servers:
// etcd, ZooKeeper and MySQL. Each is used as well as its design allows, in the
// harness and in the benchmark alike.
package peers

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
)

// minTTL leaves room for a stall of the machine, and for the election that it may
// cause. etcd rounds shorter leases up to two seconds anyway.
const minTTL = 4 * time.Second

// Contenders returns the three locks.
func Contenders() []lock.Contender {
	etcd := contender("etcd", "etcd's lock service on three servers, fenced by the revision", startEtcd, connectEtcd)
	zooKeeper := contender("zookeeper", "go-zookeeper's lock on three servers, fenced by the zxid", startZooKeeper, connectZooKeeper)
	mySQL := contender("mysql", "a unique-index row with an expiry on one MariaDB, fenced by a counter in the row", startMySQL, connectMySQL)
	delete(mySQL.Expect, "master-failover") // it has no other server to take over
	return []lock.Contender{etcd, zooKeeper, mySQL}
}

func contender(name, summary string, deploy func(context.Context) (lock.Deployment, error), connect func(lock.Config) (lock.Client, error)) lock.Contender {
	exclusive := lock.Outcome{Verdict: history.Exclusive, Data: history.Intact}
	return lock.Contender{
		Name: name, Summary: summary, MinTTL: minTTL, Deploy: deploy,
		Expect: map[string]lock.Outcome{
			"master-failover": exclusive,
			"holder-crash":    exclusive,
			// Consensus does not stop a paused holder. Here too, only the token saves the data.
			"process-pause": {Verdict: history.TwoHolders, Data: history.Intact},
		},
		Open: func(cfg lock.Config) (lock.Client, error) {
			c, err := connect(cfg)
			if err != nil || cfg.MaxWait == 0 {
				return c, err
			}
			return &sharedClient{Client: c, maxWait: cfg.MaxWait}, nil
		},
	}
}

// A sharedClient lets the goroutines that want one name queue in the process, as they do in
// quorumlock. Only the first asks the servers: etcd would grant the name to a session again.
type sharedClient struct {
	lock.Client
	maxWait time.Duration
	turns   sync.Map // by name, a semaphore that a goroutine holds during its turn
}

func (c *sharedClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, c.maxWait)
	defer cancel()
	stored, _ := c.turns.LoadOrStore(name, semaphore.NewWeighted(1))
	turn := stored.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	lease, err := c.Client.TryAcquire(ctx, name)
	if err != nil {
		turn.Release(1)
		return nil, err
	}
	return leaseUnder{lease, lease.Token(), func(ctx context.Context) error {
		defer turn.Release(1)
		return lease.Release(ctx)
	}}, nil
}

// A leaseUnder lasts for as long as another lease does, such as that of a session.
type leaseUnder struct {
	lock.Lease
	token   int64
	release locks.Release
}

func (l leaseUnder) Token() int64                      { return l.token }
func (l leaseUnder) Release(ctx context.Context) error { return l.release(ctx) }

// sessions keeps one session for all locks of a client, and opens another once that is over.
type sessions[S lock.Lease] struct {
	mu      sync.Mutex
	current *S
}

func (s *sessions[S]) live(open func() (S, error)) (S, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && (*s.current).Context().Err() == nil {
		return *s.current, nil
	}
	session, err := open()
	if err == nil {
		s.current = &session
	}
	return session, err
}

func (s *sessions[S]) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return (*s.current).Release(context.Background())
}

// endAfter gives a session up after a write that failed. That may have left a key, which
// would block the lock for as long as the session was kept alive.
func endAfter(session *locks.Lease, err error) error {
	if err != nil {
		session.End()
	}
	return err
}

// validFrom counts from before the request, and allows 1% for the drift of the clocks.
func validFrom(asked time.Time, cfg lock.Config) time.Time { return asked.Add(cfg.TTL * 99 / 100) }
