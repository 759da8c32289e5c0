// Package peers holds the locks that do not run on Redis, and starts their servers:
// etcd, ZooKeeper and MySQL. Each is used as well as its design allows, in the
// harness and in the benchmark alike.
package peers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/bench"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// minTTL leaves room for a stall of the machine, and for the election that it may
// cause. etcd rounds shorter leases up to two seconds anyway.
const minTTL = 4 * time.Second

// A system is a lock together with its servers.
type system struct {
	name, summary string
	benchNote     string // what a reader must know to compare its figures with Redis's
	replicated    bool
	start         func(context.Context) (lock.Deployment, error)
	connect       func(lock.Config) (client, error)
}

var systems = []system{etcd, zooKeeper, mySQL}

// A client is one process's access to a system. It must not be asked for a name that
// it holds or awaits already: etcd would grant it again, since the session is the owner.
type client interface {
	lock.Client
	// acquire waits until it holds name or ctx ends.
	acquire(ctx context.Context, name string) (bench.Release, error)
}

// Contenders returns the systems for the harness.
func Contenders() []lock.Contender {
	var all []lock.Contender
	for _, s := range systems {
		all = append(all, s.contender())
	}
	return all
}

func (s system) contender() lock.Contender {
	return lock.Contender{Name: s.name, Summary: s.summary, MinTTL: minTTL, Expect: s.outcomes(), Open: s.open, Deploy: s.deploy}
}

func (s system) open(cfg lock.Config) (lock.Client, error) {
	c, err := s.connect(cfg)
	if err != nil || cfg.MaxWait == 0 {
		return c, err
	}
	return &locker{client: c, maxWait: cfg.MaxWait, queues: map[string]*queue{}}, nil
}

func (s system) outcomes() map[string]lock.Outcome {
	exclusive := lock.Outcome{Verdict: history.Exclusive, Data: history.Intact}
	outcomes := map[string]lock.Outcome{
		"holder-crash": exclusive,
		// Consensus does not stop a paused holder. Here too, only the token saves the data.
		"process-pause": {Verdict: history.TwoHolders, Data: history.Intact},
	}
	if s.replicated {
		outcomes["master-failover"] = exclusive
	}
	return outcomes
}

// deploy starts the servers. If they are not installed, its error matches lock.ErrNotInstalled.
func (s system) deploy(ctx context.Context) (lock.Deployment, error) {
	d, err := s.start(ctx)
	if unavailable, ok := errors.AsType[*servers.UnavailableError](err); ok {
		return nil, fmt.Errorf("%s is %w; %s", unavailable.What, lock.ErrNotInstalled, unavailable.Remedy)
	}
	return d, err
}

func notInstalled(what, debianPackage string) error {
	return &servers.UnavailableError{What: what, Remedy: "install it with: sudo apt-get install " + debianPackage}
}

// A sessionLease lasts for as long as its session does. Neither etcd's client nor
// ZooKeeper's tells when that will be.
type sessionLease struct {
	session context.Context
	token   int64
	release bench.Release
}

func (l sessionLease) Context() context.Context          { return l.session }
func (l sessionLease) ValidUntil() time.Time             { return time.Time{} }
func (l sessionLease) Token() int64                      { return l.token }
func (l sessionLease) Release(ctx context.Context) error { return l.release(ctx) }
