package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Generate draws a schedule.
//
// A bug needs a few unlucky steps in a row, and a run with a little of everything seldom has
// them. So each seed picks only some kinds of call and of fault, and has many of those.
// Durations are drawn near the TTL, where the order of things is in doubt.
//
// Half of the seeds scatter calls and faults over one span of time. The others play a row of
// episodes: a few callers come together, and faults strike in the life of the first one's lease.
func Generate(seed uint64) Schedule {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.ttl = pick[Millis](g.Rand, 60, 100, 200, 400, 1000)
	g.theme = pick(g.Rand, plain, plain, plain, evictions, evictions, jumps, jumps, oldMasters, oldMasters, wipes, wipes, strays)
	g.setUp(seed)
	g.mix = g.drawMix()
	g.waits = g.waits || g.composite()
	if g.oneIn(2) {
		g.scatter()
	} else {
		g.playEpisodes()
	}
	if g.oneIn(6) && g.theme != strays && g.Setup.Blind == 0 && !g.composite() {
		g.addLastingFaults()
	}
	slices.SortStableFunc(g.Steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	return g.Schedule
}

type generator struct {
	*rand.Rand
	Schedule
	mix
	theme theme
	// jumped has the nodes whose clock has jumped.
	jumped []int
	// span is the time in which steps begin.
	ttl, span Millis
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// upTo is from 1 to most.
func (g *generator) upTo(most Millis) Millis { return 1 + Millis(g.IntN(max(1, int(most)))) }

func (g *generator) nearTTL() Millis { return g.upTo(pick(g.Rand, g.ttl/4, g.ttl, 2*g.ttl, 4*g.ttl)) }

func (g *generator) client() int { return g.IntN(g.Setup.Clients) }

func (g *generator) setUp(seed uint64) {
	s := &g.Setup
	*s = Setup{
		Seed: seed, Nodes: pick(g.Rand, 1, 2, 3, 3, 3, 3, 3, 3, 3, 4, 5), Clients: 2 + g.IntN(4),
		InUse: !g.oneIn(3), Drift: pick(g.Rand, 0, 0.01, 0.01, 0.1),
		NodeTimeout: pick(g.Rand, g.ttl/4, g.ttl/2, g.ttl, 3*g.ttl, 3*g.ttl), RejoinDelay: pick(g.Rand, g.ttl/2, g.ttl, 2*g.ttl, 3*g.ttl, 3*g.ttl),
		Latency: pick(g.Rand, 100, 5*int(g.ttl), 20*int(g.ttl)), ClientSkew: pick(g.Rand, 0, g.ttl, 3_600_000),
	}
	s.Deaf = pick(g.Rand, 0, 0, 1, s.Clients)
	s.Patience = s.NodeTimeout * pick[Millis](g.Rand, 1, 1, 3)
	s.NodeSkew = pick(g.Rand, 0, s.RejoinDelay/4, s.RejoinDelay/4, 10_000)
	s.Strict = pick(g.Rand, 0, 0, 0, 0, 1, s.Clients)
	s.Aged, s.Replicated, s.Synced = g.oneIn(2), g.oneIn(4), g.oneIn(2)
	switch g.theme {
	case plain:
		if s.InUse && g.oneIn(8) {
			s.Blind = 1
		}
	case evictions:
		s.AllKeys = g.oneIn(3)
	case jumps:
		s.Synced = true
	case oldMasters:
		s.Replicated = true
	case wipes:
		s.Nodes, s.Replicated = pick(g.Rand, 1, 1, s.Nodes), false
	case strays:
		s.StrayDelay = pick(g.Rand, s.RejoinDelay/2, 2*s.RejoinDelay)
	}
	if !s.InUse && !s.Aged && g.theme != wipes {
		g.Steps = append(g.Steps, Step{Do: Init, Client: g.client()})
	}
}

// theme is the server events that a seed has. Some of them break the guarantee only together
// (docs/guarantees.md), so no seed has those together.
type theme int

const (
	plain theme = iota
	evictions
	jumps
	oldMasters
	wipes
	strays
)

// wipeAll becomes a fault of every node.
const wipeAll Action = "wipe-all"

// graveFaults lose data, or a process.
func (g *generator) graveFaults() []Action {
	switch g.theme {
	case evictions:
		return []Action{Evict, Evict, Evict, Delete, Kill, Crash, pick(g.Rand, Restore, Flush)}
	case jumps:
		return []Action{Jump, Jump, Jump, JumpWith, JumpBack, Kill, Pause, Restore}
	case oldMasters:
		return []Action{Depose, Depose, Depose, Kill, Promote}
	case wipes:
		return []Action{wipeAll, wipeAll, wipeAll, Crash, Restore, Flush, Kill}
	}
	return []Action{Kill, Pause, Crash, Restore, Promote, RollBack, Flush, BackUp, Move}
}

// mix is the kinds of call that a seed has.
type mix struct {
	names int
	// permits is how many the name with permits has, if the seed uses that name and no other.
	permits int
	bundles bool
	// once is how many jobs of four are run-once jobs.
	once                                                                    int
	every, attended, handOver, operators, waits, cancels, byHand, mixedTTLs bool
}

func (g *generator) drawMix() mix {
	return mix{
		names: 1 + g.IntN(2), once: pick(g.Rand, 0, 0, 0, 2, 4, 4), handOver: g.oneIn(3), operators: g.oneIn(5),
		waits: g.oneIn(2), cancels: g.oneIn(4), byHand: g.oneIn(4), mixedTTLs: g.oneIn(4),
		permits: pick(g.Rand, 0, 0, 0, 0, 0, 0, 0, 1, 2, 2), bundles: g.oneIn(6),
		every: g.oneIn(4), attended: g.oneIn(3),
	}
}

func (g *generator) addJob(at, work Millis, name int) Step {
	job := Step{At: at, Do: Acquire, Client: g.client(), Name: name, TTL: g.ttl, For: work, Attended: g.attended}
	if g.mixedTTLs {
		job.TTL = pick(g.Rand, g.ttl, g.ttl/2)
	}
	if g.waits {
		job.Wait = pick(g.Rand, 0, g.nearTTL(), g.nearTTL(), Forever)
		if g.composite() && g.oneIn(2) {
			job.Wait = Forever
		}
	}
	if g.cancels && g.oneIn(3) {
		job.Cancel = pick(g.Rand, 1, g.nearTTL())
	}
	if g.byHand {
		job.NoRenewal, job.Extend, job.MaxHold = g.oneIn(2), pick(g.Rand, 0, g.ttl/8+g.upTo(g.ttl)), pick(g.Rand, 0, 0, g.nearTTL())
	}
	if g.IntN(4) < g.once {
		job.Do, job.Keep = Once, pick(g.Rand, 0, g.nearTTL(), g.ttl+g.upTo(g.ttl), g.ttl+g.upTo(g.ttl))
		if g.every {
			job.Do, job.Keep = Every, 2*g.ttl
		}
	} else if g.handOver && g.oneIn(3) {
		job.To, job.Hops = g.client(), g.IntN(2)
		for range 1 + g.IntN(3) {
			job.Resumes = append(job.Resumes, g.upTo(pick(g.Rand, g.ttl/8, g.ttl, 2*g.ttl)))
		}
	}
	g.makeComposite(&job)
	g.Steps = append(g.Steps, job)
	if g.operators && g.oneIn(4) {
		do := pick(g.Rand, Inspect, ForceRelease, Repair, Forget, Close)
		g.Steps = append(g.Steps, Step{At: at + g.nearTTL(), Do: do, Client: g.client(), Name: job.Name, TTL: g.ttl})
	}
	return job
}

func (m mix) composite() bool { return m.permits > 0 || m.bundles }

// makeComposite turns the job into one for permits or for several names, if the seed has those.
func (g *generator) makeComposite(job *Step) {
	switch {
	case g.permits > 0:
		job.Name, job.Permits, job.All, job.Resumes = gate, g.permits, g.oneIn(3), nil
		if job.Do == Every || !job.All {
			job.Do, job.Keep = Acquire, 0
		}
	case g.bundles && g.oneIn(2):
		job.Do, job.Keep, job.Resumes = AcquireAll, 0, nil
	case g.bundles && !g.oneIn(4):
		job.Name = gate - 1
	}
}

// Faults of timing lose no data, so the lock goes on working through many of them.
var timingFaults = []Action{Delay, Delay, DelayReply, Lose, LoseReply, Repeat, CutRequests, CutReplies, Freeze, Freeze}

func (g *generator) addFault(fault Step) {
	switch fault.Do {
	case Crash, Restore, Promote, RollBack:
		fault.For, fault.Lag = pick(g.Rand, 1, fault.For), g.nearTTL()
	case Move:
		fault.To = g.IntN(g.Setup.Nodes)
	case Depose:
		fault.For, fault.Lag = fault.For+g.upTo(3*g.Setup.RejoinDelay), g.nearTTL()
		fault.To, fault.On = g.IntN(2), pick(g.Rand, "", "", "told")
	case Evict:
		if g.Setup.AllKeys && g.oneIn(2) {
			fault.Do = EvictMeta
		}
	case Jump, JumpWith, JumpBack:
		if !g.mayJump(&fault) {
			return
		}
	case wipeAll:
		fault.Do = pick(g.Rand, Crash, Restore, Flush)
		for fault.Node = range g.Setup.Nodes {
			g.addFault(fault)
		}
		return
	}
	g.Steps = append(g.Steps, fault)
}

// mayJump lets each node's clock jump once. A client's goes along only if no other does, and no
// record or handle outlasts that client's distrust of it.
func (g *generator) mayJump(fault *Step) bool {
	if slices.Contains(g.jumped, fault.Node) {
		return false
	}
	if fault.Do == JumpWith && (len(g.jumped) > 0 || g.once > 0 || g.handOver) {
		fault.Do = Jump
	}
	g.jumped = append(g.jumped, fault.Node)
	if fault.Do == JumpWith {
		g.jumped = g.Perm(g.Setup.Nodes)
	}
	fault.For = pick(g.Rand, fault.For, 3*g.ttl)
	return true
}

func (g *generator) scatter() {
	g.span = g.ttl * pick[Millis](g.Rand, 4, 8, 12)
	long := pick(g.Rand, 2, 6, 30)
	for range pick(g.Rand, 8, 20, 40) {
		work := g.upTo(g.ttl / 8)
		if g.oneIn(long) {
			work = g.nearTTL()
		}
		g.addJob(g.upTo(g.span), work, g.IntN(g.names))
	}
	if g.oneIn(8) {
		return
	}
	for i, do := range slices.Concat(timingFaults, g.graveFaults()) {
		most, on := 5, []string{""}
		if i < slices.Index(timingFaults, CutRequests) { // it strikes a single call
			most, on = 30, pick(g.Rand, on, []string{"acquire", "once", "renew"}, []string{"renew", "resume", "release", "record"})
		}
		for range pick(g.Rand, 0, 0, 0, 1+g.IntN(most)) {
			g.addFault(Step{At: g.upTo(g.span), Do: do, Client: g.client(), Node: g.IntN(g.Setup.Nodes), For: g.nearTTL(), On: pick(g.Rand, on...)})
		}
	}
}

func (g *generator) playEpisodes() {
	kinds := []Action{pick(g.Rand, timingFaults...), pick(g.Rand, timingFaults...), pick(g.Rand, g.graveFaults()...)}
	if g.theme == plain {
		kinds = kinds[:1+g.IntN(3)]
	} else {
		kinds = kinds[g.IntN(3):]
	}
	renewed, bare := g.oneIn(3) || g.composite(), g.oneIn(3)
	for range 10 {
		work := g.ttl/6 + g.upTo(g.ttl/6)
		if renewed {
			work += g.ttl + g.upTo(g.ttl)
		}
		first := g.addJob(g.span+2, work, g.IntN(g.names))
		for range pick(g.Rand, 0, 1, 1, 1, 2) {
			next := g.addJob(first.At+work-g.upTo(work*2/3), g.upTo(g.ttl/8), min(first.Name, 1))
			// A waiter that holds parts has something to lose too.
			if g.composite() && g.oneIn(2) {
				next.For = first.At + work - next.At
				g.strikeLease(next, pick(g.Rand, Pause, CutRequests, CutReplies))
			}
		}
		// A lease on a bare quorum is one fault closer to trouble.
		for node := 0; bare && node < (g.Setup.Nodes-1)/2; node++ {
			g.addFault(Step{At: first.At - 1, Do: Lose, Client: first.Client, Node: node, On: string(first.Do)})
		}
		for _, do := range kinds {
			g.strikeLease(first, do)
		}
		g.span = first.At + work + g.ttl + g.upTo(g.ttl) + max(0, first.Keep-g.ttl)
	}
}

// strikeLease adds a fault at one stage of the job, on a minority of nodes or a majority. It
// often ends just after keys that the job took have run out.
func (g *generator) strikeLease(job Step, do Action) {
	fault := Step{Do: do, Name: job.Name, At: job.At + pick(g.Rand, -1, g.upTo(g.ttl/10), g.upTo(g.ttl/10), g.upTo(job.For))}
	fault.For = pick(g.Rand, g.nearTTL(), max(1, job.At+g.ttl+g.upTo(g.ttl/10)-fault.At))
	if (do == Delay || do == DelayReply) && job.For > g.ttl && g.oneIn(2) {
		fault.On, fault.At, fault.For = "renew", job.At+g.ttl/4, g.ttl/3+g.upTo(g.ttl/2)
	}
	clients := pick(g.Rand, []int{job.Client}, []int{job.Client}, []int{g.client()}, g.Perm(g.Setup.Clients))
	if do == Freeze || !slices.Contains(timingFaults, do) {
		clients = clients[:1]
	}
	for _, fault.Node = range g.Perm(g.Setup.Nodes)[:g.Setup.Nodes/2+g.IntN(2)] {
		for _, fault.Client = range clients {
			g.addFault(fault)
		}
	}
	// A node that hangs is often the one that fails next, with calls still on their way to it.
	if slices.Contains(timingFaults, do) && (g.oneIn(3) || fault.On != "") {
		g.addFault(Step{Do: pick(g.Rand, g.graveFaults()...), At: fault.At + fault.For - g.upTo(fault.For/2), Node: fault.Node, Client: fault.Client, Name: job.Name, For: 1})
	}
}

// addLastingFaults ends the run with a minority of nodes down for good, and all clients but
// the first cut off from some of the rest. Everybody then waits for one name, the first last.
func (g *generator) addLastingFaults() {
	s := g.Setup
	down := g.IntN((s.Nodes + 1) / 2)
	for node := range down {
		g.Steps = append(g.Steps, Step{At: g.span, Do: pick(g.Rand, Freeze, Crash), Node: node, For: Forever})
	}
	for client := s.Clients - 1; client >= 0; client-- {
		for node := down; node < s.Nodes && client > 0; node++ {
			if g.oneIn(2) {
				g.Steps = append(g.Steps, Step{At: g.span, Do: pick(g.Rand, CutRequests, CutReplies), Client: client, Node: node, For: Forever})
			}
		}
		at := g.span + g.upTo(g.ttl)
		if client == 0 {
			at += g.ttl + g.upTo(2*s.NodeTimeout)
		}
		g.Steps = append(g.Steps, Step{At: at, Do: Acquire, Client: client, TTL: g.ttl, Wait: Forever, For: 1})
	}
}
