package redlock

import (
	"context"
	"crypto/tls"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/handle"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Nothing in this file connects: bad input is refused before the network is needed.

func TestBadOptionsAreNamed(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string][]Option{
		"drift factor -0.1":    {WithDriftFactor(-0.1)},
		"drift factor 1":       {WithDriftFactor(1)},
		"drift factor NaN":     {WithDriftFactor(math.NaN())},
		"node timeout 0s":      {WithNodeTimeout(0)},
		"rejoin delay -1s":     {WithRejoinDelay(-time.Second)},
		"prefix of 1025":       {WithPrefix(strings.Repeat("p", 1025))},
		"exclude each other":   {WithStrictQuarantine(), WithoutQuarantine()},
		"0 cluster slots":      {WithClusterSlots()},
		"slot 16384":           {WithClusterSlots(16384)},
		"7 is given twice":     {WithClusterSlots(7, 7)},
		"no node is a Cluster": {WithClusterSlots(7)},
		"option 0 is nil":      {nil},
		"is for Open":          {WithTLSConfig(&tls.Config{MinVersion: tls.VersionTLS12})},
	} {
		_, err := New([]redis.UniversalClient{&fakeNode{}}, opts...)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadNodesAreNamed(t *testing.T) {
	t.Parallel()
	client := func(db int) redis.UniversalClient {
		c := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1", DB: db})
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	for want, nodes := range map[string][]redis.UniversalClient{
		"no nodes":                    nil,
		"32 nodes":                    make([]redis.UniversalClient, 32),
		"node 1 is nil":               {client(0), nil},
		"node 0 is nil":               {(*redis.Client)(nil)},
		"127.0.0.1:1 is listed twice": {client(0), client(1)},
		"*redis.ClusterClient":        {&redis.ClusterClient{}},
		"*redis.Ring":                 {&redis.Ring{}},
	} {
		_, err := New(nodes)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadCallsAreNamed(t *testing.T) {
	t.Parallel()
	node := &fakeNode{}
	l, err := New([]redis.UniversalClient{node})
	require.NoError(t, err)
	defer l.Close()
	for want, opt := range map[string]LockOption{
		"TTL 9ms":              WithTTL(9 * time.Millisecond),
		"TTL 25h":              WithTTL(25 * time.Hour),
		"max wait -1s":         WithMaxWait(-time.Second),
		"max hold 0s":          WithMaxHold(0),
		"of 257 bytes":         WithOwner(strings.Repeat("o", 257)),
		"lock option 0 is nil": nil,
	} {
		_, err := l.Acquire(t.Context(), "name", opt)
		assert.ErrorContains(t, err, want)
	}
	for want, name := range map[string]string{
		"empty": "", "of 1025 bytes": strings.Repeat("n", 1025), "reserved": "__redlock__x",
	} {
		_, err := l.TryAcquire(t.Context(), name)
		assert.ErrorContains(t, err, want)
		_, err = l.Inspect(t.Context(), name)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, l.Do(t.Context(), "name", nil), "fn is nil")
	_, err = l.Once(t.Context(), "name", 31*24*time.Hour, func(context.Context, *Lease) error { return nil })
	assert.ErrorContains(t, err, "keep 744h")
	assert.Zero(t, node.calls.Load())
}

func TestOpenNamesABadAddressWithoutItsPassword(t *testing.T) {
	t.Parallel()
	_, err := Open([]string{"127.0.0.1:1", "redis://:SECRET@127.0.0.1/x"})
	require.ErrorContains(t, err, "redis://127.0.0.1/x")
	assert.NotContains(t, err.Error(), "SECRET")
}

func largestHandle() handle.Handle {
	return handle.Handle{
		Token: script.MaxToken - 1, TTL: maxTTL, Name: strings.Repeat("n", maxName), Value: strings.Repeat("0", 32) + ":" + strings.Repeat("o", maxOwner),
		Deadlines: make([]handle.Deadline, tally.Quorum(script.MaxNodes)),
	}
}

func TestTheLargestHandleFitsTheLimit(t *testing.T) {
	t.Parallel()
	parsed, err := parseHandle(largestHandle().String())
	require.NoError(t, err)
	assert.Equal(t, largestHandle(), parsed)
}

func TestAHandleBeyondTheLimitsIsMalformed(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*handle.Handle){
		"token":     func(h *handle.Handle) { h.Token++ },
		"long TTL":  func(h *handle.Handle) { h.TTL++ },
		"short TTL": func(h *handle.Handle) { h.TTL = minTTL - time.Millisecond },
		"name":      func(h *handle.Handle) { h.Name += "n" },
		"reserved":  func(h *handle.Handle) { h.Name = "__redlock__" },
		"owner":     func(h *handle.Handle) { h.Value += "o" },
		"deadlines": func(h *handle.Handle) { h.Deadlines = nil },
	} {
		h := largestHandle()
		spoil(&h)
		_, err := parseHandle(h.String())
		assert.ErrorIs(t, err, ErrBadHandle, name)
	}
}
