package lock

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

// fleet adds ways to look at the servers behind the library's back.
// A method that takes node indexes applies to all nodes when it is given none.
type fleet struct {
	*testfleet.Fleet
	t *testing.T
	// ctx ends with the test's patience.
	ctx context.Context
}

// newFleet starts servers that no locker has touched.
func newFleet(t *testing.T, n int, opts ...testfleet.Option) *fleet {
	t.Helper()
	f := &fleet{Fleet: testfleet.Start(t, n, opts...), t: t}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f.ctx = ctx
	return f
}

// usedFleet starts servers that all vote.
func usedFleet(t *testing.T, n int, opts ...testfleet.Option) *fleet {
	t.Helper()
	f := newFleet(t, n, opts...)
	f.init()
	return f
}

// init lets new servers vote, for lockers with these options.
func (f *fleet) init(opts ...redlock.Option) *fleet {
	f.t.Helper()
	testlock.Init(f.t, f.Clients(), opts...)
	return f
}

func (f *fleet) orAll(nodes []int) []int {
	if len(nodes) == 0 {
		for i := range f.Servers {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

func (f *fleet) admin(node int) *redis.Client { return f.Servers[node].Client() }

// run sends a command to the given nodes.
func (f *fleet) run(command []any, nodes ...int) {
	f.t.Helper()
	for _, i := range f.orAll(nodes) {
		require.NoError(f.t, f.admin(i).Do(f.ctx, command...).Err())
	}
}

func (f *fleet) configure(setting, value string, nodes ...int) {
	f.t.Helper()
	f.run([]any{"CONFIG", "SET", setting, value}, nodes...)
}

// plant stores a key without expiry, as another library might.
func (f *fleet) plant(name, value string, nodes ...int) {
	f.t.Helper()
	f.run([]any{"SET", prefix + name, value}, nodes...)
}

// remove makes the nodes forget the lock, as if they had never granted it.
func (f *fleet) remove(name string, nodes ...int) {
	f.t.Helper()
	f.run([]any{"EVAL", "redis.call('HDEL', KEYS[1], '=' .. KEYS[2]) return redis.call('DEL', KEYS[2])", 2, metaKey, prefix + name}, nodes...)
}

// deleteKey leaves the lock's entry in the ledger.
func (f *fleet) deleteKey(name string, nodes ...int) {
	f.t.Helper()
	f.run([]any{"DEL", prefix + name}, nodes...)
}

func (f *fleet) links(fault func(*link.Link), nodes ...int) {
	for _, i := range f.orAll(nodes) {
		fault(f.Links[i])
	}
}

func holdRequests(l *link.Link) { l.Apply(link.Effect{Direction: link.Requests, Hold: true}) }
func holdReplies(l *link.Link)  { l.Apply(link.Effect{Direction: link.Replies, Hold: true}) }
func partition(l *link.Link)    { l.Apply(link.Effect{Direction: link.Both, Lose: true}) }

// dropHeld discards the held bytes, and ends the hold.
func dropHeld(l *link.Link) {
	l.Cut()
	l.Deliver()
}

// awaitCaught waits until the links hold back a request.
func (f *fleet) awaitCaught(nodes ...int) {
	f.t.Helper()
	f.awaitOn(nodes, "a request is caught", func(i int) bool { return f.Links[i].Held(link.Requests) > 0 })
}

// heal ends pauses and link faults, so that closing a locker need not wait for them.
func (f *fleet) heal() {
	for _, s := range f.Servers {
		_ = s.Do(context.Background(), servers.Resume) // it fails only for a dead server
	}
	for _, l := range f.Links {
		l.Heal()
	}
}

func (f *fleet) awaitOn(nodes []int, what string, condition func(node int) bool) {
	f.t.Helper()
	for _, i := range f.orAll(nodes) {
		await(f.t, what+" on node "+strconv.Itoa(i), func() bool { return condition(i) })
	}
}

func (f *fleet) awaitKey(name string, nodes ...int) {
	f.t.Helper()
	f.awaitOn(nodes, "the key is set", func(i int) bool { return f.value(name, i) != "" })
}

func (f *fleet) awaitNoKey(name string, nodes ...int) {
	f.t.Helper()
	f.awaitOn(nodes, "the key is gone", func(i int) bool {
		return errors.Is(f.admin(i).Get(f.ctx, prefix+name).Err(), redis.Nil)
	})
}

// value is empty where the key is missing.
func (f *fleet) value(name string, node int) string {
	return f.admin(node).Get(f.ctx, prefix+name).Val()
}

func (f *fleet) values(name string) []string {
	var values []string
	for i := range f.Servers {
		values = append(values, f.value(name, i))
	}
	return values
}

// copies counts the nodes that have the key.
func (f *fleet) copies(name string) (n int) {
	for _, value := range f.values(name) {
		if value != "" {
			n++
		}
	}
	return n
}

var (
	writeCounter  = regexp.MustCompile(`rdb_changes_since_last_save:(\d+)`)
	scriptCounter = regexp.MustCompile(`cmdstat_eval(?:sha)?:calls=(\d+)`)
	batchCounter  = regexp.MustCompile(`cmdstat_evalsha:calls=(\d+)`)
	setCounter    = regexp.MustCompile(`cmdstat_set:calls=(\d+)`)
)

// count adds up what the servers report for one of the counters above.
func (f *fleet) count(counter *regexp.Regexp, nodes ...int) (sum int) {
	for _, i := range f.orAll(nodes) {
		info, err := f.admin(i).Info(f.ctx, "everything").Result()
		if err != nil {
			f.t.Errorf("INFO on node %d: %v", i, err)
		}
		for _, match := range counter.FindAllStringSubmatch(info, -1) {
			n, _ := strconv.Atoi(match[1])
			sum += n
		}
	}
	return sum
}

// requireNoWrites counts every client's writes, so no lease that is held meanwhile may have
// waited: it would renew almost at once, however long its TTL.
func (f *fleet) requireNoWrites(during func()) {
	f.t.Helper()
	before := f.count(writeCounter)
	during()
	require.Equal(f.t, before, f.count(writeCounter), "writes to the servers")
}

// awaitOnlyMarker waits until nothing is left on the nodes but the fleet's own hash.
func (f *fleet) awaitOnlyMarker() {
	f.t.Helper()
	f.awaitOn(nil, "only the marker is left", func(i int) bool {
		keys := f.admin(i).Keys(f.ctx, "*").Val()
		return len(keys) == 1 && keys[0] == metaKey
	})
}
