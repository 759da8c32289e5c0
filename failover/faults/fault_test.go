package faults_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/testfleet"
)

const silence = 50 * time.Millisecond

func ping(addr string, patience time.Duration) error {
	c := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, ReadTimeout: patience})
	defer c.Close()
	return c.Ping(context.Background()).Err()
}

func TestFaultsSilenceANodeUntilTheyAreHealed(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1, testfleet.WithLinks())
	for kind, sparesOthers := range map[faults.Kind]bool{
		faults.Kill: false, faults.Freeze: false, faults.Partition: true, faults.Delay: true, faults.SlowReplies: true,
		faults.LateRequests: true, faults.LateReplies: true, faults.LostReplies: true,
	} {
		heal := f.Inject(faults.Fault{Kind: kind, Servers: f.Servers, Links: f.Links, Delay: time.Hour})
		assert.Error(t, ping(f.Addrs[0], silence), kind)
		if sparesOthers {
			assert.NoError(t, ping(f.Servers[0].Addr(), time.Minute), kind)
		}
		heal()
		assert.NoError(t, ping(f.Addrs[0], time.Minute), kind)
	}
}

func TestAFaultOutlivesAnotherOnItsLink(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1, testfleet.WithLinks())
	f.Inject(faults.Fault{Kind: faults.Partition, Links: f.Links})
	f.Inject(faults.Fault{Kind: faults.Cut, Links: f.Links})()
	assert.Error(t, ping(f.Addrs[0], silence))
}

func TestRestartsForget(t *testing.T) {
	t.Parallel()
	f := testfleet.Start(t, 1)
	ctx, node := t.Context(), f.Servers[0].Client()
	require.NoError(t, node.Set(ctx, "key", "before", 0).Err())
	heal := f.Inject(faults.Fault{Kind: faults.StaleRestart, Servers: f.Servers})
	require.NoError(t, node.Set(ctx, "key", "during", 0).Err())
	heal()
	assert.Equal(t, "before", node.Get(ctx, "key").Val())

	f.Inject(faults.Fault{Kind: faults.Restart, Servers: f.Servers})
	assert.ErrorIs(t, node.Get(ctx, "key").Err(), redis.Nil)
}

// withoutSignals is a server on Windows.
type withoutSignals struct{ servers.Server }

func (withoutSignals) Pause(context.Context) error { return errors.ErrUnsupported }

func TestAFaultThatCannotBeMadeIsNamed(t *testing.T) {
	_, err := new(faults.Fleet).Inject(t.Context(), faults.Fault{Kind: faults.Freeze, Servers: []servers.Server{withoutSignals{}}})
	require.ErrorAs(t, err, new(*servers.UnavailableError))
	assert.ErrorContains(t, err, "freeze is not available")

	_, err = new(faults.Fleet).Inject(t.Context(), faults.Fault{Kind: "flood"})
	assert.ErrorContains(t, err, `unknown fault "flood"`)
}
