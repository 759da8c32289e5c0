package bench

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/redlock"
)

const (
	permits    = 5
	permitHold = 50 * time.Millisecond
	shortTTL   = 100 * time.Millisecond
)

// waitingWorkloads measure what waiting costs. Commands are those of the busiest node.
func (c Config) waitingWorkloads() []workload {
	// The watch is a whole number of the idle leases' renewal periods.
	idleTTL := max(1500*time.Millisecond, size(c, ttl, ttl))
	watch, hot := idleTTL/3, 5*c.Duration
	if c.Full {
		watch = idleTTL
	}
	idle, crowd, line, few := size(c, 200, 1000), size(c, 2000, 10_000), size(c, 10, 50), size(c, 20, 20)
	waited := size(c, 5*time.Second, 5*time.Second)
	idleWaiters := ours("idle-waiters", func(t *turn) { t.idleWaiters(idle, idleTTL, watch) },
		"One locker holds %s names with a TTL of %s; then another has a waiter for each. Each state is watched for %s. Commands are for each second.", grouped(idle), idleTTL, watch.Round(time.Millisecond))
	idleWaiters.locks = append(idleWaiters.locks, lockCluster)
	doAll := ours("do-all", func(t *turn) { t.doAllFree(20, c.Duration) },
		"One goroutine takes turns at Do with one new name and DoAll with 20 for %s, with 10ms added to each reply.", c.Duration)
	doAll.distance = faults.Fault{Kind: faults.SlowReplies, Delay: 10 * time.Millisecond}
	return []workload{
		idleWaiters,
		ours("crowded-locker", func(t *turn) { t.crowdedLocker(crowd, watch) },
			"One goroutine acquires and releases new names in an idle locker, and again once that has %s waiters. Then it does so with a TTL of %s.", grouped(crowd), shortTTL),
		ours("long-line", func(t *turn) {
			t.tenfold("commands_per_turn", "commands a turn", line, func(n int) float64 { return t.standInLine(n, hot) })
		}, "%d lockers, and then ten times as many, stand in line for one name and hold it for 1ms, for %s and at least two turns each.", line, hot),
		ours("permits", func(t *turn) { t.sharePermits(hot, false) },
			"3 lockers of 8 goroutines contend for %d permits for %s, and hold one for %s. Busy is the share of that time for which a permit is held.", permits, hot, permitHold),
		ours("all-permits", func(t *turn) { t.sharePermits(hot, true) },
			"As in permits, and a fourth locker takes all %d for %s, again and again.", permits, permitHold),
		ours("permit-waiters", func(t *turn) {
			t.tenfold("commands_per_waiter", "commands a waiter", permits, func(n int) float64 { return t.permitWaiters(few, n, waited) })
		}, "%d names have all of %d permits taken, and then of ten times as many. A waiter for each sends so many commands in its first %s.", few, permits, waited),
		doAll,
		ours("do-all-busy", func(t *turn) { t.tenfold("commands_per_name", "commands a name", few, t.doAllBusy) },
			"DoAll waits for %d busy names, and then for ten times as many, while they come free one every 10ms. Commands include those releases.", few),
	}
}

// waitFor has l wait for each of the held names, until leave.
func (t *turn) waitFor(l lock.Client, held []*redlock.Lease) (leave func()) {
	ctx, cancel := context.WithCancel(t.ctx)
	var waits sync.WaitGroup
	for _, name := range namesOf(held) {
		waits.Go(func() {
			if _, err := l.TryAcquire(ctx, name); ctx.Err() == nil {
				t.fail(cmp.Or(err, fmt.Errorf("a waiter got %s, so it was not idle", name)))
			}
		})
	}
	return func() {
		cancel()
		waits.Wait()
	}
}

func namesOf(leases []*redlock.Lease) (names []string) {
	for _, lease := range leases {
		names = append(names, lease.Name())
	}
	return names
}

// awaitLines returns once so many lockers are in line for each of names. It asks the nodes,
// because an observer would slow the lockers that are measured.
func (t *turn) awaitLines(l *redlockLocker, lockers int, names ...string) {
	t.must(proc.Poll(t.ctx, func(ctx context.Context) error {
		for ; len(names) > 0; names = names[1:] {
			if status, err := l.Inspect(ctx, names[0]); err != nil || status.Waiters < lockers {
				return cmp.Or(err, fmt.Errorf("%d of %d lockers got in line for %s", status.Waiters, lockers, names[0]))
			}
		}
		return nil
	}))
}

func (t *turn) idleWaiters(n int, ttl, d time.Duration) {
	watch := func() (commands, cores float64) {
		const cpu = "/cpu/classes/user:cpu-seconds"
		proc.Sleep(t.ctx, ttl/10) // lets a new waiter's quick polls pass, and keeps a burst of renewals off the edge
		commands, cores = t.commands(), runtimeCount(cpu)
		proc.Sleep(t.ctx, d)
		return (t.commands() - commands) / d.Seconds(), (runtimeCount(cpu) - cores) / d.Seconds()
	}
	holder, waiter := t.redlocks()
	held := t.hold(holder, n, 1, redlock.WithTTL(ttl))
	alone, _ := watch()
	defer t.waitFor(waiter, held)()
	t.awaitLines(holder, 1, namesOf(held)...)
	waiting, cores := watch()
	t.record(metric{"holding_commands_per_second", "commands, alone", count}, alone)
	t.record(metric{"waiting_commands_ratio", "with waiters", times}, waiting/alone)
	t.record(metric{"waiting_cpu_cores", "client's CPU", percent}, cores)
}

