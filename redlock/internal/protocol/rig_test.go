package protocol

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// The properties run from a fixed seed, so that a failure repeats. -rapid.seed=0 draws new ones.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	key  = "lock:name"
	ms   = time.Millisecond
	hang = time.Hour
	// epoch is what every wall clock shows when a test starts.
	epoch = 1_800_000_000_000_000
)

var (
	errDown = &script.Failure{Err: errors.New("down")}
	yes, no = script.Reply{Answer: script.Yes, Value: 1}, script.Reply{Answer: script.No}
)

func defaults(nodes int) Config {
	return Config{Nodes: nodes, DriftFactor: 0.01, NodeTimeout: time.Second, RejoinDelay: 30 * time.Second}
}

// fakeNode stores nothing. It says yes to every op that it has no other answer for.
type fakeNode struct {
	stamp script.Stamp
	// votesFrom is when its quarantine ends.
	votesFrom Time
	answers   map[script.Op]script.Reply
	// delay is the round trip of the calls that start from now on. The requests run at its end.
	delay        time.Duration
	down, resent bool
	unconfirmed  *script.Failure

	calls int
	ran   []arrival
}

type arrival struct {
	script.Request
	at Time
}

// ops lists what the node has run, but for the probes that every locker sends now and then.
func (n *fakeNode) ops() string {
	var names []string
	for _, r := range n.ran {
		if r.Op != script.Probe && r.Op != script.Sweep {
			names = append(names, r.Op.String())
		}
	}
	return strings.Join(names, " ")
}

func (n *fakeNode) all(op script.Op) []arrival {
	return slices.DeleteFunc(slices.Clone(n.ran), func(r arrival) bool { return r.Op != op })
}

func (n *fakeNode) run(requests []*script.Request, now Now) *script.Result {
	result := &script.Result{Resent: n.resent}
	for _, r := range requests {
		n.ran = append(n.ran, arrival{*r, now.Time})
		got, scripted := n.answers[r.Op]
		if !scripted {
			got = script.Reply{Answer: script.Yes, Value: max(1, r.Proposal)}
		}
		if result.Replies = append(result.Replies, got); r.Op.ReadsMarker() {
			stamp := n.stamp
			result.Marker = &script.Marker{Stamp: &stamp, Clock: now.Wall, Quarantine: max(0, n.votesFrom.Sub(now.Time))}
		}
	}
	return result
}

// flight is a call on its way.
type flight struct {
	Batch
	to    *fakeNode
	due   Time
	fails bool
}

// rig is a driver whose time passes only in sleep and await.
type rig struct {
	*Core
	t       *testing.T
	time    Time
	fleet   []*fakeNode
	flights []*flight
	// timersStopped is as after a pause, when other events run before the timers do.
	timersStopped bool
	events        []Event
}

func newRig(t *testing.T, adjust ...func(*Config)) *rig {
	config := defaults(3)
	for _, fn := range adjust {
		fn(&config)
	}
	g := &rig{Core: New(config, rand.NewChaCha8([32]byte{})), t: t, time: 1}
	for i := range config.Nodes {
		id := strconv.Itoa(i)
		g.fleet = append(g.fleet, &fakeNode{
			stamp:   script.Stamp{ID: "id" + id, Run: "run" + id, Cause: script.Blank, Roster: "roster", Size: config.Nodes, Admitted: true},
			answers: map[script.Op]script.Reply{},
		})
	}
	return g
}

func patient(c *Config) { c.NodeTimeout = time.Minute }

func (g *rig) clock() Now {
	return Now{Time: g.time, Wall: epoch + time.Duration(g.time).Microseconds()}
}

func (g *rig) since(start Time) time.Duration { return g.time.Sub(start) }

func (g *rig) slow(d time.Duration) {
	for _, n := range g.fleet {
		n.delay = d
	}
}

// answer scripts the reply of every node to op.
func (g *rig) answer(op script.Op, reply script.Reply) {
	for _, n := range g.fleet {
		n.answers[op] = reply
	}
}

// grant undoes answer for acquires.
func (g *rig) grant() {
	for _, n := range g.fleet {
		delete(n.answers, script.Acquire)
	}
}

