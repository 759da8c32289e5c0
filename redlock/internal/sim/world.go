package sim

import (
	"container/heap"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/model"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// moment is true time since the start of a run. No client or node knows it.
type moment = time.Duration

const (
	never   moment = 1 << 60
	longAgo        = -never
	// maxSteps is far beyond any run that comes to rest.
	maxSteps = 1_000_000
)

// world is one run.
type world struct {
	Schedule
	// config is that of a client who is neither strict nor stray.
	config protocol.Config
	lua    *model.Interpreter
	call   script.Call
	random *rand.Rand

	now    moment
	events eventHeap
	added  int

	servers []*server
	nodes   []*node
	clients []*client
	names   [len(keys)]name
	jobs    []*job
	// longestTTL and lastStep are of the whole schedule.
	longestTTL time.Duration
	lastStep   moment
	conditions
	// delivering has the requests whose replies a core is acting on.
	delivering []*script.Request

	result Result
	digest hash.Hash64
	// story is nil unless somebody will read it.
	story *[]string
}

func newWorld(lua *model.Interpreter, s Schedule) *world {
	w := &world{Schedule: s, lua: lua, random: rand.New(rand.NewPCG(s.Setup.Seed, 1)), digest: fnv.New64a(), conditions: untroubled}
	w.config = protocol.Config{
		Nodes: s.Setup.Nodes, DriftFactor: s.Setup.Drift,
		NodeTimeout: s.Setup.NodeTimeout.duration(), RejoinDelay: s.Setup.RejoinDelay.duration(),
	}
	for _, step := range s.Steps {
		w.longestTTL, w.lastStep = max(w.longestTTL, step.TTL.duration()), max(w.lastStep, step.At.duration())
	}
	for i := range s.Setup.Nodes {
		w.addNode(i)
	}
	for i := range s.Setup.Clients {
		w.addClient(i)
	}
	for _, step := range s.Steps {
		w.plan(step)
	}
	w.watch()
	return w
}

func (w *world) plan(step Step) {
	c, n := w.clients[step.Client], w.nodes[step.Node]
	var do func()
	switch step.Do {
	case Acquire, Once, Every, AcquireAll:
		do = func() { w.acquire(c, step) }
	case Init, Inspect, ForceRelease, Repair, Forget:
		do = func() { w.operate(c, step) }
	case Close:
		do = func() { w.replaceLocker(c) }
	case Kill, Pause:
		do = func() { w.strikeClient(c, step) }
	case Delay, DelayReply, Lose, LoseReply, Repeat:
		do = func() { c.links[n.index].armed = append(c.links[n.index].armed, step) }
	case CutRequests, CutReplies:
		do = func() { w.cut(c, n, step) }
	case Evict, EvictMeta, Delete:
		do = func() { w.dropKeys(n, step) }
	case Jump, JumpWith, JumpBack:
		do = func() { w.jump(c, n, step) }
	default:
		do = w.planServerFault(n, step)
	}
	w.at(step.At.duration(), do)
}

func (w *world) run() Result {
	defer w.reportPanic()
	for len(w.events) > 0 && w.result.Violation == nil {
		e, _ := heap.Pop(&w.events).(event)
		w.now = e.at
		w.digest.Write(binary.LittleEndian.AppendUint64(nil, uint64(e.at)))
		e.do()
		if w.result.Steps++; w.result.Steps == maxSteps {
			w.violate(Progress, "the run does not come to rest")
		}
	}
	w.checkNothingLeft()
	w.result.Digest = w.digest.Sum64()
	return w.result
}

// reportPanic adds the seed, without which a panic of the core could not be played again.
func (w *world) reportPanic() {
	if cause := recover(); cause != nil {
		panic(fmt.Sprintf("seed %d: %v", w.Setup.Seed, cause))
	}
}

func (w *world) at(t moment, do func()) {
	if t < never {
		w.added++
		heap.Push(&w.events, event{max(t, w.now), w.added, do})
	}
}

func (w *world) after(d time.Duration, do func()) { w.at(w.now+d, do) }

func (w *world) violate(promise Promise, format string, args ...any) {
	if w.result.Violation == nil {
		w.result.Violation = &Violation{promise, fmt.Sprintf("at %s, ", millis(w.now)) + fmt.Sprintf(format, args...)}
	}
}

func (w *world) tell(format string, args ...any) {
	if w.story != nil {
		*w.story = append(*w.story, fmt.Sprintf("%9s ", millis(w.now))+fmt.Sprintf(format, args...))
	}
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1fms", d.Seconds()*1000) }

type event struct {
	at moment
	// order keeps the events of one moment as they were added.
	order int
	do    func()
}

type eventHeap []event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h eventHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}

func (h *eventHeap) Push(x any) {
	e, _ := x.(event)
	*h = append(*h, e)
}

func (h *eventHeap) Pop() any {
	e := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return e
}

// clock runs at true speed, or faster by up to the drift factor. So any two are within it.
type clock struct {
	offset time.Duration
	// gain is in thousandths.
	gain time.Duration
}

// epoch is the wall time at which every run starts, in microseconds.
const epoch = 1_800_000_000_000_000

func (w *world) newClock(skew Millis) clock {
	drift := time.Duration(w.Setup.Drift * 1000)
	return clock{time.Duration(w.random.Float64() * float64(skew.duration())), pick(w.random, 0, drift/2, drift)}
}

func (c clock) elapsed(t moment) time.Duration { return t + t*c.gain/1000 }

// when is the first moment at which the clock has run for so long.
func (c clock) when(elapsed time.Duration) moment {
	return (elapsed*1000 + 999 + c.gain) / (1000 + c.gain)
}

// reads is the first moment at which the clock shows this time of day, in milliseconds.
func (c clock) reads(ms int64) moment {
	return c.when(time.Duration(ms*1000-epoch)*time.Microsecond - c.offset)
}

func (c clock) wall(t moment) int64 { return epoch + (c.offset + c.elapsed(t)).Microseconds() }