// permitWaiters has leases that are not renewed within d, so that only the waiters send anything.
func (t *turn) permitWaiters(names, permits int, d time.Duration) (perWaiter float64) {
	holder, waiter := t.redlocks()
	defer holder.Close() // its renewals must not count in a later watch
	held := t.hold(holder, names, permits, redlock.WithPermits(permits), redlock.WithTTL(time.Minute))
	before := t.commands()
	defer t.waitFor(waiter.with(redlock.WithPermits(permits)), held)()
	proc.Sleep(t.ctx, d)
	return (t.commands() - before) / float64(names)
}

func (t *turn) crowdedLocker(n int, d time.Duration) {
	holder, waiter := t.redlocks()
	held := t.hold(holder, n, 1)
	alone := func(l lock.Client) *crew { return &crew{lockers: []lock.Client{l}, goroutines: 1, least: 1} }
	idle, crowded, hasty := alone(waiter), alone(waiter), alone(waiter.with(redlock.WithTTL(shortTTL), redlock.WithMaxWait(0)))
	t.run(d, idle)
	defer t.waitFor(waiter, held)()
	t.awaitLines(holder, 1, namesOf(held)...)
	t.run(d, crowded)
	// A try with a short TTL fails if it queues behind the waiters, which the report counts as an error.
	t.run(d, hasty)
	t.record(metric{"crowded_cycle_ratio", "crowded/idle", times}, idle.rate()/crowded.rate())
	t.record(metric{"short_ttl_cycles", "short TTL cycles", count}, float64(hasty.cycle.count()))
}

// standInLine holds a name until n lockers are in line for it, and counts commands from its release.
func (t *turn) standInLine(n int, d time.Duration) (perTurn float64) {
	all := t.lockers(n+1, 1)
	line := &crew{lockers: all[1:], goroutines: 1, name: newName(), hold: time.Millisecond, least: 2 * n}
	first, err := all[0].TryAcquire(t.ctx, line.name)
	t.must(err)
	s := t.begin(line)
	t.awaitLines(all[0].(*redlockLocker), n, line.name)
	commands := t.commands()
	t.must(first.Release(t.ctx))
	s.startClock()
	proc.Sleep(t.ctx, d)
	s.end(func() { commands = t.commands() - commands })
	t.record(metric{fmt.Sprint("worst_wait_seconds_of_", n), fmt.Sprint("worst wait of ", n), seconds}, line.wait.quantile(1))
	return commands / float64(line.cycle.count())
}

func (t *turn) sharePermits(d time.Duration, withAll bool) {
	all := t.lockers(4, 1)
	sharers := &crew{goroutines: 8, name: newName(), hold: permitHold, entry: history.Event{Permits: permits}, least: 24}
	for _, l := range all[1:] {
		sharers.lockers = append(sharers.lockers, l.(*redlockLocker).with(redlock.WithPermits(permits)))
	}
	loner := &crew{goroutines: 1, name: sharers.name, hold: permitHold, entry: history.Event{Permits: permits, AllPermits: true}}
	if withAll {
		loner.lockers = []lock.Client{all[0].(*redlockLocker).with(redlock.WithAllPermits(permits))}
	}
	t.run(d, sharers, loner)
	t.record(metric{"busy_share", "busy", percent}, float64(sharers.held.Load())/float64(permits*sharers.elapsed))
	t.record(worstWait, sharers.wait.quantile(1))
	if withAll {
		t.record(metric{"all_permits_turns", "turns of all", count}, float64(loner.wait.count()))
		t.record(metric{"all_permits_worst_wait_seconds", "its worst wait", seconds}, loner.wait.quantile(1))
	}
}

func noWork(context.Context, map[string]*redlock.Lease) error { return nil }

func (t *turn) doAllFree(n int, d time.Duration) {
	l, _ := t.redlocks()
	var one, all histogram
	names := make([]string, n)
	for start := time.Now(); time.Since(start) < d; {
		for i := range names {
			names[i] = newName()
		}
		began := time.Now()
		t.must(l.Do(t.ctx, newName(), func(context.Context, *redlock.Lease) error { return nil }))
		one.add(time.Since(began))
		began = time.Now()
		t.must(l.DoAll(t.ctx, names, noWork))
		all.add(time.Since(began))
	}
	t.record(metric{"do_seconds", "median Do", seconds}, one.quantile(0.5))
	t.record(metric{"do_all_ratio", "DoAll/Do", times}, all.quantile(0.5)/one.quantile(0.5))
}

func (t *turn) doAllBusy(n int) (perName float64) {
	holder, waiter := t.redlocks()
	held := t.hold(holder, n, 1, redlock.WithTTL(time.Minute))
	before := t.commands()
	var waiting errgroup.Group
	waiting.Go(func() error { return waiter.DoAll(t.ctx, namesOf(held), noWork) })
	for _, lease := range held {
		proc.Sleep(t.ctx, 10*time.Millisecond)
		t.must(lease.Release(t.ctx))
	}
	t.must(waiting.Wait())
	return (t.commands() - before) / float64(n)
}
