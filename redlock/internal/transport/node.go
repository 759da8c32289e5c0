// Package transport carries batches and wake-ups over go-redis, to servers, Sentinel groups
// and Clusters, and sorts the errors. It decides nothing about locks.
package transport

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Node is one vote: a server, the master of a Sentinel group, or a hash slot of a Cluster.
type Node struct {
	script.Client
	// Label names the node in messages. It has no password.
	Label    string
	Sentinel bool
	// HashSlot is set if InCluster.
	HashSlot int

	// client has the node timeout on its sockets, where go-redis allows that.
	client  func() redis.UniversalClient
	cluster *redis.ClusterClient
	// pool is the same as client, without a caller's wrapper. It is nil for a Cluster, and for a client of an unknown kind.
	pool func() *redis.Client
	// group is set if the Sentinels can be asked.
	group  *sentinelGroup
	prefix string
	*confirmer
	// poolSize is 0 if it is not known.
	poolSize int
	// Until the node has answered once, a failure may mean that only one side speaks TLS.
	tls      bool
	answered *atomic.Bool
}

// InCluster reports a node that is a hash slot.
func (n *Node) InCluster() bool { return n.cluster != nil }

// Settings are the same for all nodes of a locker.
type Settings struct {
	Prefix, Locker           string
	RejoinDelay, NodeTimeout time.Duration
	// Quarantine and Strict are as in [script.Client].
	Quarantine time.Duration
	Strict     bool
	// ClusterSlots replaces the default slots.
	ClusterSlots []int
}

// The default slots lie on three masters of any evenly split Cluster. They never come from
// its topology: all clients must agree on them for ever.
var (
	slotsAlone        = []int{2730, 8192, 13653}
	slotsBesideOthers = []int{8192}
)

// Nodes returns the votes that the clients give, and refuses clients that can give none.
func Nodes(clients []redis.UniversalClient, s Settings) ([]*Node, error) {
	slots := s.ClusterSlots
	if slots == nil && len(clients) == 1 {
		slots = slotsAlone
	} else if slots == nil {
		slots = slotsBesideOthers
	}
	var nodes []*Node
	listed := map[string]int{}
	for i, client := range clients {
		n, err := newNode(i, client, s)
		if err != nil {
			return nil, err
		}
		if first, twice := listed[n.Label]; twice {
			return nil, fmt.Errorf("address %s is listed twice, as nodes %d and %d", n.Label, first, i)
		}
		if listed[n.Label] = i; !n.InCluster() {
			nodes = append(nodes, n)
			continue
		}
		if s.Prefix == "" && s.ClusterSlots == nil {
			return nil, errors.New("an empty prefix shares no lock with redsync or another library in a Cluster, where keys get a hash tag;" +
				" take both locks while you move, or give the slots with WithClusterSlots (--cluster-slots) if no other library is meant")
		}
		if strings.ContainsAny(s.Prefix, "{}") {
			return nil, fmt.Errorf("prefix %q has a brace, which in a Cluster would put every vote in one slot; choose another", s.Prefix)
		}
		for _, slot := range slots {
			vote := *n
			vote.Keyspace, vote.HashSlot, vote.Label = script.ClusterKeyspace(s.Prefix, slot), slot, fmt.Sprintf("%s slot %d", n.Label, slot)
			vote.Slots = slotsText(slots)
			vote.confirmer = newConfirmer()
			nodes = append(nodes, &vote)
		}
	}
	if s.ClusterSlots != nil && !slices.ContainsFunc(nodes, (*Node).InCluster) {
		return nil, errors.New("cluster slots are given, but no node is a Cluster: use a *redis.ClusterClient or a redis+cluster:// address")
	}
	for _, n := range nodes {
		n.ListSize, n.Quarantine, n.Strict = len(nodes), s.Quarantine, s.Strict
	}
	return nodes, nil
}

func slotsText(slots []int) string {
	var texts []string
	for _, slot := range slices.Sorted(slices.Values(slots)) {
		texts = append(texts, strconv.Itoa(slot))
	}
	return strings.Join(texts, ",")
}

