package course

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
)

// timeline lists the events of the failed run. Between them, it shows what a node stores
// whenever that has changed.
func (n Narrator) timeline(o Outcome) string {
	events := withoutExitOfTheKilled(o.Run.Events)
	for i, e := range events {
		events[i].Lane, events[i].Text = n.lane(e.Lane), n.event(e, o.round)
	}
	shown := map[string]history.NodeState{}
	for _, s := range o.Run.Snapshots {
		for _, node := range s.Nodes {
			if last, ok := shown[node.Node]; !ok || !storeTheSame(node, last) {
				events = append(events, history.Event{At: s.At, Lane: n.lane(node.Node), Text: "| " + n.stored(node)})
				shown[node.Node] = node
			}
		}
	}
	slices.SortStableFunc(events, func(a, b history.Event) int { return cmp.Compare(a.At, b.At) })
	return n.Palette.Events(events)
}

// withoutExitOfTheKilled leaves every history.Left that remains to stand for a release.
func withoutExitOfTheKilled(events []history.Event) []history.Event {
	killed := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(events), func(e history.Event) bool {
		killed[e.Lane] = killed[e.Lane] || e.Cause == faults.ProcessKill
		return e.Kind == history.Left && killed[e.Lane]
	})
}

// storeTheSame disregards the time that a key has left, which always changes.
func storeTheSame(a, b history.NodeState) bool {
	return a.Down == b.Down && a.Key == b.Key && a.Value == b.Value && (a.TimeLeft < 0) == (b.TimeLeft < 0)
}

func (n Narrator) event(e history.Event, r round) string {
	says := n.say(r.caption(e))
	if e.Kind == history.Acquired && e.ValidUntil > 0 {
		says += n.sayf(text{", and may work until %d ms", "，可以干到 %d ms"}, e.ValidUntil.Milliseconds())
	}
	if e.Kind == history.Acquired && e.Token > 0 {
		says += n.sayf(text{", with token %d", "，token 是 %d"}, e.Token)
	}
	return says
}

func (n Narrator) lane(name string) string {
	node := n.say(text{"node", "节点"})
	return strings.NewReplacer("master", node, "node", node).Replace(name)
}

func (n Narrator) stored(node history.NodeState) string {
	entry := fmt.Sprintf("%.20s = %.8q", node.Key, node.Value)
	switch {
	case node.Down:
		return n.say(text{"down", "已宕机"})
	case node.Key == "":
		return n.say(text{"no key", "没有 key"})
	case node.TimeLeft < 0:
		return n.sayf(text{"%s, never expires", "%s，永不过期"}, entry)
	}
	return n.sayf(text{"%s, expires in %d ms", "%s，%d ms 后过期"}, entry, node.TimeLeft.Milliseconds())
}

var (
	chineseEvents = map[history.Kind]string{
		history.Acquired: "加锁成功",
		history.Refused:  "加锁被拒绝",
		history.GaveUp:   "一直加不上锁，只好放弃",
		history.Renewed:  "续期成功",
		history.Left:     "做完了，解锁",
		history.Lost:     "得知租约已经结束，停手",
		history.Fenced:   "的 token 太旧，被计数器拒绝",
	}
	chineseFaults = map[faults.Kind]string{
		faults.Kill:         "被 kill -9",
		faults.ProcessKill:  "被 kill -9，没有解锁",
		faults.ProcessPause: "在检查之后、写入之前被冻住",
		faults.Restart:      "崩溃重启，数据清空",
		faults.DeleteKeys:   "保存的 key 被删除",
		faults.LateRequests: "的解锁请求堵在网络上",
		faults.LateReplies:  "来加锁，回复被耽搁在路上",
		faults.SlowWork:     "开始一项要跑两个 TTL 的业务",
		faults.Unreachable:  "连不上部分节点",
	}
	chineseRepairs = map[faults.Kind]string{
		faults.ProcessPause: "醒来，从原处继续",
		faults.LateRequests: "的解锁请求终于送达",
	}
)

// caption says what an event is. It keeps the harness's English, except where a learner needs more exact words.
func (r round) caption(e history.Event) text {
	switch {
	case e.Kind == history.Note:
		return r.note
	case e.Kind == history.Refused && e.Held: // a starter's refusal does not say that somebody has the lock
		return text{"is refused: acquire returned 0", "加锁失败：acquire 返回了 0"}
	case e.Kind == history.Fault && e.Cause == faults.LateWrites:
		return text{"has its " + r.lateWrite.en + " held up in the network", "的" + r.lateWrite.zh + "堵在网络上"}
	case e.Kind == history.Repair && e.Cause == faults.LateWrites:
		return text{"has its " + r.lateWrite.en + " delivered at last", "的" + r.lateWrite.zh + "终于送达"}
	}
	return text{e.Text, cmp.Or(inChinese(e), e.Text)}
}

func inChinese(e history.Event) string {
	switch e.Kind {
	case history.Read:
		return fmt.Sprintf("读到计数器 = %d", e.Value)
	case history.Write:
		return fmt.Sprintf("写入计数器 = %d", e.Value)
	case history.Fault:
		return chineseFaults[e.Cause]
	case history.Repair:
		return chineseRepairs[e.Cause]
	}
	return chineseEvents[e.Kind]
}