// forget gives nodes the marker of one that is blank.
func (g *rig) forget(nodes ...int) {
	for _, i := range nodes {
		old := g.fleet[i].stamp
		g.fleet[i].stamp = script.Stamp{ID: old.ID + "+", Run: old.Run, Cause: script.Blank, New: true, KeptAll: true}
		g.fleet[i].votesFrom = g.time.Add(g.Quarantine())
	}
}

// obey confirms every master at once.
func (g *rig) obey() {
	for again := true; again; {
		for i, n := range g.fleet {
			for g.Sendable(i) {
				f := &flight{to: n, due: g.time.Add(min(n.delay, g.NodeTimeout)), fails: n.down || n.delay > g.NodeTimeout}
				if g.Take(g.clock(), i, &f.Batch) {
					n.calls++
					g.flights = append(g.flights, f)
				}
			}
		}
		out := g.Output()
		g.events, again = append(g.events, out.Events...), len(out.Confirm) > 0
		for _, i := range slices.Clone(out.Confirm) {
			g.Confirmed(g.clock(), i, script.Confirmation{Run: g.fleet[i].stamp.Run, Failure: g.fleet[i].unconfirmed})
		}
	}
}

// step hands the core the next event, unless that comes after limit.
func (g *rig) step(limit Time) bool {
	g.obey()
	next := -1
	for i, f := range g.flights {
		if f.due <= limit && (next < 0 || f.due < g.flights[next].due) {
			next = i
		}
	}
	switch due, ok := g.NextTick(); {
	case ok && !g.timersStopped && due <= limit && (next < 0 || due < g.flights[next].due):
		g.time = max(g.time, due)
		g.Tick(g.clock())
	case next < 0:
		return false
	default:
		f, result := g.flights[next], &script.Result{Failure: errDown}
		if g.time, g.flights = f.due, slices.Delete(g.flights, next, next+1); !f.fails {
			result = f.to.run(f.Requests, g.clock())
		}
		g.Deliver(g.clock(), &f.Batch, result)
	}
	return true
}

func (g *rig) sleep(d time.Duration) {
	end := g.time.Add(d)
	for g.step(end) {
	}
	g.time = end
}

// until returns at the first moment at which the condition holds.
func (g *rig) until(condition func() bool) {
	g.t.Helper()
	for limit := g.time.Add(10 * time.Minute); !condition(); {
		if !g.step(limit) && !condition() {
			require.FailNow(g.t, "it never happened")
		}
	}
}

func (g *rig) await(call *Call) *Call {
	g.t.Helper()
	g.until(func() bool { return !call.underWay() })
	return call
}

// start begins an Acquire that waits. Its TTL is 10 s unless the options have one.
func (g *rig) start(key string, o LeaseOptions) *Call {
	if o.TTL == 0 {
		o.TTL = 10 * time.Second
	}
	call := &Call{}
	g.Acquire(g.clock(), call, key, o)
	return call
}

func (g *rig) try(key string, o LeaseOptions) *Call {
	g.t.Helper()
	o.LimitsWait = true
	return g.await(g.start(key, o))
}

// granted returns the lease of a call that has to get one.
func (g *rig) granted(call *Call) *Lease {
	g.t.Helper()
	require.NotNil(g.t, g.await(call).Lease, "%+v", call.Failure)
	return call.Lease
}

func (g *rig) hold(o LeaseOptions) *Lease {
	g.t.Helper()
	return g.granted(g.try(key, o))
}

func (g *rig) begin(op func(Now, *Call, *Lease), s *Lease) *Call {
	call := &Call{}
	op(g.clock(), call, s)
	return call
}

func (g *rig) release(s *Lease) {
	g.t.Helper()
	require.Nil(g.t, g.await(g.begin(g.Release, s)).Failure)
}

func (g *rig) extend(s *Lease) *Failure {
	g.t.Helper()
	return g.await(g.begin(g.Extend, s)).Failure
}

func (g *rig) awaitEnd(s *Lease) {
	g.t.Helper()
	g.until(func() bool { return s.State != Holding })
}

func (g *rig) close() *Call {
	g.t.Helper()
	call := &Call{}
	g.Close(g.clock(), call)
	return g.await(call)
}

func (g *rig) requireFailure(call *Call, kind FailureKind) {
	g.t.Helper()
	require.Nil(g.t, g.await(call).Lease)
	require.NotNil(g.t, call.Failure)
	require.Equal(g.t, kind, call.Failure.Kind)
}