// sentinelAddr is what every go-redis Sentinel client reports as its address.
const sentinelAddr = "FailoverClient"

func newNode(i int, client redis.UniversalClient, s Settings) (*Node, error) {
	var group *sentinelGroup
	if ours, ok := client.(*sentinelClient); ok {
		client, group = ours.Client, ours.group
	}
	n := &Node{
		group: group, prefix: s.Prefix, confirmer: newConfirmer(),
		Client:   script.Client{Keyspace: script.NewKeyspace(s.Prefix), Locker: s.Locker, RejoinDelay: s.RejoinDelay, NodeTimeout: s.NodeTimeout},
		Label:    fmt.Sprintf("node %d", i),
		answered: new(atomic.Bool),
		// The copy shares the caller's pool, and keeps the hooks that it has at first use.
		client: sync.OnceValue(func() redis.UniversalClient {
			if plain, ok := client.(*redis.Client); ok {
				return plain.WithTimeout(s.NodeTimeout)
			}
			return client
		}),
	}
	n.AsksSentinels = group != nil
	var addrs []string
	switch inner := unwrap(reflect.ValueOf(client), maxWrappers); {
	case !inner.IsValid():
		return nil, fmt.Errorf("node %d is nil", i)
	case inner.Type() == reflect.TypeFor[*redis.Ring](), inner.Type() == reflect.TypeFor[*redis.MultiDBClient]():
		return nil, fmt.Errorf("node %d is a %s, which moves keys between servers unseen; give one client per independent server", i, inner.Type())
	case inner.Type() == reflect.TypeFor[*redis.ClusterClient]():
		if n.cluster = (*redis.ClusterClient)(inner.UnsafePointer()); n.cluster.Options() == nil {
			return nil, fmt.Errorf("node %d is a %s that no constructor made", i, inner.Type())
		}
		addrs, n.tls = n.cluster.Options().Addrs, n.cluster.Options().TLSConfig != nil
	case inner.Type() == reflect.TypeFor[*redis.Client]():
		if inner.Elem().IsZero() {
			return nil, fmt.Errorf("node %d is a %s that no constructor made", i, inner.Type())
		}
		plain := (*redis.Client)(inner.UnsafePointer())
		n.pool = sync.OnceValue(func() *redis.Client { return plain.WithTimeout(s.NodeTimeout) })
		options := plain.Options()
		n.tls = options.TLSConfig != nil
		if n.poolSize, n.Sentinel = options.PoolSize, options.Addr == sentinelAddr; n.Sentinel {
			n.Label += " (Sentinel)"
		} else {
			addrs = []string{options.Addr}
		}
	}
	// A dial error would quote such an address.
	if slices.ContainsFunc(addrs, func(addr string) bool { return !strings.HasPrefix(addr, "/") && hasSettings(addr) }) {
		return nil, fmt.Errorf("the address of node %d: %w", i, errSettings)
	}
	if len(addrs) > 0 {
		n.Label = redact(addrs[0])
	}
	return n, nil
}

// IsNil reports a client that is nil, or a nil pointer, on which any call would panic.
func IsNil(client redis.Scripter) bool {
	return !unwrap(reflect.ValueOf(client), maxWrappers).IsValid()
}

const maxWrappers = 16

// unwrap finds the go-redis client that a caller's type embeds. Methods would not show it:
// a wrapper that embeds the interface hides all that tell the kinds of client apart.
// It returns the outermost value that embeds none, and the zero Value for nil.
func unwrap(v reflect.Value, depth int) reflect.Value {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	wrapper := reflect.Indirect(v)
	if !wrapper.IsValid() {
		return wrapper
	}
	if depth == 0 || wrapper.Kind() != reflect.Struct || wrapper.Type().PkgPath() == reflect.TypeFor[redis.Client]().PkgPath() {
		return v
	}
	for field, embedded := range wrapper.Fields() {
		if field.Anonymous && field.Type.Implements(reflect.TypeFor[redis.UniversalClient]()) {
			if inner := unwrap(embedded, depth-1); inner.IsValid() {
				return inner
			}
		}
	}
	return v
}
