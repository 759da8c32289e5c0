package lock

import (
	"io"
	"net"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// balance passes the listener's connections on to each of addrs in turn.
func balance(t *testing.T, listener net.Listener, addrs ...string) string {
	t.Cleanup(func() { listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, addrs[turn%len(addrs)])
		}
	}()
	return listener.Addr().String()
}

func forward(client net.Conn, addr string) {
	defer client.Close()
	node, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer node.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, node)
	}()
	_, _ = io.Copy(node, client)
}

// foundEach makes every server a fleet of its own.
func (f *fleet) foundEach(opts ...redlock.Option) {
	f.t.Helper()
	for _, s := range f.Servers {
		l := f.lockerOn(f.dial(redis.Options{}, s.Addr()), opts...)
		require.NoError(f.t, l.Init(f.ctx))
		require.NoError(f.t, l.Do(f.ctx, "first", nothing))
		require.NoError(f.t, l.Close())
	}
}

func TestABalancerBetweenTwoMastersHasNoVote(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	f.foundEach()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr := balance(t, listener, f.Addrs...)

	for range 2 {
		l := f.lockerOn(f.dial(redis.Options{}, addr))
		for range 3 {
			err := l.refusal("job")
			requireNoQuorum(t, err)
			assert.ErrorContains(t, err, "two masters")
		}
		require.NoError(t, l.Close())
	}
	health := f.lockerOn(f.dial(redis.Options{}, addr)).check()
	assert.True(t, finding(t, health, addr, "two masters answer.* -> .*one master").Unsafe)
	assert.Zero(t, health.Voting)
}

func TestAnAddressThatMovesWhileOldConnectionsStay(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, testfleet.WithLinks())
	replica := f.replicaOf(0)
	delay := redlock.WithRejoinDelay(replacedDelay)
	f.foundEach(delay)
	alice := f.locker(delay)
	first := alice.take("job", replacedTTL)

	require.NoError(t, replica.Promote(f.ctx))
	f.Links[0].Redirect(replica.Addr())
	second := f.locker(delay).take("job", replacedTTL)
	require.Error(t, first.Context().Err(), "two holders at once")
	assert.ErrorContains(t, alice.refusal("other"), "two masters")
	assert.True(t, finding(t, alice.check(), f.Addrs[0], "two masters").Unsafe)

	f.Kill(0)
	require.NoError(t, second.Release(f.ctx))
	alice.take("job", replacedTTL)
}

// Without INFO, a promoted replica that lacks a lock looks like the master that has it.
func TestANodeThatCouldHideAFailoverIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	f.replicaOf(0)
	withoutInfo := []any{"~*", "&*", "+@all", "-info"}
	_ = requireWaitEndsEarly(t, f.lockerAs(withoutInfo), `INFO.*\+info.*WithoutQuarantine.*two holders`)
	f.lockerAs(withoutInfo, plainRedlock).take("job")
}
