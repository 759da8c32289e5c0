package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// The calls in this file go round the batches.

// server returns a client for the one server that has the node's keys now.
func (n *Node) server(ctx context.Context) (redis.UniversalClient, error) {
	if n.cluster == nil {
		return n.client(), nil
	}
	return n.slotOwner(ctx)
}

// Examination is what a node tells of itself.
type Examination struct {
	script.Checked
	// Info has as much of INFO as the user may see. It is nil if the node was not reached.
	Info Info
	// Master is the address of the server behind a Cluster's slot or a Sentinel group, if it is known.
	Master string
	// NeedsFullCoverage is cluster-require-full-coverage, if the user may see it.
	NeedsFullCoverage bool
	// ClockOffset is how far the node's clock is ahead of this machine's.
	RoundTrip, ClockOffset time.Duration
	// Failure is why the node cannot run the lock's script.
	Failure *script.Failure
}

// Examine asks the node all that a check of the fleet needs, and if confirm is set, confirms its master.
func (n *Node) Examine(ctx context.Context, confirm bool) (e Examination) {
	if confirm {
		e.Failure = n.Confirm().Failure
	}
	if e.Failure == nil || answers(e.Failure.Err) {
		if err := n.examine(ctx, &e); err != nil && e.Failure == nil {
			e.Failure = n.diagnose(ctx, err)
		}
	}
	if e.Failure == nil {
		e.Master = n.masterAddr()
	} else if member, ok := errors.AsType[*memberError](n.atOwnMaster(e.Failure.Err)); ok {
		e.Master = member.addr
		e.Failure = &script.Failure{Err: member.err}
	}
	return e
}

// answers reports an error from a server that can tell more about itself.
func answers(err error) bool {
	_, judged := errors.AsType[*Mistake](err)
	return judged || fromServer(err)
}

func (n *Node) examine(ctx context.Context, e *Examination) error {
	server, err := n.server(ctx)
	if err != nil {
		if fromServer(err) {
			e.Info = Info{}
		}
		return err
	}
	// The first call also connects, so the round trip is timed on a later one.
	text, err := server.Info(ctx).Result()
	if err != nil && !fromServer(err) {
		return err
	}
	e.Info = parseInfo(text)
	if n.InCluster() {
		const setting = "cluster-require-full-coverage"
		e.NeedsFullCoverage = server.ConfigGet(ctx, setting).Val()[setting] == "yes"
	}

	start := time.Now()
	if clock, err := server.Time(ctx).Result(); err == nil {
		e.RoundTrip = time.Since(start)
		e.ClockOffset = clock.Sub(start.Add(e.RoundTrip / 2))
	}

	if err := n.probe(ctx); err != nil {
		return err
	}
	s := n.NewSender()
	n.EncodeCheck(&s.call, time.Now().UnixMicro())
	if text, err = s.run(ctx); err == nil {
		e.Checked, err = script.DecodeCheck(text)
	}
	return err
}

// ScanLocks gives page the request keys that start with start and exist on the node, a few
// hundred at a time. A key may come twice.
func (n *Node) ScanLocks(ctx context.Context, start string, page func(keys []string) error) error {
	if err := n.scan(ctx, "", start, page); err != nil {
		return err
	}
	return n.scanLedger(ctx, n.Meta(), start, page)
}

// ScanRecords is [Node.ScanLocks] for the keys whose job is recorded as done.
func (n *Node) ScanRecords(ctx context.Context, start string, page func(keys []string) error) error {
	if err := n.scan(ctx, strings.TrimSuffix(n.Record(start), n.Lock(start)), start, page); err != nil {
		return err
	}
	return n.scanLedger(ctx, n.Records(), start, page)
}

const scanPage = 256

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

func (n *Node) scan(ctx context.Context, head, start string, page func([]string) error) error {
	server, err := n.server(ctx)
	if err != nil {
		return n.Explain(err).Err
	}
	pattern := globEscaper.Replace(head+n.Lock(start)) + "*"
	for cursor := uint64(0); ; {
		answer := make(chan *redis.ScanCmd, 1) // by default, go-redis waits for a reply whatever becomes of ctx
		go func() { answer <- server.ScanType(ctx, cursor, pattern, scanPage, "string") }()
		var keys []string
		select {
		case <-ctx.Done():
			return ctx.Err()
		case cmd := <-answer:
			keys, cursor, err = cmd.Result()
		}
		if redis.HasErrorPrefix(err, "NOPERM") {
			return fmt.Errorf("%w; grant +scan", err)
		} else if err != nil {
			return n.Explain(err).Err
		}
		for i := range keys {
			keys[i], _ = n.RequestKey(strings.TrimPrefix(keys[i], head))
		}
		if err := page(keys); err != nil || cursor == 0 {
			return err
		}
	}
}
