package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/check"
	"github.com/quorumlock/quorumlock/failover/lock"
)

const (
	poolName = "pool"
	poolSize = 2
	// aloneEvery says which of a worker's turns ask for all permits.
	aloneEvery = 4
)

// A semaphore is a [lock.Client] that has permits.
type semaphore interface {
	// TryPermits is TryAcquire for one of n permits, or for all of them.
	TryPermits(ctx context.Context, name string, n int, all bool) (lock.Lease, error)
}

// A pool is the one name that is used through permits, by a worker in each client that has them.
type pool struct {
	clients []semaphore

	mu       sync.Mutex
	holders  check.Monitor[*permit]
	granted  int
	judged   map[Check]bool
	findings []Finding
}

type permit struct {
	holding
	all bool
}

func (p *pool) join(locks lock.Client) {
	if s, ok := locks.(semaphore); ok {
		p.clients = append(p.clients, s)
	}
}

// work takes turns until it has had one permit, and then all, with every fault healed.
func (p *pool) work(ctx context.Context, r *run, client int) {
	var obstacle error
	for turn, proofs := client, 0; proofs < 2; turn++ {
		last, all, hold := r.healed.Load(), turn%aloneEvery == 0, between(0, ttl/5)
		if last {
			all, hold = proofs == 1, 0
		} else if turn%5 == 0 {
			hold = between(ttl/2, 3*ttl/2) // to be caught by a fault, and to make others wait at the gate
		}
		err := p.take(ctx, r, client, all, hold)
		if err == nil && last {
			proofs++
		} else if obstacle == nil || err != nil && ctx.Err() == nil {
			obstacle = err
		}
		if !sleep(ctx, between(0, ttl/20)) && proofs < 2 {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.find(r, Progress, "client %d did not get a permit, and then all, after healing: %v", client, obstacle)
			return
		}
	}
}

func (p *pool) take(ctx context.Context, r *run, client int, all bool, hold time.Duration) error {
	asked := time.Now()
	lease, err := p.clients[client-1].TryPermits(ctx, poolName, poolSize, all)
	if err != nil {
		return err
	}
	held := &permit{holding{Lease: lease, expiry: asked.Add(ttl), client: client}, all}
	p.enter(r, held)
	work(ctx, &held.holding, hold)
	p.mu.Lock()
	p.holders.Leave(held)
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	_ = lease.Release(ctx) // Under faults it often fails, and the keys expire.
	return nil
}

// enter asks the leases whether they are valid at this moment, as [history.acquired] does.
func (p *pool) enter(r *run, held *permit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	others := slices.DeleteFunc(p.holders.Enter(held), func(other *permit) bool { return !other.validAt(now) })
	if p.granted++; !held.validAt(now) {
		return
	}
	if p.judged == nil {
		p.judged = map[Check]bool{}
	}
	switch writer := slices.IndexFunc(others, func(other *permit) bool { return other.all }); {
	case held.all && len(others) > 0:
		p.find(r, Alone, "client %d got all permits while client %d's lease was valid", held.client, others[0].client)
	case writer >= 0:
		p.find(r, Alone, "client %d got a permit while client %d had all of them", held.client, others[writer].client)
	case len(others) >= poolSize:
		p.find(r, Permits, "client %d got one of %d permits while %d leases were valid", held.client, poolSize, len(others))
	}
	if held.all {
		p.judged[Alone] = true
	} else {
		p.judged[Permits] = true
	}
}

func (p *pool) find(r *run, check Check, format string, args ...any) {
	p.findings = append(p.findings, Finding{Check: check, Name: poolName, At: time.Since(r.start), Detail: fmt.Sprintf(format, args...)})
}

// judge enters the checks that had a valid lease to look at, and returns the findings.
func (p *pool) judge(result *Result) []Finding {
	result.PermitGrants = p.granted
	for check := range p.judged {
		result.Checks[check] = 0
	}
	return p.findings
}
