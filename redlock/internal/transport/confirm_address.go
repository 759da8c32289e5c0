package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxWitnesses bounds the connections that a node keeps. Two already show a contest.
	maxWitnesses = 4
	// maxPooled bounds how many of a pool's connections one confirmation asks.
	maxPooled = 64
)

// testimony is what one connection said of its server.
type testimony struct {
	master Info
	err    error
	// connection is a *witness, one that was borrowed from the pool, or nil if none opened.
	connection io.Closer
	// fresh is set if the connection was opened for this question.
	fresh bool
}

// confirmByAddress confirms the master that a new connection reaches, unless an older
// connection to the same address still reaches another.
func (n *Node) confirmByAddress(ctx context.Context, pool *redis.Client) (Info, error) {
	heard := n.hearConnections(ctx, pool)

	masters := map[string]Info{}
	witnesses := map[string]*witness{}
	var reached Info
	err := context.DeadlineExceeded // unless a new connection has said something else
	for _, t := range heard {
		if t.err == nil {
			masters[t.master.run()] = t.master
		}
		if t.fresh && reached == nil {
			reached, err = t.master, t.err
		}
		w, ours := t.connection.(*witness)
		if ours && t.err == nil && witnesses[t.master.run()] == nil && len(witnesses) < maxWitnesses {
			witnesses[t.master.run()] = w
		} else if t.connection != nil {
			_ = t.connection.Close() // it has nothing more to say
		}
	}
	n.keepWitnesses(witnesses)

	runs := slices.Sorted(maps.Keys(masters))
	_, refusedServer := errors.AsType[*Mistake](err)
	switch {
	case len(runs) > 1:
		n.doubtsPool.Store(true)
		return nil, &Mistake{
			Problem: fmt.Sprintf("two masters answer at this address (run_id %.8s and %.8s), so neither votes", runs[0], runs[1]),
			Remedy:  "let the address lead to one master, and stop the other or make it a replica",
			Unsafe:  true, contested: true,
		}
	case reached != nil:
		return reached, nil
	case len(runs) == 1 && !refusedServer && masters[runs[0]].alwaysAlone():
		// No new connection opens, as at maxclients, but nothing can have taken this server's place.
		return masters[runs[0]], nil
	}
	return nil, err
}

// hearConnections asks a new connection, the witnesses, and the pool if there is cause.
// It returns the testimonies that came in time. The connections in them are the caller's to close.
func (n *Node) hearConnections(ctx context.Context, pool *redis.Client) []testimony {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	questions := n.questionsFor(ctx, pool)
	answers := make(chan testimony)
	for _, ask := range questions {
		go func() {
			t := ask()
			if !deliver(ctx, answers, t) && t.connection != nil {
				_ = t.connection.Close()
			}
		}()
	}

	var heard []testimony
	var patience <-chan time.Time
	for range questions {
		select {
		case t := <-answers:
			heard = append(heard, t)
			if t.fresh && patience == nil {
				// An older connection may lead to a master that hangs. That must not hold up its successor.
				patience = time.After(n.NodeTimeout / 4)
			}
		case <-patience:
			return heard
		case <-ctx.Done():
			return heard
		}
	}
	return heard
}

func (n *Node) questionsFor(ctx context.Context, pool *redis.Client) []func() testimony {
	askFresh := func() testimony {
		w, err := openWitness(ctx, pool.Options())
		if err != nil {
			return testimony{err: err, fresh: true}
		}
		t := n.askWitness(ctx, w)
		t.fresh = true
		return t
	}
	askPooled := func() testimony {
		// The connection stays borrowed, so that the next question gets another.
		connection := pool.Conn()
		master, err := n.identify(ctx, connection)
		return testimony{master: master, err: err, connection: connection}
	}

	questions := n.questionsForWitnesses(ctx, askFresh)
	idle := int(pool.PoolStats().IdleConns)
	first := len(n.witnesses) == 0
	if first && idle > 0 {
		// It takes two new connections to show a balancer that takes turns. An empty pool opens the second.
		questions = append(questions, askFresh)
	}
	if n.doubtsPool.Swap(false) {
		return append(questions, slices.Repeat([]func() testimony{askPooled}, min(max(idle, 1), maxPooled))...)
	}
	if first {
		return append(questions, askPooled)
	}
	return questions
}

var errNothingToAdd = errors.New("a new connection has reached the same server")

// questionsForWitnesses returns askFresh, and a question for each witness. Mostly the new connection
// reaches the server of the only witness, and takes its place without the cost of asking both.
func (n *Node) questionsForWitnesses(ctx context.Context, askFresh func() testimony) []func() testimony {
	var freshRun string
	freshHeard := make(chan struct{})
	questions := []func() testimony{func() testimony {
		defer close(freshHeard)
		t := askFresh()
		freshRun = t.master.run()
		return t
	}}
	for run, w := range n.witnesses {
		questions = append(questions, func() testimony {
			select {
			case <-freshHeard:
				if freshRun == run {
					return testimony{err: errNothingToAdd, connection: w}
				}
			case <-time.After(n.NodeTimeout / 4):
			}
			return n.askWitness(ctx, w)
		})
	}
	return questions
}

func (n *Node) askWitness(ctx context.Context, w *witness) testimony {
	master, err := within(ctx, func() (Info, error) { return n.identify(ctx, w) })
	return testimony{master: master, err: err, connection: w}
}

// keepWitnesses closes all but the given ones.
func (n *Node) keepWitnesses(kept map[string]*witness) {
	for run, w := range n.witnesses {
		if kept[run] != w {
			_ = w.Close() // it may be closed already
		}
	}
	n.witnesses = kept
}

// confirmWithoutDialer is for a client of the caller's own making, which does not show how it connects.
func (n *Node) confirmWithoutDialer(ctx context.Context) (Info, error) {
	master, err := within(ctx, func() (Info, error) { return n.identify(ctx, n.client()) })
	if err == nil && !master.alwaysAlone() {
		return nil, errNoDialer
	}
	return master, err
}
