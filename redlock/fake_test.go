package redlock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// fakeNode says yes to everything, after a delay. It is for tests of the driver, which
// run on synctest's clock and so cannot use sockets.
type fakeNode struct {
	redis.UniversalClient
	size, index            int
	delay, calls, releases atomic.Int64
}

func (f *fakeNode) Process(ctx context.Context, cmd redis.Cmder) error {
	reply := cmd.(interface{ SetVal(string) })
	if cmd.Name() == "eval" { // it is asked who it is
		reply.SetVal(fmt.Sprintf("run_id:run%d\r\nmaster_replid:replid\r\nrole:master\r\n", f.index))
		return nil
	}
	f.calls.Add(1)
	select {
	case <-time.After(time.Duration(f.delay.Load())):
	case <-ctx.Done():
		return ctx.Err()
	}
	// script/encode.go has the layout.
	keys, _ := cmd.Args()[2].(int)
	args := cmd.Args()[3+keys+8:]
	text := func(i int) string { return *args[i].(*string) }
	var lines strings.Builder
	for len(args) > 0 {
		op := text(0)
		count, _ := strconv.Atoi(text(1))
		each, _ := strconv.Atoi(text(3))
		args = args[9+count*each:]
		lines.WriteString(strings.Repeat("1\n", count))
		if op == "release" {
			f.releases.Add(int64(count))
		}
	}
	now := time.Now()
	fmt.Fprintf(&lines, "%d %d 0 s id%d blank run%[3]d replid roster %d 1", now.Unix(), now.Nanosecond()/1000, f.index, f.size)
	reply.SetVal(lines.String())
	return nil
}

// Subscribe gives a subscription that never connects.
func (f *fakeNode) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1", Dialer: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no pub/sub here")
	}})
	defer client.Close()
	return client.Subscribe(ctx, channels...)
}

type fakeFleet []*fakeNode

// newFakeFleet must run inside a synctest bubble, which also proves that Close leaves no goroutine.
func newFakeFleet(t *testing.T, opts ...Option) (*Locker, fakeFleet) {
	t.Helper()
	fleet := make(fakeFleet, 3)
	clients := make([]redis.UniversalClient, len(fleet))
	for i := range fleet {
		fleet[i] = &fakeNode{size: len(fleet), index: i}
		clients[i] = fleet[i]
	}
	l, err := New(clients, opts...)
	require.NoError(t, err)
	t.Cleanup(func() {
		fleet.slow(0)
		require.NoError(t, l.Close())
		time.Sleep(2 * l.rules.NodeTimeout) // for calls to hung nodes to time out
	})
	return l, fleet
}

func (fleet fakeFleet) slow(d time.Duration) {
	for _, f := range fleet {
		f.delay.Store(int64(d))
	}
}
