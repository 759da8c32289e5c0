package bench

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// An entrant is a contender in one workload.
type entrant struct {
	lock.Contender
	fleet *servers.Fleet // nil for a peer
	addrs []string       // what it dials
	used  bool           // a client has been opened

	mu      sync.Mutex // guards result while crews work
	result  LockResult
	metrics []metric // in the order of display
	values  map[string][]float64
}

// A turn is an entrant's part of a round. It closes its lockers when it ends.
//
// Its methods return no errors, so that a workload reads like its description. One that
// cannot go on ends the turn, as testing.T.Fatal does. Call them from the workload's goroutine only.
type turn struct {
	*entrant
	ctx     context.Context
	abort   context.CancelCauseFunc
	opened  proc.Cleanups
	workers sync.WaitGroup // the goroutines of its crews
}

func (e *entrant) takeTurn(ctx context.Context, measure func(*turn)) error {
	t := &turn{entrant: e}
	t.ctx, t.abort = context.WithCancelCause(ctx)
	defer t.abort(nil)
	defer t.opened.Close() // the figures are already taken
	settle()               // nobody pays for the garbage of the turn before
	var measuring sync.WaitGroup
	measuring.Go(func() { measure(t) })
	measuring.Wait()
	t.workers.Wait() // after an error, some may still be on their way out
	return context.Cause(t.ctx)
}

// must ends the turn, and with it the run, unless err is nil.
func (t *turn) must(err error) {
	if err != nil {
		t.abort(err)
		runtime.Goexit()
	}
}

// record keeps one figure of the turn, unless there was nothing to measure.
func (t *turn) record(m metric, value float64) {
	if _, known := t.values[m.name]; !known {
		t.metrics, t.values[m.name] = append(t.metrics, m), nil
	}
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		t.values[m.name] = append(t.values[m.name], value)
	}
}

// tenfold records what measure gives for n and for ten times n, and the ratio of the two.
func (t *turn) tenfold(name, label string, n int, measure func(n int) float64) {
	few, many := measure(n), measure(10*n)
	t.record(metric{name, label, tenths}, few)
	t.record(metric{name + "_tenfold", "at ten times", tenths}, many)
	t.record(metric{name + "_ratio", "ratio", times}, many/few)
}

func (e *entrant) fail(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.result.Errors++
	e.result.FirstError = cmp.Or(e.result.FirstError, err.Error())
}

// lockers opens n separate clients. Each of so many goroutines has used each, which fills
// connection pools and script caches. Hundreds that connected at once would run out of file descriptors.
func (t *turn) lockers(n, goroutines int) (all []lock.Client) {
	for range n {
		// The wait outlasts any turn: every contender waits in its own way until it has the lock.
		c, err := t.Open(lock.Config{Addrs: t.addrs, TTL: ttl, MaxWait: time.Hour, NewServers: !t.used, Context: t.ctx})
		t.must(err)
		t.used, all = true, append(all, c)
		_ = t.opened.Add(c.Close) // the turn is not over
		t.run(0, &crew{lockers: []lock.Client{c}, goroutines: goroutines, least: 2 * goroutines})
	}
	return all
}

// redlocks is lockers for the workloads that need more of our lock than a crew does.
func (t *turn) redlocks() (holder, other *redlockLocker) {
	pair := t.lockers(2, 16)
	return pair[0].(*redlockLocker), pair[1].(*redlockLocker)
}

// freeze sends SIGSTOP to the first n nodes.
func (t *turn) freeze(n int) (thaw func()) {
	heal, err := faults.Inject(t.ctx, faults.Fault{Kind: faults.Freeze, Servers: t.fleet.Masters[:n]})
	t.must(err)
	return func() { t.must(heal(t.ctx)) }
}

// onFullest returns the highest of a number that each node has.
func (t *turn) onFullest(read func(*redis.Client) (int, error)) (most float64) {
	for _, s := range t.fleet.Masters {
		n, err := read(s.Client())
		t.must(err)
		most = max(most, float64(n))
	}
	return most
}

func (t *turn) info(section, field string) float64 {
	return t.onFullest(func(c *redis.Client) (int, error) {
		info := c.InfoMap(t.ctx, section)
		n, err := strconv.Atoi(info.Item(section, field))
		return n, cmp.Or(info.Err(), err)
	})
}

// commands counts those of the busiest node. Redis includes the ones that a script calls.
func (t *turn) commands() float64 { return t.info("Stats", "total_commands_processed") }

func (t *turn) keys(pattern string) float64 {
	return t.onFullest(func(c *redis.Client) (int, error) {
		keys, err := c.Keys(t.ctx, pattern).Result()
		return len(keys), err
	})
}

// metaFields counts the fields of the META hash that contain part. Those of the ledger have a lock's name.
func (t *turn) metaFields(part string) float64 {
	return t.onFullest(func(c *redis.Client) (int, error) {
		fields, err := c.HKeys(t.ctx, "lock:__redlock__").Result()
		return len(slices.DeleteFunc(fields, func(field string) bool { return !strings.Contains(field, part) })), err
	})
}

// settle collects twice, because a sync.Pool lets go only at the second.
func settle() {
	runtime.GC()
	runtime.GC()
}

// memory is this process's stacks, and the heap that the last collection found live.
func memory() float64 {
	read := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(read)
	return float64(read[0].Value.Uint64() + read[1].Value.Uint64())
}

func settledMemory() float64 {
	settle()
	return memory()
}

// runtimeCount reads a counter of the Go runtime. It updates those of processor time at a collection only.
func runtimeCount(name string) float64 {
	runtime.GC()
	read := []metrics.Sample{{Name: name}}
	metrics.Read(read)
	if read[0].Value.Kind() == metrics.KindFloat64 {
		return read[0].Value.Float64()
	}
	return float64(read[0].Value.Uint64())
}

// peak watches this process for d, and looks at least once.
func peak(ctx context.Context, d time.Duration) (goroutines, bytes float64) {
	for end := time.Now().Add(d); ; {
		goroutines, bytes = max(goroutines, float64(runtime.NumGoroutine())), max(bytes, memory())
		if time.Now().After(end) || !proc.Sleep(ctx, 20*time.Millisecond) {
			return goroutines, bytes
		}
	}
}
