package transport

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// A master that was replaced while it was cut off or frozen goes on granting, and cannot tell.
// So the locker asks whoever chooses the master. Each way to do that has a file:
//
//	confirm_address.go   one address: where a new connection leads
//	confirm_sentinel.go  a majority of the Sentinels
//	confirm_cluster.go   a majority of a Cluster's masters
//	confirm_replicas.go  all replicas, where the Sentinels cannot be asked

// confirmer is what a node remembers from one confirmation to the next.
type confirmer struct {
	// lifetime ends when the node is closed.
	lifetime context.Context
	end      context.CancelFunc

	// run is the run_id that was last confirmed.
	run atomic.Pointer[string]
	// doubtsPool is set when the client's pool may hold a connection to another server.
	doubtsPool atomic.Bool

	// turn has room for the one confirmation that may use the fields below.
	turn chan struct{}
	// witnesses has a connection to each master that answers at the node's address, by run_id.
	witnesses map[string]*witness
	// confirmedAddr and confirmedReplID are those of the master that the Sentinels confirmed last.
	confirmedAddr, confirmedReplID string
	// probeKeys maps a hash slot to a key in it.
	probeKeys sync.Map
}

func newConfirmer() *confirmer {
	c := &confirmer{turn: make(chan struct{}, 1)}
	c.lifetime, c.end = context.WithCancel(context.Background())
	return c
}

// sawReply notes which server has run a batch.
func (c *confirmer) sawReply(run string) {
	if confirmed := c.run.Load(); confirmed != nil && *confirmed != run {
		c.doubtsPool.Store(true)
	}
}

// Confirm names the node's master, going only by questions that it asks after it was called.
// It takes at most about the node timeout, once an earlier call has returned.
func (n *Node) Confirm() script.Confirmation {
	n.turn <- struct{}{}
	defer func() { <-n.turn }()
	ctx, cancel := context.WithTimeout(n.lifetime, n.NodeTimeout)
	defer cancel()

	master, err := n.findMaster(ctx)
	switch {
	case n.lifetime.Err() != nil:
		return script.Confirmation{Failure: n.Explain(redis.ErrClosed)}
	case err != nil:
		return script.Confirmation{Failure: n.diagnose(ctx, err)}
	}
	n.run.Store(new(master.run()))
	return script.Confirmation{Run: master.run(), ReplID: master.replID()}
}

func (n *Node) findMaster(ctx context.Context) (Info, error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case n.cluster != nil:
		return n.confirmByCluster(ctx)
	case n.group != nil:
		return n.confirmBySentinels(ctx)
	case n.Sentinel:
		return n.confirmBehindHiddenSentinels(ctx)
	case n.pool == nil:
		return n.confirmWithoutDialer(ctx)
	}
	return n.confirmByAddress(ctx, n.pool())
}

// Close ends a confirmation that is under way, and closes the node's own connections.
// It leaves the client open.
func (n *Node) Close() {
	n.end()
	n.turn <- struct{}{}
	defer func() { <-n.turn }()
	n.keepWitnesses(nil)
}

// within returns what ask does, or the error of ctx if that ends first. By default a go-redis
// client waits for its own timeouts, whatever becomes of the context.
func within[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := ask()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// deliver hands an answer to whoever collects them, and reports false if it comes too late.
func deliver[T any](ctx context.Context, answers chan<- T, answer T) bool {
	select {
	case answers <- answer:
		return true
	case <-ctx.Done():
		return false
	}
}
