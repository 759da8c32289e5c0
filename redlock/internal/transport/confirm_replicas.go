package transport

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/replicas.lua
var replicasScript string

// confirmBehindHiddenSentinels is for a client from redis.NewFailoverClient, which keeps its Sentinels to itself.
func (n *Node) confirmBehindHiddenSentinels(ctx context.Context) (Info, error) {
	pool := n.pool()
	master, err := n.confirmByReplicas(ctx, pool)
	if _, answered := errors.AsType[*Mistake](err); answered {
		// With each dial the client asks a Sentinel, and drops its connections if the master has changed.
		go func() {
			ctx, cancel := context.WithTimeout(n.lifetime, n.NodeTimeout)
			defer cancel()
			if w, err := openWitness(ctx, pool.Options()); err == nil {
				_ = w.Close()
			}
		}()
	}
	return master, err
}

// confirmByReplicas confirms the pool's master if every replica that it has had acknowledges a
// new write. None of them has been promoted then, so there is no other master.
func (n *Node) confirmByReplicas(ctx context.Context, pool *redis.Client) (Info, error) {
	return within(ctx, func() (Info, error) {
		connection := pool.Conn() // WAIT is about the writes of its own connection
		defer connection.Close()
		master, err := n.identify(ctx, connection)
		if err != nil {
			return nil, err
		}
		past, err := n.recordReplicas(ctx, connection, master, "")
		needed := past.mostReplicas
		switch {
		case err != nil:
			return nil, err
		case past.oldMasterInDoubt && n.group == nil:
			return nil, &Mistake{
				Problem: "the Sentinels cannot be asked, and lockers with a Sentinel URL may still use the master that it replaced",
				Remedy: fmt.Sprintf("%s; or take any lock through that URL; or bring the old master back as a replica; if it is gone for good, run HDEL %s named",
					n.sentinelRemedy(), n.Meta()),
			}
		case needed == 0:
			return master, nil
		}
		deadline, _ := ctx.Deadline()
		limit := max(time.Until(deadline)/2, time.Millisecond) // 0 would mean for ever
		answered, err := connection.Wait(ctx, needed, limit).Result()
		switch {
		case redis.HasErrorPrefix(err, "NOPERM"):
			return nil, &Mistake{
				Problem: "the Sentinels cannot be asked, and the user may not run WAIT to ask the replicas",
				Remedy:  "grant +wait, or " + n.sentinelRemedy(), incurable: n.group == nil,
			}
		case err != nil:
			return nil, err
		case int(answered) < needed:
			return nil, &Mistake{
				Problem: fmt.Sprintf("the Sentinels cannot be asked, and only %d of the master's %d replicas answer, so it may have been replaced", answered, needed),
				Remedy:  fmt.Sprintf("%s; or bring the replica back; if it is gone for good and another is left, run HDEL %s replicas", n.sentinelRemedy(), n.Meta()),
			}
		}
		return master, nil
	})
}

func (n *Node) sentinelRemedy() string {
	if n.group != nil {
		return "let the client reach a majority of the Sentinels"
	}
	return "give Open the group as redis+sentinel://host:port?master_name=NAME&addr=host2:port, which needs no replica"
}

// masterHistory is kept on the server, since a locker that starts during a partition has seen none of it.
type masterHistory struct {
	mostReplicas int
	// oldMasterInDoubt is set while lockers that ask the Sentinels may not have heard of this master.
	oldMasterInDoubt bool
}

// recordReplicas is given namedAs, the master's address, if a majority of the Sentinels have named it.
func (n *Node) recordReplicas(ctx context.Context, server processor, master Info, namedAs string) (past masterHistory, err error) {
	online := master.replicas()
	replicas := len(online)
	if master.hasFedReplica() {
		replicas = max(replicas, 1)
	}
	reply, err := sendOnce(ctx, server, "eval", replicasScript, 2, n.Meta(), absentKey(n.Keyspace),
		master.replID(), replicas, strings.Join(online, " "), namedAs)
	if err != nil {
		return past, err
	}
	_, err = fmt.Sscan(reply, &past.mostReplicas, &past.oldMasterInDoubt)
	return past, err
}
