package tour

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/history"
)

// text is something said in English and in Chinese.
type text struct{ EN, ZH string }

// verbatim is for names and numbers.
func verbatim(s string) text { return text{s, s} }

// with fills each language's format with that language's arguments.
func (t text) with(args ...text) text {
	var en, zh []any
	for _, arg := range args {
		en, zh = append(en, arg.EN), append(zh, arg.ZH)
	}
	return text{fmt.Sprintf(t.EN, en...), fmt.Sprintf(t.ZH, zh...)}
}

func number(n int64) text { return verbatim(strings.Replace(strconv.FormatInt(n, 10), "-", "−", 1)) }

func seconds(d time.Duration) text {
	decimals := 2
	if d >= 10*time.Second {
		decimals = 1
	}
	return text{"%s\u00a0s", "%s\u00a0秒"}.with(verbatim(strconv.FormatFloat(d.Seconds(), 'f', decimals, 64)))
}

var lockCaptions = map[string]text{
	"naive":   {"SETNX, EXPIRE, DEL", "SETNX、EXPIRE、DEL"},
	"single":  {"SET NX PX on one Redis", "单节点 SET NX PX"},
	"redsync": {"plain Redlock", "标准 Redlock"},
	"redlock": verbatim("quorumlock"),
}

var chineseLanes = strings.NewReplacer("node", "节点", "master", "主节点", "replica", "从节点")

func nodeName(lane string) text { return text{lane, chineseLanes.Replace(lane)} }

// voteCaptions is in the order in which an attempt's votes are listed.
var voteCaptions = []struct {
	outcome string
	says    text
	tone    tone
}{
	{"granted", text{"yes from %s", "同意：%s"}, good},
	{"held", text{"taken on %s", "已占用：%s"}, plain},
	{"quarantined", text{"quarantine on %s", "隔离中：%s"}, warning},
	{"failed", text{"no answer from %s", "无响应：%s"}, plain},
	{"pending", text{"did not wait for %s", "没有等：%s"}, faint},
}

// faultCaptions says what a lane shows while a fault is in force.
var faultCaptions = map[faults.Kind]text{
	faults.Unreachable:  {"partly cut off", "部分节点连不上"},
	faults.Restart:      {"restarted empty", "重启，数据清空"},
	faults.ReplicaLag:   {"lags behind", "复制滞后"},
	faults.SlowReplies:  {"replies are slow", "响应很慢"},
	faults.ClockJump:    {"clock jumped", "时钟跳变"},
	faults.LateRequests: {"release is delayed", "解锁请求堵在路上"},
	faults.ProcessPause: {"frozen", "进程停顿中"},
	faults.Kill:         {"killed", "被 kill -9"},
	faults.ProcessKill:  {"killed", "被 kill -9"},
	faults.SlowWork:     {"work is slow", "业务很慢"},
}

// repairCaptions says what it shows afterwards. Most repairs leave nothing to say.
var repairCaptions = map[faults.Kind]text{
	faults.LateRequests: {"release arrived", "解锁请求已到达"},
	faults.Promote:      {"promoted", "已升为主"},
}

func faultCaption(e history.Event) text {
	if e.Kind == history.Repair {
		return repairCaptions[e.Cause]
	}
	return cmp.Or(faultCaptions[e.Cause], verbatim(e.Text))
}
