package course

import (
	"errors"
	"slices"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
)

// The ways in which a mistake shows in a run.

func twoHolders(r history.Result) bool { return r.Verdict == history.TwoHolders }

func lockedOut(r history.Result) bool {
	return r.Verdict == history.Stuck || r.Verdict == history.Unavailable
}

func lostLease(r history.Result) bool {
	return slices.ContainsFunc(r.Events, func(e history.Event) bool { return e.Kind == history.Lost })
}

func corrupted(r history.Result) bool { return r.Data == history.Corrupted }

func tokensDoNotRise(r history.Result) bool {
	var last int64
	for _, s := range r.Sections {
		if s.Token <= last {
			return true
		}
		last = s.Token
	}
	return false
}

// noWorkDone ends every round's list, so that a lock cannot pass by letting nobody in.
var noWorkDone = mistake{
	shows: func(r history.Result) bool {
		return lockedOut(r) || r.Verdict == history.NoProgress
	},
	happened: text{"The lock was free, but no client could take it and finish its work.", "锁明明空着，却没有客户端能拿到它并把活干完。"},
	hint: text{
		"Check that release deletes your key on every node, that the key expires after the TTL, and that acquire returns milliseconds.",
		"检查三件事：release 是否删掉了每个节点上属于你的 key；key 是否在 TTL 之后过期；acquire 返回的是不是毫秒数。",
	},
}

// The mistakes that end a run before it has a verdict.
var (
	neverStarted = mistake{
		happened: text{"Your command ended before it had taken a lock.", "你的程序还没成功加过锁就退出了。"},
		hint: text{
			"If the lines above name a place in your lock, mend that. If they say that something is not found, install the language's interpreter, or correct the path in --exec.",
			"如果上面的输出指向你的代码，就改那一处。如果说找不到命令或文件，请安装这门语言的解释器，或者改正 --exec 里的路径。",
		},
	}
	crashed = mistake{
		happened: text{"Your lock crashed.", "你的锁崩溃了。"},
		hint: text{
			"Mend what the lines above name. Remember that a call gives an empty reply when its node is down.",
			"按上面的输出去改。别忘了：节点宕机时，调用得到的是空回复。",
		},
	}
	neverGranted = mistake{
		happened: text{"Your acquire refused a lock that nobody held, again and again.", "锁没有人持有，你的 acquire 却一次又一次地拒绝。"},
		hint: text{
			"When it has the lock, acquire must return a positive number of milliseconds. Print the node's reply and see what you compare it with: SET answers \"OK\", and SETNX answers 1. A level may give you only one node.",
			"加锁成功时，acquire 必须返回一个正的毫秒数。把节点的回复打印出来，看看比较得对不对：SET 回复 \"OK\"，SETNX 回复 1。有的关卡只给一个节点。",
		},
	}
	noVerdict = mistake{
		happened: text{"The level could not be played to its end.", "这一关没能进行到底。"},
		hint: text{
			"acquire must make one attempt without waiting, keep the lock under the key that it is given, and return milliseconds. If it does all that, the machine may be too busy: try again.",
			"acquire 只能尝试一次，不要等待；锁要存在给定的 key 里；返回值的单位是毫秒。如果这些都没问题，可能是机器太忙，请再试一次。",
		},
	}
)

func mistakeBehind(aborted error, hasGranted bool) *mistake {
	switch {
	case errors.Is(aborted, driver.ErrEnded) && hasGranted:
		return &crashed
	case errors.Is(aborted, driver.ErrEnded):
		return &neverStarted
	case errors.Is(aborted, lock.ErrHeld) && !hasGranted:
		return &neverGranted
	}
	return &noVerdict
}
