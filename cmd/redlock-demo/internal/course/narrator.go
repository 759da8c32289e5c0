package course

import (
	"fmt"
	"io"
	"strings"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/report"
)

// text is something said in both languages.
type text struct{ en, zh string }

// A Narrator gives the course to one learner.
type Narrator struct {
	Chinese bool
	Palette report.Palette
	Out     io.Writer
}

func (n Narrator) say(t text) string {
	if n.Chinese {
		return t.zh
	}
	return t.en
}

func (n Narrator) sayf(format text, args ...any) string { return fmt.Sprintf(n.say(format), args...) }

func (n Narrator) printf(format text, args ...any) { fmt.Fprint(n.Out, n.sayf(format, args...)) }

// paragraph folds English prose to the terminal's width. An indented line is code, and Chinese
// has no spaces to break at, so those stay whole.
func (n Narrator) paragraph(prose string) string {
	const margin = "  "
	var b strings.Builder
	for line := range strings.SplitSeq(prose, "\n") {
		if n.Chinese || strings.HasPrefix(line, " ") {
			b.WriteString(margin + line + "\n")
		} else {
			b.WriteString(report.Wrap(margin, line))
		}
	}
	return b.String()
}

// heading opens a level's line, before the level is played. tell ends the line.
func (n Narrator) heading(l Level) {
	nodes := n.sayf(text{"%d nodes", "%d 个节点"}, l.Nodes)
	if l.Nodes == 1 {
		nodes = n.say(text{"1 node", "1 个节点"})
	}
	n.printf(text{"Level %d, %s: %s (%s) ... ", "第 %d 关 %s：%s（%s）... "}, l.Number, l.Name, n.say(l.title), nodes)
}

// tell says whether the level was passed and, if not, what happened and what to try.
func (n Narrator) tell(o Outcome) string {
	if o.Passed {
		return n.Palette.Good(n.say(text{"passed", "通过"})) + "\n"
	}
	parts := []string{n.Palette.Bad(n.say(text{"FAILED", "未通过"})) + "\n"}
	if o.Run.Status == history.Finished {
		parts = append(parts, n.paragraph(n.say(o.round.story)), n.timeline(o))
	}
	parts = append(parts, n.section(text{"What happened", "发生了什么"}, o.Happened))
	if o.mistake == &noVerdict {
		parts = append(parts, n.section(text{"Where the level stopped", "关卡停在哪里（测试框架的英文原文）"}, o.Run.Reason))
	}
	if len(o.Printed) > 0 {
		parts = append(parts, n.section(text{"The last lines that your lock printed", "你的锁最后输出的几行"}, "  "+strings.Join(o.Printed, "\n  ")))
	}
	parts = append(parts, n.section(text{"Hint", "提示"}, o.Hint))
	if o.Run.Status == history.Finished {
		parts = append(parts, n.sayf(text{
			"Read more: Q%d in docs/interview.md. To play this level alone, add --level %d.\n",
			"延伸阅读：docs/interview.zh-CN.md 的 Q%d。加上 --level %d 可以只玩这一关。\n",
		}, o.Question, o.Number))
	}
	return strings.Join(parts, "\n") + "\n"
}

func (n Narrator) section(title text, prose string) string {
	return n.Palette.Bold(n.say(title)) + "\n" + n.paragraph(prose)
}

// congratulate says how to go on after levels that were all passed.
func (n Narrator) congratulate(passed []Level) {
	switch {
	case len(passed) > 1:
		n.printf(text{
			"\nYour lock has passed every level. docs/course.md says what can still break it.\n",
			"\n你的锁通过了全部关卡。还有什么能弄坏它，见 docs/course.md。\n",
		})
	case passed[0].Number == len(Levels()):
		n.printf(text{"That was the last. Leave --level out to play them all.\n", "这是最后一关。去掉 --level 可以从头全部玩一遍。\n"})
	default:
		n.printf(text{"Next: --level %d. Or leave --level out to play them all.\n", "下一关：--level %d。去掉 --level 则从头玩起。\n"}, passed[0].Number+1)
	}
}
