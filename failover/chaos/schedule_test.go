package chaos

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers/link"
)

func TestASeedRepeatsItsSchedule(t *testing.T) {
	long, short := fiveNodesDeck.schedule(7, 10*time.Minute), fiveNodesDeck.schedule(7, 40*time.Second)
	assert.Equal(t, long, fiveNodesDeck.schedule(7, 10*time.Minute))
	assert.Equal(t, long[:len(short)], short)
	assert.NotEqual(t, short, fiveNodesDeck.schedule(8, 40*time.Second))
	assert.GreaterOrEqual(t, len(long), 300)
}

func TestEverySeedHasEveryFaultIn40Seconds(t *testing.T) {
	all := slices.Concat(noise, []faults.Kind{
		faults.Kill, faults.Restart, faults.StaleRestart, faults.Freeze, faults.LateWrites, faults.LostAcks,
		faults.Evict, faults.DeleteKeys, faults.Flush, faults.ClockJump,
	})
	for _, k := range []deck{fiveNodesDeck, oneServerDeck} {
		for seed := range int64(300) {
			kinds := map[faults.Kind]bool{}
			for _, f := range k.schedule(seed, 40*time.Second) {
				kinds[f.Kind] = true
				require.LessOrEqual(t, f.end(), 40*time.Second, "seed %d", seed)
			}
			require.ElementsMatch(t, all, slices.Collect(maps.Keys(kinds)), "seed %d", seed)
		}
	}
}

// The guarantee excepts a clock's jump together with a wipe of every node.
func TestNoOtherHarmToANodeComesNearAClockJump(t *testing.T) {
	for _, k := range []deck{fiveNodesDeck, oneServerDeck, clusterDeck} {
		for seed := range int64(30) {
			schedule := k.schedule(seed, 10*time.Minute)
			for _, jump := range schedule {
				for _, f := range schedule {
					near := f.end() > jump.At-jump.Delay && f.At < jump.end()+jump.Delay
					if jump.Kind == faults.ClockJump && f.Kind != faults.ClockJump && len(f.Nodes) > 0 && near {
						t.Fatalf("seed %d: %s at %s is near the jump at %s", seed, f, f.At, jump.At)
					}
				}
			}
		}
	}
}

func TestAFaultHitsOnlyTheLinksThatItNames(t *testing.T) {
	var n run
	for client := range n.links {
		for range 6 {
			n.links[client] = append(n.links[client], new(link.Link))
		}
	}
	for want, f := range map[*link.Link]Fault{
		n.links[1][3]: {Kind: faults.LostReplies, Clients: []int{2}, Nodes: []int{3}},
		n.links[3][0]: {Kind: faults.LostAcks, Clients: []int{4}},
	} {
		require.Len(t, n.linksOf(f), 1)
		assert.Same(t, want, n.linksOf(f)[0])
	}
}
