package lock

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/link"
)

// A subscription that dies without a word is replaced, although every other call works.
func TestSilentlyDeadSubscriptionIsReplaced(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1).ownLinksFor("subscribe\r\n")
	subscribers := func(channel string) int64 { return f.admin(0).PubSubNumSub(t.Context(), channel).Val()[channel] }
	holder := f.directLocker().take("job")
	waiter := f.locker().queue(t.Context(), "job")
	var channels []string
	await(t, "the waiter listens", func() bool {
		channels = f.admin(0).PubSubChannels(f.ctx, "*").Val()
		return len(channels) > 0
	})

	// The server never learns that the first subscriber is gone, so it counts two.
	f.links((*link.Link).Strand)
	await(t, "the waiter listens on a new connection", func() bool { return subscribers(channels[0]) > 1 })
	require.NoError(t, holder.Release(t.Context()))
	f.granted(waiter)
}
