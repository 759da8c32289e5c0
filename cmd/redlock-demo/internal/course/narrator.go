package course

import (
	"strings"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/report"
)

// Narrator puts the course into words.
type Narrator struct {
	Language Language
	Palette  report.Palette
}

// Heading opens a level's line, before the level is played. Tell ends the line.
func (n Narrator) Heading(l Level) string {
	nodes := n.Language.sayf(text{"%d nodes", "%d 个节点"}, l.Nodes)
	if l.Nodes == 1 {
		nodes = n.Language.say(text{"1 node", "1 个节点"})
	}
	return n.Language.sayf(text{"Level %d, %s: %s (%s) ... ", "第 %d 关 %s：%s（%s）... "}, l.Number, l.Name, n.Language.say(l.title), nodes)
}

// Tell says whether the level was passed and, if not, what happened and what to try.
func (n Narrator) Tell(o Outcome) string {
	if o.Passed() {
		return n.Palette.Good(n.Language.say(text{"passed", "通过"})) + "\n"
	}
	parts := []string{n.Palette.Bad(n.Language.say(text{"FAILED", "未通过"})) + "\n"}
	if o.run.Status == history.Finished {
		parts = append(parts, n.Language.paragraph(n.Language.say(o.round.story)), n.timeline(o))
	}
	parts = append(parts, n.section(text{"What happened", "发生了什么"}, n.Language.say(o.mistake.happened)))
	if o.mistake == &noVerdict {
		parts = append(parts, n.Language.paragraph(o.run.Reason))
	}
	if len(o.printed) > 0 {
		parts = append(parts, n.section(text{"The last lines that your lock printed", "你的锁最后输出的几行"}, "  "+strings.Join(o.printed, "\n  ")))
	}
	parts = append(parts, n.section(text{"Hint", "提示"}, n.Language.say(o.mistake.hint)))
	if o.run.Status == history.Finished {
		parts = append(parts, n.Language.sayf(text{
			"Read more: Q%d in docs/interview.md. To play this level alone, add --level %d.\n",
			"延伸阅读：docs/interview.zh-CN.md 的 Q%d。加上 --level %d 可以只玩这一关。\n",
		}, o.Question, o.Number))
	}
	return strings.Join(parts, "\n") + "\n"
}

func (n Narrator) section(title text, prose string) string {
	return n.Palette.Bold(n.Language.say(title)) + "\n" + n.Language.paragraph(prose)
}

// NotPassed names the levels that failed.
func (n Narrator) NotPassed(levels []string) string {
	return n.Language.say(text{"not passed: ", "未通过："}) + strings.Join(levels, ", ")
}

// Next is for a level that was played alone, and passed.
func (n Narrator) Next(passed Level) string {
	if passed.Number == len(Levels()) {
		return n.Language.say(text{"That was the last. Leave --level out to play them all.\n", "这是最后一关。去掉 --level 可以从头全部玩一遍。\n"})
	}
	return n.Language.sayf(text{"Next: --level %d. Or leave --level out to play them all.\n", "下一关：--level %d。去掉 --level 则从头玩起。\n"}, passed.Number+1)
}

// Finale is for a lock that has passed every level.
func (n Narrator) Finale() string {
	return n.Language.say(text{
		"\nYour lock has passed every level. docs/course.md says what can still break it.\n",
		"\n你的锁通过了全部关卡。还有什么能弄坏它，见 docs/course.md。\n",
	})
}

// Started tells a learner what to do with a new starter. play is the command that plays it.
func (n Narrator) Started(file, play string) string {
	return n.Language.sayf(text{
		"Your lock is in %s. It is not much of a lock yet. See it fail:\n\n  %s\n\nThen edit it as the hint says, and run that again.\n",
		"你的锁在 %s，现在还算不上一把锁。先看看它怎么失败：\n\n  %s\n\n然后照着提示修改，再运行同一条命令。\n",
	}, file, play)
}

// NotInstalled says that a starter's interpreter is missing.
func (n Narrator) NotInstalled(interpreter string) string {
	return n.Language.sayf(text{"\n%s is not on your PATH. Install it first.\n", "\nPATH 里找不到 %s，请先安装。\n"}, interpreter)
}

// Record is an Outcome for JSON. What follows Passed is there only for a level that failed.
type Record struct {
	Level    string `json:"level"`
	Number   int    `json:"number"`
	Nodes    int    `json:"nodes"`
	Question int    `json:"question"`
	Passed   bool   `json:"passed"`

	Happened string          `json:"happened,omitempty"`
	Hint     string          `json:"hint,omitempty"`
	Printed  []string        `json:"printed,omitempty"`
	Run      *history.Result `json:"run,omitempty"`
}

// Record returns what Tell says, as data.
func (n Narrator) Record(o Outcome) Record {
	r := Record{Level: o.Name, Number: o.Number, Nodes: o.Nodes, Question: o.Question, Passed: o.Passed()}
	if !r.Passed {
		r.Happened, r.Hint = n.Language.say(o.mistake.happened), n.Language.say(o.mistake.hint)
		r.Printed, r.Run = o.printed, &o.run
	}
	return r
}
