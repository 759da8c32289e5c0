package tour

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
)

// A frame is one instant of a run, as the page and the pictures draw it.
type frame struct {
	At             text
	Clients, Nodes []box
	Counter        box
	Tracks         []track
	// Inside is how many clients are in their critical section.
	Inside int
}

// A box is a client, a node or the counter.
type box struct {
	Name, State text
	// Look is the colour of a client, or "empty" or "down".
	Look    string
	Lines   []line
	Changed bool // since the scene before
}

type line struct {
	text
	Tone tone
}

// A tone is a line's colour. The pictures leave faint lines out.
type tone string

const (
	plain   tone = "plain"
	faint   tone = "faint"
	code    tone = "code"
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
)

// A track is when one client was inside, up to the frame.
type track struct {
	Client, Look string
	Spans        []span
}

// A span is in percent of the whole run.
type span struct{ Left, Width float64 }

func (b *box) add(t tone, says text) {
	if says != (text{}) {
		b.Lines = append(b.Lines, line{says, t})
	}
}

// view is a run as far as one snapshot.
type view struct {
	failover.Result
	now       history.Snapshot
	tokenTone tone
}

func (v view) frame() frame {
	f := frame{At: seconds(v.now.At), Counter: v.counter()}
	for _, lane := range v.Lanes {
		if lane.Client {
			c := v.client(lane.Name)
			f.Clients, f.Tracks = append(f.Clients, c.box(v)), append(f.Tracks, v.track(lane.Name))
			if c.inside() {
				f.Inside++
			}
		}
	}
	for _, n := range v.nodes() {
		f.Nodes = append(f.Nodes, v.node(n))
	}
	return f
}

// sketch is a view in a few signs, such as "qAA-x A 0". Each node is its key's owner, "-"
// without a key, "q" in quarantine or "x" if dead. The clients inside and the counter follow.
func (v view) sketch() string {
	var nodes, inside string
	for _, n := range v.nodes() {
		switch {
		case n.Down:
			nodes += "x"
		case n.Quarantine > 0:
			nodes += "q"
		default:
			nodes += cmp.Or(n.Owner, "-")
		}
	}
	for _, lane := range v.Lanes {
		if v.client(lane.Name).inside() {
			inside += lane.Name
		}
	}
	return fmt.Sprintf("%s %s %d", nodes, inside, v.now.Counter.Value)
}

// nodes returns those that the lock uses, with a replica next to the first, its master.
func (v view) nodes() (used []history.NodeState) {
	for i, n := range v.now.Nodes {
		if v.Snapshots[0].Nodes[i].Replica {
			used = slices.Insert(used, 1, n)
		} else if v.isAsked(n.Node) {
			used = append(used, n)
		}
	}
	return used
}

func (f *frame) markChanges(previous frame) {
	for i := range f.Clients {
		f.Clients[i].Changed = f.Clients[i].State != previous.Clients[i].State
	}
	for i := range f.Nodes {
		f.Nodes[i].Changed = f.Nodes[i].State != previous.Nodes[i].State
	}
	f.Counter.Changed = f.Counter.State != previous.Counter.State
}

// isAsked is false for a master that a scenario starts, but the lock does not use.
func (v view) isAsked(node string) bool {
	return slices.ContainsFunc(v.Events, func(e history.Event) bool {
		return slices.ContainsFunc(e.Votes, func(vote history.Vote) bool { return vote.Node == node })
	})
}

// past returns what has happened on a lane so far.
func (v view) past(lane string) []history.Event {
	return slices.DeleteFunc(slices.Clone(v.Events), func(e history.Event) bool { return e.Lane != lane || e.At > v.now.At })
}

// fault is the last thing that the harness did to a lane.
func (v view) fault(lane string) (caption text) {
	for _, e := range v.past(lane) {
		if e.Kind == history.Fault || e.Kind == history.Repair {
			caption = faultCaption(e)
		}
	}
	return caption
}

func (v view) colour(client string) string {
	return "client" + strconv.Itoa(slices.IndexFunc(v.Lanes, func(l history.Lane) bool { return l.Name == client }))
}

func (v view) node(n history.NodeState) box {
	b := box{Name: nodeName(n.Node), State: text{"no key", "没有 key"}, Look: "empty"}
	if n.Down {
		b.State, b.Look = text{"down", "宕机"}, "down"
		return b
	}
	if n.Key != "" {
		b.State, b.Look = text{"%s's key", "%s 的 key"}.with(verbatim(n.Owner)), v.colour(n.Owner)
		b.add(code, verbatim(n.Key))
		if n.TimeLeft < 0 {
			b.add(bad, text{"never expires", "永不过期"})
		} else {
			b.add(plain, text{"%s left", "剩 %s"}.with(seconds(n.TimeLeft)))
		}
	}
	clock := faint
	if n.ClockAhead > time.Second {
		clock = bad
	}
	b.add(clock, text{"clock %s", "时钟 %s"}.with(verbatim(n.Clock.Format(time.TimeOnly))))
	b.add(bad, v.fault(n.Node))
	if n.Quarantine > 0 {
		b.add(warning, text{"quarantine %s", "隔离 %s"}.with(seconds(n.Quarantine)))
	}
	return b
}

func (v view) counter() box {
	b := box{Name: text{"counter", "计数器"}, State: number(v.now.Counter.Value), Look: "counter"}
	if token := v.now.Counter.Token; token != 0 {
		b.add(v.tokenTone, text{"saw token %s", "已登记 %s"}.with(v.token(token)))
	} else if v.tokenTone != faint {
		b.add(v.tokenTone, text{"saw no token", "没有 token 可校验"})
	}
	for _, lost := range v.LostUpdates {
		if lost.At <= v.now.At {
			b.add(bad, text{"%s's update is lost", "%s 的更新丢了"}.with(verbatim(lost.Victim)))
		}
	}
	return b
}

// token numbers the run's tokens from 1, in their order, which is all that matters about them.
func (v view) token(token int64) text {
	rank := int64(1)
	for _, s := range v.Sections {
		if s.Token < token {
			rank++
		}
	}
	return number(rank)
}

func (v view) track(client string) track {
	percent := func(d time.Duration) float64 { return float64(1000*d/max(v.Duration, 1)) / 10 }
	t := track{Client: client, Look: v.colour(client)}
	for _, s := range v.Sections {
		if s.Client == client && s.From <= v.now.At {
			t.Spans = append(t.Spans, span{percent(s.From), percent(min(s.To, v.now.At) - s.From)})
		}
	}
	return t
}
