package lock

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// ownLinks returns the same servers behind new links, whose faults spare everybody else.
func (f *fleet) ownLinks() *fleet { return f.ownLinksFor("") }

// ownLinksFor is ownLinks with faults that apply only to connections that have sent marker.
func (f *fleet) ownLinksFor(marker string) *fleet {
	f.t.Helper()
	route := *f.Fleet
	route.Links, route.Addrs = nil, nil
	for _, s := range f.Servers {
		wire, err := link.New(s.Addr(), marker)
		require.NoError(f.t, err)
		f.t.Cleanup(wire.Close)
		route.Links, route.Addrs = append(route.Links, wire), append(route.Addrs, wire.Addr())
	}
	return &fleet{Fleet: &route, t: f.t, ctx: f.ctx}
}

// deliver lets held requests through, and returns once the nodes have run them.
func (f *fleet) deliver(nodes ...int) {
	f.t.Helper()
	f.links((*link.Link).Deliver, nodes...)
	f.awaitOn(nodes, "the late requests have arrived", func(i int) bool { return f.Links[i].Held(link.Requests) == 0 })
	f.awaitBacklog(nodes...)
}

// awaitBacklog returns once the nodes have run what is in their sockets. Redis reads every
// ready socket in one turn of its loop, so the second answer comes after all of them.
func (f *fleet) awaitBacklog(nodes ...int) {
	f.t.Helper()
	f.run([]any{"PING"}, nodes...)
	f.run([]any{"PING"}, nodes...)
}

var fakeClocks = testfleet.WithConfig(servers.Config{FakeClock: true})

func (f *fleet) jumpClocks(d time.Duration, nodes ...int) {
	f.t.Helper()
	for _, i := range f.orAll(nodes) {
		require.NoError(f.t, f.Servers[i].Clock.Steer(d, 1))
	}
}

// skewedFleet is a usedFleet in which node i's clock is ahead by offsets[i].
func skewedFleet(t *testing.T, offsets ...time.Duration) *fleet {
	t.Helper()
	f := newFleet(t, len(offsets), fakeClocks)
	for i, offset := range offsets {
		f.jumpClocks(offset, i)
	}
	return f.init()
}

// requireVote returns once the node is out of quarantine for a short TTL, by taking a lock
// that needs its vote. The fleet has three nodes.
func (l *locker) requireVote(node int) {
	l.f.t.Helper()
	name := fmt.Sprint("needs node ", node)
	l.f.plant(name, "foreign", (node+1)%3)
	require.NoError(l.f.t, l.Do(l.f.ctx, name, nothing, shortTTL))
}
