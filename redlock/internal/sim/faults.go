package sim

import (
	"maps"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/model"
)

// planServerFault returns what happens at the step's time.
func (w *world) planServerFault(target *node, step Step) func() {
	snapshots := make([]model.Keys, len(w.nodes))
	if step.Lag > 0 {
		w.at((step.At - step.Lag).duration(), func() {
			for i, n := range w.nodes {
				snapshots[i] = n.redis.Keys.Clone()
			}
		})
	}
	return func() {
		s, until := target.server, w.now+step.For.duration()
		if s.downUntil > w.now || step.Do == Move && !w.mayMove(target, w.servers[step.To]) {
			return
		}
		w.strikes(target, step)
		switch step.Do {
		case BackUp:
			s.ReplID, s.Backlog = w.newID(), true
		case Move:
			if target.stamp != "" {
				target.beforeMove = target.standing
			}
			target.server = w.servers[step.To]
			w.trouble(&target.troubledUntil, max(w.now, target.server.downUntil, target.server.frozenUntil))
			w.noteChange(target)
		case Freeze:
			s.frozenUntil = max(s.frozenUntil, until)
			w.eachNodeOf(s, func(n *node) { w.trouble(&n.troubledUntil, until) })
		case Depose:
			w.eachNodeOf(s, func(n *node) { w.leaveOldMaster(n, step) })
			step.Do, step.For = Promote, 0
			w.loseData(s, step, snapshots)
		default:
			w.loseData(s, step, snapshots)
		}
	}
}

// mayMove leaves out a slot that comes back to the process that stamped it, having lost data
// elsewhere with no call in between. Nothing can see that, as with a VM that is restored.
func (w *world) mayMove(n *node, to *server) bool {
	meta := n.redis.Keys[n.space.Meta()]
	returns := meta != nil && meta.Fields["run"] == to.RunID
	return to != n.server && (!returns || meta.Fields["id"] == n.beforeMove.stamp)
}

func (w *world) strikes(n *node, step Step) {
	w.result.Faults++
	w.tell("node %d: %s", n.index, step.Do)
}

// leaveOldMaster keeps a copy of the node running, for the clients that stay with it.
func (w *world) leaveOldMaster(n *node, step Step) {
	w.hadOldMaster = true
	old, process := *n, *n.server
	old.server, old.redis.Keys, old.deposed = &process, n.redis.Keys.Clone(), true
	for i := range step.To + 1 {
		k := &w.clients[(step.Client+i)%len(w.clients)].links[n.index]
		k.oldMaster, k.oldMasterUntil, k.toldOfNew = &old, w.now+step.For.duration(), step.On == "told"
		w.trouble(&k.troubledUntil, k.oldMasterUntil)
	}
}

func (w *world) loseData(s *server, step Step, snapshots []model.Keys) {
	switch step.Do {
	case Crash, Restore, Promote:
		if step.Do == Promote {
			s.clock = w.newClock(w.Setup.NodeSkew)
		}
		w.boot(s, -min(step.For.duration(), time.Hour))
		s.downUntil, s.frozenUntil = w.now+step.For.duration(), 0
		if step.Do == Promote {
			s.FormerReplID, s.Started = w.newID(), s.clock.wall(-time.Hour)
		}
	case RollBack: // it followed another master for a moment, and has freed its backlog since
		s.ReplID, s.FormerReplID, s.Followed = w.newID(), noReplID, s.Followed+1
	case Flush:
		s.Flushed = true
	default:
		panic("no such action: " + step.Do)
	}
	w.eachNodeOf(s, func(n *node) {
		n.redis.Keys = snapshots[n.index]
		if step.Do == Crash || n.redis.Keys == nil {
			n.redis.Keys = model.Keys{}
		}
		w.trouble(&n.troubledUntil, max(w.now, s.downUntil))
		n.beforeMove = standing{}
		w.noteChange(n)
	})
}

func (w *world) dropKeys(n *node, step Step) {
	w.strikes(n, step)
	w.trouble(&n.troubledUntil, w.now)
	n.droppedAt = w.now
	switch step.Do {
	case Evict:
		maps.DeleteFunc(n.redis.Keys, func(_ string, e *model.Entry) bool { return e.Expires != 0 })
	case Delete:
		delete(n.redis.Keys, keys[step.Name])
	case EvictMeta:
		delete(n.redis.Keys, n.space.Meta())
		w.noteChange(n)
	}
	n.server.Evicted = n.server.Evicted || step.Do != Delete
}

func (w *world) jump(c *client, target *node, step Step) {
	w.strikes(target, step)
	by := step.For.duration()
	w.jumped += by
	if step.Do == JumpBack {
		by, w.setBack = -by, true
	}
	target.server.clock.offset += by
	w.eachNodeOf(target.server, func(n *node) {
		w.trouble(&n.troubledUntil, w.now)
		n.jumpedAt = w.now
	})
	if step.Do == JumpWith {
		c.day.offset += by
		c.jumps++
	}
}

func (w *world) eachNodeOf(s *server, do func(*node)) {
	for _, n := range w.nodes {
		if n.server == s {
			do(n)
		}
	}
}
