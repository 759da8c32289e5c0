package stage

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// quarantiner is a lock.Client that keeps nodes from voting. It answers in the order
// of its addresses, and writes nothing.
type quarantiner interface {
	Quarantines(context.Context) []time.Duration
}

// look takes a snapshot, if the production asks for them. It follows each step of the
// story, and comes before each attempt and fault.
func (s *Stage) look() {
	if !s.Snapshots || s.over {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, arrivalLimit)
	defer cancel()
	events := s.log.Events()
	snapshot, quarantines := history.Snapshot{At: s.log.Now()}, s.quarantines(ctx)
	for _, n := range s.everyNode {
		if n.server != nil {
			snapshot.Nodes = append(snapshot.Nodes, n.state(ctx, quarantines[n]))
		}
	}
	var err error
	snapshot.Counter.Value, snapshot.Counter.Token, err = s.counter.Peek(ctx, lockName)
	s.must(err)
	// Between two events, the first and the last are kept: what the one left behind, and what the other found.
	if n := len(s.snapshots); n >= 2 && (len(events) == 0 || s.snapshots[n-2].At >= events[len(events)-1].At) {
		s.snapshots = s.snapshots[:n-1]
	}
	s.snapshots = append(s.snapshots, snapshot)
}

// quarantines asks a client of its own, since a worker may be cut off from some nodes.
func (s *Stage) quarantines(ctx context.Context) map[*Node]time.Duration {
	if !s.hasQuarantine {
		return nil
	}
	client, err := s.Contender.Open(s.config("onlooker"))
	s.must(err)
	defer client.Close()
	left := map[*Node]time.Duration{}
	if each := client.(quarantiner).Quarantines(ctx); len(each) == len(s.Used()) {
		for i, n := range s.Used() {
			left[n] = each[i]
		}
	}
	return left
}

// state reads n on a new connection, which fails at once if n is dead.
func (n *Node) state(ctx context.Context, quarantine time.Duration) history.NodeState {
	client := lock.Config{Addrs: []string{n.addr}}.RedisClients()[0]
	defer client.Close()
	_ = client.ReadOnly(ctx).Err() // a Cluster's replica would redirect; any other server refuses this
	clock, err := client.Time(ctx).Result()
	if err != nil {
		return history.NodeState{Node: n.Name, Down: true}
	}
	state := history.NodeState{Node: n.Name, Clock: clock, ClockAhead: max(0, time.Until(clock)), Quarantine: quarantine}
	state.Replica = client.InfoMap(ctx, "replication").Item("Replication", "role") == "slave"
	keys := client.Keys(ctx, keyPattern(lockName)).Val()
	if len(keys) == 0 {
		return state
	}
	// Whatever else a lock keeps for the name, such as its waiters, has a longer key.
	key := slices.MinFunc(keys, func(a, b string) int { return len(a) - len(b) })
	value := client.Get(ctx, key).Val() // a key that is no string has none
	_, owner, _ := strings.Cut(value, ":")
	const gone = -2
	if left, err := client.PTTL(ctx, key).Result(); err == nil && left != gone {
		state.Key, state.Value, state.Owner, state.TimeLeft = key, value, owner, left
	}
	return state
}
