package locks

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Release is a lease that can only be released: it has no token, and never learns that it is over.
type Release func(context.Context) error

func (Release) Context() context.Context            { return context.Background() }
func (Release) ValidUntil() time.Time               { return time.Time{} }
func (Release) Token() int64                        { return 0 }
func (r Release) Release(ctx context.Context) error { return r(ctx) }

// ErrLost is what a renewal returns if it finds the lease gone for good.
var ErrLost = errors.New("the lease has expired or has another holder")

// Lease is a lock.Lease for an adapter whose library has none.
type Lease struct {
	End func() // tells the holder that the lease is over

	ctx      context.Context
	token    int64
	release  Release
	renewing sync.WaitGroup
	mu       sync.Mutex
	until    time.Time
}

// NewLease returns a lease that is valid until then, or keeps no track if until is zero.
func NewLease(token int64, until time.Time, release Release) *Lease {
	ctx, end := context.WithCancel(context.Background())
	return &Lease{End: end, ctx: ctx, token: token, until: until, release: release}
}

func (l *Lease) Context() context.Context { return l.ctx }
func (l *Lease) Token() int64             { return l.token }

func (l *Lease) ValidUntil() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until
}

// Release lets a renewal that is under way end first.
func (l *Lease) Release(ctx context.Context) error {
	l.End()
	l.renewing.Wait()
	return l.release(ctx)
}

// Renewed moves the lease's end, unless it is over already: its holder may have stopped by then.
func (l *Lease) Renewed(cfg lock.Config, until time.Time) {
	l.mu.Lock()
	live := l.ctx.Err() == nil && (l.until.IsZero() || time.Now().Before(l.until))
	if live {
		l.until = until
	}
	l.mu.Unlock()
	if live {
		observe(cfg, lock.Round{Renewal: true, ValidUntil: until})
	}
}

// KeepAlive is the watchdog. It calls renew, which returns the new end, at each third of the
// TTL and sooner after a failure. It ends the lease when that has run out, or at ErrLost.
func (l *Lease) KeepAlive(cfg lock.Config, renew func(context.Context) (time.Time, error)) *Lease {
	l.renewing.Go(func() {
		defer l.End()
		pause := cfg.TTL / 3
		if cfg.NoRenewal {
			pause = cfg.TTL
		}
		for proc.Sleep(l.ctx, min(pause, time.Until(l.ValidUntil()))) && time.Now().Before(l.ValidUntil()) {
			ctx, cancel := context.WithTimeout(l.ctx, min(cfg.TTL/3, time.Until(l.ValidUntil())))
			until, err := renew(ctx)
			cancel()
			switch {
			case errors.Is(err, ErrLost):
				return
			case err != nil:
				pause = cfg.TTL / 10
			default:
				l.Renewed(cfg, until)
				pause = cfg.TTL / 3
			}
		}
	})
	return l
}
