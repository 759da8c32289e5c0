package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// slotMap is one member's view of which master has which slots.
type slotMap []redis.ClusterSlot

func viewOf(ctx context.Context, member *redis.Client) (slotMap, error) {
	return member.ClusterSlots(ctx).Result() //nolint:staticcheck // unlike CLUSTER SHARDS, it names exactly one master for a slot
}

// owner is the zero value for a slot that no master serves.
func (m slotMap) owner(slot int) redis.ClusterNode {
	for _, r := range m {
		if r.Start <= slot && slot <= r.End && len(r.Nodes) > 0 {
			return r.Nodes[0]
		}
	}
	return redis.ClusterNode{}
}

// masters maps the id of each master that has slots to one of them.
func (m slotMap) masters() map[string]int {
	slots := map[string]int{}
	for _, r := range m {
		if len(r.Nodes) > 0 {
			slots[r.Nodes[0].ID] = r.End
		}
	}
	return slots
}

// confirmByCluster confirms the member that the client sends the vote's slot to, if a majority
// of all masters with slots name it as the owner. After a failure, [Node.diagnose] has the
// client fetch a new map, which moves it to the right member.
func (n *Node) confirmByCluster(ctx context.Context) (Info, error) {
	member, err := within(ctx, func() (*redis.Client, error) { return n.slotOwner(ctx) })
	if err != nil {
		return nil, err
	}
	master, err := n.confirmMember(ctx, member)
	return master, atMaster(member.Options().Addr, err)
}

func (n *Node) confirmMember(ctx context.Context, member *redis.Client) (Info, error) {
	// The script has a key in the slot, so it runs only on a member that takes itself for the owner.
	master, err := within(ctx, func() (Info, error) { return n.identify(ctx, member) })
	if err != nil {
		return nil, err
	}
	if !master.inCluster() && n.cluster.Options().ClusterSlots != nil {
		// The map is the client's own, as with redis.NewFailoverClusterClient.
		return n.confirmByReplicas(ctx, member)
	}
	view, err := within(ctx, func() (slotMap, error) { return viewOf(ctx, member) })
	if err != nil {
		return nil, err
	}
	if len(view.masters()) > 1 {
		n.keepWitnesses(nil)
		return master, n.pollMasters(ctx, view)
	}
	// Only a new map can show that the one shard has a second master.
	n.cluster.ReloadState(ctx)
	return n.confirmByAddress(ctx, member)
}

// ballot is one master's answer.
type ballot struct {
	voter string
	view  slotMap
	err   error
}

// pollMasters returns nil once a majority of the masters agree with own, the view of the slot's owner.
func (n *Node) pollMasters(ctx context.Context, own slotMap) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	candidate := own.owner(n.HashSlot).ID
	masters := own.masters()
	ballots := make(chan ballot, len(masters))
	for id, slot := range masters {
		if id == candidate {
			ballots <- ballot{voter: id, view: own}
		} else {
			go func() { ballots <- n.askMaster(ctx, slot) }()
		}
	}

	size := len(masters)
	counted := map[string]bool{}
	votes := map[string]int{}
	obstacle := "the others name another"
	for range masters {
		b := <-ballots
		if b.err != nil {
			obstacle = n.Explain(b.err).Err.Error()
		}
		if b.err != nil || counted[b.voter] {
			continue
		}
		counted[b.voter] = true
		size = max(size, len(b.view.masters()))
		named := b.view.owner(n.HashSlot)
		votes[named.ID]++
		switch {
		case votes[named.ID] <= size/2:
		case named.ID == candidate:
			return nil
		default:
			return &Mistake{
				Problem: fmt.Sprintf("it was replaced: the Cluster's masters name %s as the owner of the slot", named.Addr),
				Remedy:  "let it reach the other members again, or stop it", contested: true,
			}
		}
	}
	return &Mistake{
		Problem: fmt.Sprintf("only %d of the Cluster's %d masters confirm that it owns the slot (%s)", votes[candidate], size, obstacle),
		Remedy:  "let the client reach a majority of the masters",
	}
}

// askMaster gets the view of the master that serves slot. It returns by the end of ctx.
func (n *Node) askMaster(ctx context.Context, slot int) ballot {
	key := n.probeKey(slot)
	member, err := within(ctx, func() (*redis.Client, error) { return n.cluster.MasterForKey(ctx, key) })
	if err != nil {
		return ballot{err: err}
	}
	member = member.WithTimeout(n.NodeTimeout)
	view, err := within(ctx, func() (slotMap, error) {
		// A member that does not redirect the key is the slot's owner in its own view, which gives its id.
		// These refusals come only from the owner.
		if err := touch(ctx, member, key); err != nil && !slotIsMoving(err) && !mentions(err, "NOREPLICAS", "MISCONF") {
			return nil, err
		}
		return viewOf(ctx, member)
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		n.cluster.ReloadState(ctx) // that master may have been replaced
	}
	return ballot{view.owner(slot).ID, view, atMaster(member.Options().Addr, err)}
}

// probeKey remembers its results, since finding a hash tag takes thousands of tries.
func (n *Node) probeKey(slot int) string {
	key, known := n.probeKeys.Load(slot)
	if !known {
		key = absentKey(script.ClusterKeyspace(n.prefix, slot))
		n.probeKeys.Store(slot, key)
	}
	return key.(string)
}

// absentKey is a key that never exists.
func absentKey(k script.Keyspace) string { return k.Meta() + ":check" }

// touch sends a write that changes nothing. Any member but the key's master redirects it, even a replica.
func touch(ctx context.Context, member *redis.Client, absent string) error {
	return member.PExpire(ctx, absent, time.Second).Err()
}

// slotOwner returns the member that has the vote's slot, also if the client's map is out of date.
func (n *Node) slotOwner(ctx context.Context) (*redis.Client, error) {
	owner, err := n.cluster.MasterForKey(ctx, n.Meta())
	if err != nil {
		return nil, err
	}
	owner = owner.WithTimeout(n.NodeTimeout)
	err = touch(ctx, owner, absentKey(n.Keyspace))
	addr, moved := redis.IsMovedError(err)
	if err != nil && !fromServer(err) {
		return nil, atMaster(owner.Options().Addr, err)
	} else if !moved {
		return owner, nil
	}
	// Even a new map may come from a member that has not heard yet, so go by the address.
	owner = nil
	err = n.cluster.ForEachShard(ctx, func(_ context.Context, member *redis.Client) error {
		if member.Options().Addr == addr {
			owner = member.WithTimeout(n.NodeTimeout)
		}
		return nil
	})
	if owner == nil {
		return nil, cmp.Or(err, error(errMigrating))
	}
	return owner, nil
}
