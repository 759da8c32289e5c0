// Package testlock prepares a test's servers for the lock. It stands apart from testfleet,
// which the lock's own internal tests import.
package testlock

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// Init lets servers that have just been started vote at once, for lockers with the same nodes,
// prefix and cluster slots. Those may have any rejoin delay.
func Init(tb testing.TB, nodes []redis.UniversalClient, opts ...redlock.Option) {
	tb.Helper()
	patient := redlock.WithNodeTimeout(10 * time.Second)
	locker, err := redlock.New(nodes, append([]redlock.Option{patient}, opts...)...)
	require.NoError(tb, err)
	require.NoError(tb, locker.Init(tb.Context()))
	require.NoError(tb, locker.Close())
}
