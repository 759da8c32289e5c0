package lock

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// loseRecords deletes all but the marker, so that the nodes forget their records and still vote.
func (f *fleet) loseRecords(nodes ...int) {
	f.t.Helper()
	for _, i := range nodes {
		for _, key := range f.admin(i).Keys(f.ctx, metaKey+"?*").Val() {
			f.run([]any{"DEL", key}, i)
		}
	}
}

func TestCallerThatSawARecordDoesNotUndoForget(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	operator, distant := f.directLocker(), f.locker().warm()
	require.True(t, distant.once("job"))
	f.awaitRecord("job")
	distant.awaitIdle()
	f.loseRecords(2)

	f.links(holdReplies)
	result := background(func() error { return errorOf(distant.Once(f.ctx, "job", long, failing)) })
	f.awaitOn(nil, "the node has answered", func(i int) bool { return f.Links[i].Held(link.Replies) > 0 })
	require.NoError(t, operator.Forget(f.ctx, "job"))
	f.deliver()
	_ = receive(t, result) // it may skip the job or try it, and records nothing either way
	require.NoError(t, distant.Close())

	assert.True(t, operator.once("job"))
}

func failing(context.Context, *redlock.Lease) error { return errWork }

func TestOnceAsksAgainANodeThatDropsConnections(t *testing.T) {
	t.Parallel()
	f, dead := usedFleet(t, 3, testfleet.WithLinks()), newFleet(t, 1)
	dead.Kill(0)
	l := f.locker()
	require.True(t, l.once("job"))
	f.awaitRecord("job")
	f.loseRecords(1, 2)

	f.Links[0].Redirect(dead.Addrs[0])
	f.Links[0].Cut()
	blip := time.AfterFunc(400*time.Millisecond, func() { f.Links[0].Redirect(f.Servers[0].Addr()) })
	defer blip.Stop()
	assert.False(t, l.once("job", longTTL))
}

func TestReadsNeedOnlyAQuorum(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 3, testfleet.WithLinks())
	f.directLocker().hold("job", redlock.WithOwner("me"))
	f.links(holdReplies, 2)
	l := f.locker()

	assert.Less(t, timed(func() { assert.Equal(t, []string{"job held me"}, l.listed("")) }), soon, "List")
	assert.Less(t, timed(func() { assert.Equal(t, redlock.StateHeld, l.inspect("job").State) }), soon, "Inspect")
	assert.Less(t, timed(func() { assert.NoError(t, l.Close()) }), soon, "Close")
}
