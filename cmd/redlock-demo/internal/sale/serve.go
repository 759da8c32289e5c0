package sale

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// drainTimeout is how long the orders under way get to finish at the end.
const drainTimeout = 15 * time.Second

var errCrowded = fmt.Errorf("more than %d buyers are waiting", MaxCount)

// Serve keeps a shop open on a loopback port (any, if 0) until ctx ends, and
// then counts. It calls ready with the URL to buy at. Buyers are spread over
// the workers in turn. Otherwise it is like Run.
//
// The traffic is the caller's and may hold no race, so a guard that can oversell
// is expected to do so only if it did.
func Serve(ctx context.Context, cfg Config, port uint16, ready func(url string)) (_ Result, err error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return Result{}, err
	}
	defer listener.Close()
	s, err := openShop(ctx, cfg, cfg.Stock)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	// An order goes on when its buyer hangs up, so that its reply is counted.
	detached := context.WithoutCancel(ctx)
	var turn atomic.Int64
	waiting := semaphore.NewWeighted(MaxCount)
	front := startHTTP(listener, handleOrders(func(context.Context) error {
		if !waiting.TryAcquire(1) {
			s.tally.add(time.Now(), time.Now(), errCrowded)
			return errCrowded
		}
		defer waiting.Release(1)
		return s.buy(detached, int(turn.Add(1)%Workers))
	}))
	ready("http://" + listener.Addr().String() + buyPath + buyQuery)
	<-ctx.Done()

	drain, cancel := context.WithTimeout(detached, drainTimeout)
	defer cancel()
	if err := front.Shutdown(drain); err != nil {
		return Result{}, errors.Join(fmt.Errorf("orders were still under way after %s", drainTimeout), front.Close())
	}
	return s.result(detached)
}
