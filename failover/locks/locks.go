// Package locks holds the Redis locks that the harness compares, each used as
// well as its design allows.
package locks

import (
	"crypto/rand"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// The outcomes of a history.Vote that more than one contender reports.
const (
	granted = "granted"
	held    = "held"
	failed  = "failed"
)

// voteOf describes the reply to a SET NX.
func voteOf(set bool, err error) history.Vote {
	switch {
	case err != nil:
		return history.Vote{Outcome: failed, Detail: err.Error()}
	case set:
		return history.Vote{Outcome: granted}
	}
	return history.Vote{Outcome: held}
}

// newValue is a random value that names its owner, as redlock's do, so that a look at
// a node tells whose key it has.
func newValue(cfg lock.Config) string { return rand.Text() + ":" + cfg.Owner }

func observe(cfg lock.Config, r lock.Round) {
	if cfg.Observe != nil {
		cfg.Observe(r)
	}
}

// dial returns a client for each master, or the one client of a Cluster.
func dial(cfg lock.Config) (clients Nodes) {
	if cfg.Cluster {
		return Nodes{cfg.ClusterClient()}
	}
	for _, c := range cfg.RedisClients() {
		clients = append(clients, c)
	}
	return clients
}

// Nodes are the go-redis clients of one lock client.
type Nodes []redis.UniversalClient

// Close closes each of them.
func (nodes Nodes) Close() (err error) {
	for _, c := range nodes {
		err = errors.Join(err, c.Close())
	}
	return err
}
