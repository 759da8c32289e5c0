package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

func TestASeedRepeatsItsSchedule(t *testing.T) {
	long, short := newSchedule(7, 10*time.Minute), newSchedule(7, 40*time.Second)
	assert.Equal(t, long, newSchedule(7, 10*time.Minute))
	assert.Equal(t, long[:len(short)], short)
	assert.NotEqual(t, short, newSchedule(8, 40*time.Second))
	assert.GreaterOrEqual(t, len(long), 300)
}

func TestEverySeedHasEveryFaultIn40Seconds(t *testing.T) {
	all := []Kind{kill, restart, staleRestart, freeze, partition, delay, lateRequests, lostReplies, cut, lateWrites, lostAcks}
	for seed := range int64(300) {
		faults := newSchedule(seed, 40*time.Second)
		require.GreaterOrEqual(t, len(faults), 15, "seed %d", seed)
		kinds, firstNode := map[Kind]bool{}, 0
		for _, f := range faults {
			kinds[f.Kind] = true
			require.LessOrEqual(t, f.end(), 40*time.Second, "seed %d", seed)
			if f.Kind == restart && slices.Contains(f.Nodes, 1) {
				firstNode++
			}
		}
		require.Len(t, kinds, len(all), "seed %d", seed)
		require.GreaterOrEqual(t, firstNode, 2, "seed %d must break a one-node lock", seed)
	}
}

func TestSchedulesStayInsideTheLocksConditions(t *testing.T) {
	require.LessOrEqual(t, ttl, rejoinDelay)
	for seed := range int64(30) {
		// The first fault stands for the start, when every node is new.
		ofNodes := []Fault{{Kind: restart, Nodes: []int{1, 2, 3, 4, 5}}}
		for _, f := range newSchedule(seed, 10*time.Minute) {
			require.LessOrEqual(t, f.For, longestFault)
			if len(f.Clients) == 0 {
				ofNodes = append(ofNodes, f)
			}
		}
		for i, f := range ofNodes[1:] {
			wiped := map[int]bool{}
			for j, other := range ofNodes {
				shared := slices.ContainsFunc(f.Nodes, func(n int) bool { return slices.Contains(other.Nodes, n) })
				if j != i+1 && shared && other.At <= f.end() && f.At <= other.end() {
					t.Fatalf("seed %d: %s meets %s", seed, f, other)
				}
				if other.wipes() && other.end() <= f.end() && other.end() > f.end()-wipeWindow {
					for _, n := range other.Nodes {
						wiped[n] = true
					}
				}
			}
			if f.wipes() {
				require.Less(t, len(wiped), nodeCount, "seed %d: %s at %s", seed, f, f.At)
			}
		}
	}
}

func TestAFaultHitsOnlyTheLinksThatItNames(t *testing.T) {
	n := nemesis{fleet: &faults.Fleet{Servers: make([]servers.Server, nodeCount+1)}}
	for client := range n.links {
		for range n.fleet.Servers {
			n.links[client] = append(n.links[client], new(link.Link))
		}
	}
	for want, f := range map[*link.Link]Fault{
		n.links[1][2]:         {Kind: lostReplies, Clients: []int{2}, Nodes: []int{3}},
		n.links[3][nodeCount]: {Kind: lostAcks, Clients: []int{4}},
	} {
		aimed := n.aim(f)
		assert.Equal(t, faults.LostReplies, aimed.Kind)
		require.Len(t, aimed.Links, 1)
		assert.Same(t, want, aimed.Links[0])
	}
}
