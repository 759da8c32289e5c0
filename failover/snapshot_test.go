package failover_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
)

// after returns the first event of a kind on lane, and the snapshot that follows it.
func after(t *testing.T, r failover.Result, lane string, kind history.Kind) (history.Event, history.Snapshot) {
	t.Helper()
	i := slices.IndexFunc(r.Events, func(e history.Event) bool { return e.Lane == lane && e.Kind == kind })
	require.GreaterOrEqual(t, i, 0, story(r))
	j := slices.IndexFunc(r.Snapshots, func(s history.Snapshot) bool { return s.At >= r.Events[i].At })
	require.GreaterOrEqual(t, j, 0, "no snapshot follows %+v", r.Events[i])
	return r.Events[i], r.Snapshots[j]
}

func owners(s history.Snapshot) (names []string) {
	for _, n := range s.Nodes {
		names = append(names, n.Owner)
	}
	return names
}

func snapshotsShowTheNodeThatVotedTwice(t *testing.T, r failover.Result) {
	_, held := after(t, r, "A", history.Read)
	assert.Equal(t, []string{"A", "A", "A", "", ""}, owners(held))
	assert.Equal(t, "orders", held.Nodes[0].Key)
	assert.InDelta(t, r.TTL*3/4, held.Nodes[0].TimeLeft, float64(r.TTL/4))

	_, both := after(t, r, "B", history.Acquired)
	assert.Equal(t, []string{"B", "A", "A", "B", "B"}, owners(both))
	assert.Zero(t, both.Nodes[1].ClockAhead)
	if !r.Emulated {
		assert.WithinDuration(t, both.Nodes[1].Clock.Add(time.Minute), both.Nodes[0].Clock, r.TTL)
		assert.InDelta(t, time.Minute, both.Nodes[0].ClockAhead, float64(r.TTL))
	}
}

func snapshotsShowAPromotionAndItsQuarantine(t *testing.T, r failover.Result) {
	const master, replica = 0, 5

	read, held := after(t, r, "A", history.Read)
	assert.True(t, held.Nodes[replica].Replica)
	assert.Empty(t, held.Nodes[replica].Key)
	assert.Equal(t, history.Counter{Token: read.Token}, held.Counter)

	_, promoted := after(t, r, "replica", history.Repair)
	assert.Equal(t, history.NodeState{Node: "node 1", Down: true}, promoted.Nodes[master])
	assert.False(t, promoted.Nodes[replica].Replica)
	assert.Greater(t, promoted.Nodes[replica].Quarantine, r.TTL/2)
	assert.Zero(t, promoted.Nodes[1].Quarantine)

	assert.EqualValues(t, 2, r.Snapshots[len(r.Snapshots)-1].Counter.Value)
}

func snapshotsShowAKeyWithoutExpiryAndDoNotGrowWithAttempts(t *testing.T, r failover.Result) {
	_, end := after(t, r, "B", history.GaveUp)
	assert.Equal(t, "A", end.Nodes[0].Owner)
	assert.Negative(t, end.Nodes[0].TimeLeft)
	assert.LessOrEqual(t, len(r.Snapshots), 2*(len(r.Events)+1))
}
