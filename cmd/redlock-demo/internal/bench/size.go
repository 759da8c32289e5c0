package bench

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

const manyGoroutines = 256

// sizeWorkloads have our lock hold or pass many names.
func (c Config) sizeWorkloads() []workload {
	leases, leaseTTL := size(c, 20_000, 500_000), max(time.Second, size(c, 2*time.Second, 30*time.Second))
	closed, names, dead := size(c, 20_000, 200_000), size(c, 100_000, 1_000_000), size(c, 10_000, 100_000)
	sweeping := size(c, 15*time.Second, 5*time.Minute)
	return []workload{
		ours("many-leases", func(t *turn) { t.holdMany(leases, leaseTTL) },
			"One locker holds %s leases with a TTL of %s for twice that. Each one's context is in use.", grouped(leases), leaseTTL),
		ours("close", func(t *turn) { t.closeWithMany(closed) },
			"A locker is closed with %s leases. Their keys are counted at once, on the node that has most.", grouped(closed)),
		ours("many-names", func(t *turn) { t.passMany(names) },
			"%d goroutines take and release %s names. Growth is over the last four fifths, and counts are of the fullest node.", manyGoroutines, grouped(names)),
		ours("dead-holders", func(t *turn) { t.abandonMany(dead, min(leaseTTL, ttl), sweeping) },
			"A locker dies with %s leases. Once they have expired, another takes a new name every 10ms until the ledger is empty, or for %s. Counts are of the fullest node.", grouped(dead), sweeping),
	}
}

// ours is a workload of one turn of our lock alone.
func ours(name string, measure func(*turn), format string, args ...any) workload {
	return workload{name: name, description: fmt.Sprintf(format, args...), locks: []string{lockRedlock}, rounds: 1, measure: measure}
}

// hold takes n new names, each so many times.
func (t *turn) hold(l *redlockLocker, n, times int, options ...redlock.LockOption) []*redlock.Lease {
	leases := make([]*redlock.Lease, n)
	var taking errgroup.Group
	taking.SetLimit(manyGoroutines)
	for i := range leases {
		name := newName()
		taking.Go(func() (err error) {
			for range times {
				if leases[i], err = l.Acquire(t.ctx, name, options...); err != nil {
					return err
				}
				leases[i].Context().Done() // A holder waits on this, and the first call allocates it.
			}
			return nil
		})
	}
	t.must(taking.Wait())
	return leases
}

func (t *turn) holdMany(n int, ttl time.Duration) {
	holder, rival := t.redlocks()
	bytesBefore, goroutinesBefore := settledMemory(), float64(runtime.NumGoroutine())
	leases := t.hold(holder, n, 1, redlock.WithTTL(ttl))
	goroutines, _ := peak(t.ctx, 2*ttl)
	t.record(metric{"bytes_per_lease", "memory per lease", bytes}, (settledMemory()-bytesBefore)/float64(n))
	t.record(metric{"added_goroutines", "more goroutines", count}, max(0, goroutines-goroutinesBefore))
	// The leases are past their first TTL, so only renewals that reached the nodes keep a rival out.
	for i := 0; i < n; i += max(1, n/100) {
		_, err := rival.Locker.TryAcquire(t.ctx, leases[i].Name())
		t.result.Checks++
		if err == nil && leases[i].Context().Err() == nil && time.Now().Before(leases[i].ValidUntil()) {
			t.result.Violations++
		}
	}
	live := slices.DeleteFunc(leases, func(l *redlock.Lease) bool { return l.Context().Err() != nil })
	t.record(metric{"leases_lost", "leases lost", count}, float64(n-len(live)))
}

func (t *turn) closeWithMany(n int) {
	holder, _ := t.redlocks()
	// The TTL is long, so that no key expires in place of being deleted.
	t.hold(holder, n, 1, redlock.WithTTL(time.Minute))
	start := time.Now()
	if err := holder.Locker.Close(); err != nil {
		t.fail(err)
	}
	t.record(metric{"close_seconds", "Close took", seconds}, time.Since(start).Seconds())
	t.record(metric{"locks_left", "locks left", count}, t.keys("*"+namePrefix+"*"))
}

func (t *turn) passMany(n int) {
	l, _ := t.redlocks()
	pass := func(names int) { t.run(0, &crew{lockers: []lock.Client{l}, goroutines: manyGoroutines, least: names}) }
	pass(n / 5) // The nodes' token marks are a fixed table that the first names fill.
	clientBefore, redisBefore := settledMemory(), t.info("Memory", "used_memory")
	pass(n - n/5)
	t.record(metric{"client_growth_bytes", "client growth", bytes}, settledMemory()-clientBefore)
	t.record(metric{"redis_growth_bytes", "Redis growth", bytes}, t.info("Memory", "used_memory")-redisBefore)
	t.record(metric{"keys_left", "keys left", count}, t.keys("*"))
	t.recordLedger()
}

func (t *turn) recordLedger() {
	t.record(metric{"meta_fields", "META fields", count}, t.metaFields(""))
	t.record(metric{"ledger_fields", "ledger fields", count}, t.metaFields(namePrefix))
}

func (t *turn) abandonMany(n int, ttl, limit time.Duration) {
	victim, survivor := t.redlocks()
	t.hold(victim, n, 1, redlock.WithTTL(ttl))
	_ = victim.nodes.Close() // to the servers that is death, and nothing can be released after it
	t.record(metric{"ledger_fields_at_death", "at their death", count}, t.metaFields(namePrefix))
	proc.Sleep(t.ctx, ttl)
	start := time.Now()
	for time.Since(start) < limit && t.metaFields(namePrefix) > 0 {
		for i := 0; i < 50 && proc.Sleep(t.ctx, 10*time.Millisecond); i++ {
			t.must(survivor.DoAll(t.ctx, []string{newName()}, noWork))
		}
	}
	t.record(metric{"sweep_seconds", "it worked for", seconds}, time.Since(start).Seconds())
	t.recordLedger()
}
