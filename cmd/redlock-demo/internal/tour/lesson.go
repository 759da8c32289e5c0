package tour

import (
	"slices"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
)

// lessons are in the order in which each fix leaves the next problem open.
func lessons() []lesson {
	return []lesson{noExpiry, lateRelease, renewal, masterFailover, quorum, validity, restart, clockJump, fencing}
}

// A lesson is one fault. The reader is asked about the first of Locks, and then sees
// the second beside it.
type lesson struct {
	ID, Scenario string
	Locks        [2]string
	Title        text
	Intro, Moral text
	Scenes       []scene
	// Answers are what the reader can choose from. The run decides which is right.
	Answers []answer
	// TokenTone brings the fencing tokens forward. They are faint in the lessons that have yet to explain them.
	TokenTone tone
}

// A scene is the same stage of the story in both runs.
type scene struct {
	Title text
	// Asked is the run that the reader is asked about, and Beside the one that then joins it.
	Asked, Beside shot
	// Question is set on the last scene before the fault.
	Question text
	// Pictured puts the scene in the lesson's picture.
	Pictured bool
}

// Shots returns them in the order of the lesson's Locks.
func (s scene) Shots() [2]shot { return [2]shot{s.Asked, s.Beside} }

// A shot is a moment of one run, and what there is to say about it.
type shot struct {
	At moment
	// Shows is what the prose takes for granted, as a pattern for view.sketch. A dot
	// stands where a request or an expiry may still be on its way.
	Shows string
	Say   text
}

// A moment names a snapshot by an event next to it. The zero moment is the end of the run.
type moment struct {
	lane   string
	kind   history.Kind
	skip   int // so many like events come first
	before bool
}

var theEnd moment

func after(lane string, kind history.Kind) moment { return moment{lane: lane, kind: kind} }

func before(lane string, kind history.Kind) moment {
	return moment{lane: lane, kind: kind, before: true}
}

func (m moment) second() moment {
	m.skip = 1
	return m
}

// find returns the index of the snapshot, or a negative number.
func (m moment) find(r failover.Result) int {
	if m == theEnd {
		return len(r.Snapshots) - 1
	}
	like := slices.DeleteFunc(slices.Clone(r.Events), func(e history.Event) bool { return e.Lane != m.lane || e.Kind != m.kind })
	if len(like) <= m.skip {
		return -1
	}
	next := slices.IndexFunc(r.Snapshots, func(s history.Snapshot) bool { return s.At >= like[m.skip].At })
	if m.before {
		return next - 1
	}
	return next
}

// An answer is one way in which the reader may think that a lesson ends.
type answer struct {
	ID   string // of the outcome that would make it right
	Says text
}

// An outcome is a verdict with what became of the data.
type outcome struct {
	ID   string
	Says text
	Tone tone
}

var outcomes = []outcome{
	{"exclusive", text{"One holder at a time, and work goes on", "互斥成立，业务照常进行"}, good},
	{"corrupted", text{"Two holders, and an update is lost", "出现两个持有者，丢失一次更新"}, bad},
	{"two-holders", text{"Two holders, but the data stays right", "出现两个持有者，但数据没错"}, warning},
	{"stuck", text{"The lock never frees", "锁永远不释放"}, bad},
	{"unavailable", text{"Too few servers are left to grant it", "可用节点不够，谁也加不上锁"}, warning},
}

func outcomeOf(f history.Findings) outcome {
	id := string(f.Verdict)
	if f.Data == history.Corrupted {
		id = string(f.Data)
	}
	if i := slices.IndexFunc(outcomes, func(o outcome) bool { return o.ID == id }); i >= 0 {
		return outcomes[i]
	}
	return outcome{id, verbatim(id), bad}
}
