package tour

import "github.com/quorumlock/quorumlock/failover/history"

// The lessons on a lock that lives on a majority of five.

var quorum = lesson{
	ID: "quorum", Scenario: "minority-down", Locks: [2]string{"redlock", "single"},
	Title: text{"The quorum", "多数派"},
	Intro: text{
		"Redlock asks five masters that know nothing of each other. The client counts the votes, and three are enough.",
		"Redlock 向五个互不相干的主节点加锁，票由客户端自己数，拿到三票就算成功。",
	},
	Moral: text{
		"Any two majorities share a node, and a node keeps one key at a time. So five nodes can lose two and still admit one holder only.",
		"任意两个多数派必有交集，而一个节点同一时刻只存一个 key。所以五个节点坏两个，锁照样可用，也照样互斥。",
	},
	Answers: []answer{
		{"unavailable", text{"Without all five nodes, nobody gets the lock", "五个节点不齐，谁也加不上锁"}},
		{"corrupted", text{"A and B split the nodes that are left, and both go in", "A、B 瓜分剩下的节点，都进了临界区"}},
		{"exclusive", text{"Three votes are enough, and only one client can have them", "三票就够，而且只有一个客户端拿得到"}},
	},
	Scenes: []scene{{
		Title: text{"A takes the lock while all is well", "一切正常时，A 加锁"}, Pictured: true,
		Question: text{"After A's release, nodes 1 and 2 die. Then A and B both want the lock. How does it end?", "A 解锁后，节点 1 和 2 宕机，接着 A、B 都来加锁。结果会怎样？"},
		Asked:    shot{after("A", history.Write), "..... A 1", text{"A sent its key to all five, and went in as soon as a majority had said yes.", "A 向五个节点同时加锁，过半同意就进了临界区。"}},
		Beside:   shot{after("A", history.Write), "A A 1", text{"This lock lives on node 1 alone.", "这把锁只放在节点 1 上。"}},
	}, {
		Title:  text{"Nodes 1 and 2 die, and A asks again", "节点 1、2 宕机，A 再次加锁"},
		Asked:  shot{after("A", history.Read).second(), "xxAAA A 1", text{"The three that are left all say yes. Three of five is a majority.", "剩下三个节点都同意。五票得三票，仍然过半。"}},
		Beside: shot{after("A", history.Refused), "x  1", text{"Nobody holds the lock, but there is nobody to ask.", "锁明明空着，却没有节点可问。"}},
	}, {
		Title: text{"With two nodes down, who else can get in?", "坏了两个节点，还有谁进得来？"}, Pictured: true,
		Asked:  shot{after("B", history.Refused), "xxAAA A 1", text{"Not B. Any three nodes include one that has A's key.", "B 进不来：随便挑三个节点，总有一个存着 A 的 key。"}},
		Beside: shot{after("A", history.GaveUp), "x  1", text{"Nobody. A has tried for two TTLs, and gives up.", "谁也进不来。A 重试了两个 TTL，只好放弃。"}},
	}, {
		Title:  text{"The end", "结局"},
		Asked:  shot{theEnd, "xx...  3", text{"A and then B made their updates, with two nodes down.", "坏了两个节点，A 和 B 仍然先后完成了更新。"}},
		Beside: shot{theEnd, "x  1", text{"No data is harmed, and no work is done until node 1 is back.", "数据没坏，但节点 1 恢复之前，什么也做不了。"}},
	}},
}

var validity = lesson{
	ID: "validity", Scenario: "slow-grant", Locks: [2]string{"redlock", "single"},
	Title: text{"A yes that comes too late", "迟到的响应"},
	Intro: text{
		"A node starts the TTL when it sets the key. The client hears of it some time later.",
		"节点一写入 key 就开始倒计时，客户端却要过一会儿才收到响应。",
	},
	Moral: text{
		"Count from before you asked: validity = TTL − time spent − an allowance for drift. If nothing is left, the votes are worth nothing.",
		"要从发请求之前算起：有效期 = TTL − 加锁耗时 − 漂移余量。一点不剩的话，票再多也不算数。",
	},
	Answers: []answer{
		{"exclusive", text{"A turns the late votes down, and B works alone", "A 不认这些迟到的票，B 独自干活"}},
		{"corrupted", text{"A trusts its five votes, and works beside B", "A 相信自己的五票，和 B 同时干活"}},
		{"stuck", text{"A's keys are left behind, and keep B out for good", "A 的 key 留了下来，B 永远进不去"}},
	},
	Scenes: []scene{{
		Title:    text{"The lock is free", "锁还空着"},
		Question: text{"Every node will say yes to A, but the replies take longer than the TTL. Then B asks. How does it end?", "每个节点都会同意 A，但响应比 TTL 还慢。随后 B 来加锁。结果会怎样？"},
		Asked:    shot{before("A", history.Fault), "-----  0", text{"A is about to note the time and ask all five nodes.", "A 准备先记下时间，再向五个节点加锁。"}},
		Beside:   shot{before("A", history.Fault), "-  0", text{"This lock does not look at the time. To it, a yes is a yes.", "这把锁不看时间，返回成功就当成功。"}},
	}, {
		Title:  text{"A asks, and waits for the replies", "A 加锁，苦等响应"},
		Asked:  shot{after("A", history.Refused), ".....  0", text{"A does its sum, finds no time left, and stays out.", "A 一算，有效期已经不剩了，于是不进临界区。"}},
		Beside: shot{after("A", history.Read), "- A 0", text{"A goes in. Look at the master: the key expired while the yes was on its way.", "A 进去了。可看看主节点：响应还在路上，key 就已经过期了。"}},
	}, {
		Title:  text{"B asks", "B 来加锁"},
		Asked:  shot{after("B", history.Read), "..... B 0", text{"B gets the lock, and is alone.", "B 拿到锁，里面只有它一个。"}},
		Beside: shot{after("B", history.Read), "B AB 0", text{"B finds no key and gets in beside A.", "没有 key，B 也进去了，和 A 撞在一起。"}},
	}, {
		Title:  text{"The end", "结局"},
		Asked:  shot{theEnd, ".....  1", text{"Only B added one, and the counter says 1. A knows that it did nothing, and can try again.", "只有 B 加了一，计数器是 1。A 知道自己没做成，可以重试。"}},
		Beside: shot{theEnd, "-  1", bothWroteOne},
	}},
}

var restart = lesson{
	ID: "restart", Scenario: "node-restart", Locks: [2]string{"redsync", "redlock"},
	Title: text{"A restart, and quarantine", "重启与隔离期"},
	Intro: text{
		"A majority works because the node that two majorities share remembers its vote. Redis keeps that vote in memory.",
		"多数派之所以管用，是因为交集里的节点记得自己投过票。可 Redis 是把这一票记在内存里的。",
	},
	Moral: text{
		"A node that may have forgotten a key must not vote until that key would have expired. quorumlock notices the restart and enforces the wait.",
		"可能丢过 key 的节点，要等那些 key 本该过期之后才能再投票。quorumlock 会自己发现重启，并强制等够这段时间。",
	},
	Answers: []answer{
		{"exclusive", text{"Nodes 2 and 3 still have A's key, so B is refused", "节点 2、3 上还有 A 的 key，B 被拒绝"}},
		{"corrupted", text{"B finds three free nodes, and an update is lost", "B 凑齐三个空闲节点，丢失一次更新"}},
		{"two-holders", text{"B gets in, but node 1 warns A before its write", "B 进来了，但节点 1 会在 A 写入前通知它"}},
	},
	Scenes: []scene{{
		Title: bareMajority, Pictured: true,
		Question: text{"Node 1 is about to crash and come back empty. Then B asks all five. How does it end?", "节点 1 马上崩溃，重启后数据全无。随后 B 向五个节点加锁。结果会怎样？"},
		Asked:    shot{before("node 1", history.Fault), "AAA-- A 0", threeAreEnough},
		Beside:   shot{before("node 1", history.Fault), "AAA-- A 0", theSameThree},
	}, {
		Title: text{"Node 1 restarts empty", "节点 1 重启，数据清空"}, Pictured: true,
		Asked:  shot{after("node 1", history.Fault), "-AA-- A 0", text{"Node 1 has forgotten A, and looks just like nodes 4 and 5.", "节点 1 把 A 忘了，看上去和节点 4、5 没有区别。"}},
		Beside: shot{after("node 1", history.Fault), "qAA-- A 0", text{"Node 1 has also lost a marker that quorumlock keeps on every node. That gives the restart away, and puts it in quarantine.", "quorumlock 在每个节点上都留了标记。节点 1 连标记也丢了，说明它重启过，于是进入隔离期。"}},
	}, {
		Title: text{"B asks", "B 来加锁"}, Pictured: true,
		Asked:  shot{after("B", history.Read), "BAABB AB 0", text{"Node 1 votes a second time. A counted 1, 2 and 3; B counts 1, 4 and 5.", "节点 1 又投了一票。A 数的是 1、2、3，B 数的是 1、4、5，都过半。"}},
		Beside: shot{after("B", history.Refused), "qAA.. A 0", text{"Node 1's vote does not count. B can get only 4 and 5, which is no majority, so it takes its keys back.", "节点 1 的票不算数。B 最多拿到 4 和 5 两票，不过半，只好撤回自己写下的 key。"}},
	}, {
		Title:  bothFinish,
		Asked:  shot{theEnd, ".....  1", bothWroteOne},
		Beside: shot{theEnd, "q....  2", tookTurns},
	}},
}

var clockJump = lesson{
	ID: "clock", Scenario: "clock-jump", Locks: [2]string{"redsync", "redlock"},
	Title: text{"A clock jumps", "时钟跳变"},
	Intro: text{
		"Redis expires keys by its wall clock, and a wall clock can be stepped: by NTP, or by hand.",
		"Redis 按系统时间判断过期，而系统时间是会跳的：可能是 NTP 校时，也可能是有人手动改了。",
	},
	Moral: text{
		"Plain Redlock trusts each node's clock. quorumlock also notes each vote in a ledger that never expires, and frees it only when a second clock agrees.",
		"标准 Redlock 完全信任每个节点的时钟。quorumlock 还把每一票记在不会过期的账本里，要等另一个时钟也确认到期，才会放行。",
	},
	Answers: []answer{
		{"corrupted", text{"Node 1 drops A's key and votes for B, and an update is lost", "节点 1 丢掉 A 的 key，改投 B，丢失一次更新"}},
		{"exclusive", text{"Nothing changes: a TTL does not depend on the time of day", "没有影响：TTL 和系统时间无关"}},
		{"unavailable", text{"The nodes disagree on the time, and stop voting", "各节点时间对不上，全都停止投票"}},
	},
	Scenes: []scene{{
		Title:    bareMajority,
		Question: text{"Node 1's clock is about to jump a minute ahead. Then B asks all five. How does it end?", "节点 1 的时钟马上要往前跳一分钟。随后 B 向五个节点加锁。结果会怎样？"},
		Asked:    shot{before("node 1", history.Fault), "AAA-- A 0", threeAreEnough},
		Beside:   shot{before("node 1", history.Fault), "AAA-- A 0", theSameThree},
	}, {
		Title:  text{"Node 1's clock jumps", "节点 1 的时钟跳变"},
		Asked:  shot{after("node 1", history.Fault), "-AA-- A 0", text{"By node 1's clock, A's key has simply expired.", "在节点 1 看来，A 的 key 只是正常过期。"}},
		Beside: shot{after("node 1", history.Fault), "-AA-- A 0", text{"A's key is gone here too, but node 1 still has A's vote in its ledger.", "这边 A 的 key 也没了，但节点 1 的账本里还记着投给 A 的那一票。"}},
	}, {
		Title:  text{"B asks", "B 来加锁"},
		Asked:  shot{after("B", history.Read), "BAABB AB 0", text{"Node 1 votes a second time, so B gets 1, 4 and 5.", "节点 1 又投了一票，B 拿到 1、4、5 三票。"}},
		Beside: shot{after("B", history.Refused), "-AA.. A 0", text{"By B's own clock that vote is not over, so node 1 refuses. Nodes 4 and 5 are no majority.", "按 B 自己的时钟，那一票还没到期，所以节点 1 拒绝了它。只有 4 和 5 两票，不过半。"}},
	}, {
		Title:  bothFinish,
		Asked:  shot{theEnd, ".....  1", bothWroteOne},
		Beside: shot{theEnd, ".....  2", tookTurns},
	}},
}

var fencing = lesson{
	ID: "fencing", Scenario: "process-pause", Locks: [2]string{"redsync", "redlock"}, TokenTone: plain,
	Title: text{"A pause, and fencing", "进程停顿与 fencing token"},
	Intro: text{
		"This time every node is healthy and every clock is right. The holder even checks its lease just before it writes.",
		"这一次节点全都正常，时钟也都准，持有者甚至在写入之前又确认了一遍租约。",
	},
	Moral: text{
		"No lock can stop a holder that pauses after its last check, not even etcd's or ZooKeeper's. Only the resource can, by refusing an old token.",
		"最后一次检查之后才发生的停顿，什么锁都防不住，etcd 和 ZooKeeper 也一样。只有资源方拒绝旧 token，才拦得住。",
	},
	Answers: []answer{
		{"exclusive", text{"A's watchdog renews the keys, and B stays out", "A 的看门狗还在续期，B 进不来"}},
		{"two-holders", text{"B gets in, and A notices that before it writes", "B 进来了，A 在写入之前会察觉"}},
		{"corrupted", text{"B gets in, and then A overwrites B's update", "B 进来了，随后 A 覆盖了 B 的更新"}},
	},
	Scenes: []scene{{
		Title: text{"A checks its lease", "A 确认租约"}, Pictured: true,
		Question: text{"A is about to freeze for longer than the TTL, as in a long GC pause. B keeps asking. How does it end?", "A 马上要停顿超过一个 TTL，好比一次漫长的 Full GC；B 一直在重试。结果会怎样？"},
		Asked:    shot{before("A", history.Fault), "..... A 0", text{"A has read the counter and found its lease valid. Its next step is the write.", "A 读了计数器，确认租约有效，下一步就是写入。"}},
		Beside:   shot{before("A", history.Fault), "..... A 0", text{"The same, but this lease has a token, a number that rises with every grant. A's read has left it with the counter. (Real tokens are long; this page numbers them from 1.)", "这边多了一个 token，也就是每次加锁都递增的编号。A 读的时候已经把它登记到计数器上。（真实的 token 很长，本页按顺序从 1 编号。）"}},
	}, {
		Title:  text{"A freezes, and its keys run out", "A 停顿，key 到期"},
		Asked:  shot{before("B", history.Acquired), "[A-]{5} A 0", text{"The watchdog is frozen with the rest of A, so nothing renews the keys.", "看门狗跟着 A 一起停了，没有谁来续期。"}},
		Beside: shot{before("B", history.Acquired), "..... A 0", text{"No better here. To the nodes, a frozen holder is a dead one.", "这边也没办法：在节点看来，停顿和宕机没有区别。"}},
	}, {
		Title: text{"B takes the lock and writes", "B 拿到锁并写入"}, Pictured: true,
		Asked:  shot{after("B", history.Write), "[B-]{5} AB 1", text{"B has done everything right. A is still one step from its write.", "B 每一步都没错，而 A 离写入仍然只差一步。"}},
		Beside: shot{after("B", history.Write), "[B-]{5} AB 1", text{"B's token is higher than A's, and the counter remembers it.", "B 的 token 比 A 的大，计数器已经记下了。"}},
	}, {
		Title: text{"A wakes up and writes", "A 醒来，接着写"}, Pictured: true,
		Asked:  shot{after("A", history.Write), "[B-]{5} AB 1", bothWroteOne},
		Beside: shot{after("A", history.Fenced), "[B-]{5} AB 1", fencedOff},
	}, {
		Title: bothFinish, Pictured: true,
		Asked:  shot{theEnd, ".....  1", text{"A believes that it has succeeded, so nobody repairs the loss. After two updates, the counter says 1.", "A 以为自己成功了，丢掉的更新没有人会补。加了两次，计数器却只有 1。"}},
		Beside: shot{theEnd, ".....  2", text{"A took the lock again, read 1 and wrote 2. After two updates, the counter says 2.", "A 重新加锁，读到 1，写入 2。加了两次，计数器正好是 2。"}},
	}},
}

// What several of these lessons say.
var (
	bareMajority   = text{"A holds three of five", "A 锁住五个节点中的三个"}
	threeAreEnough = text{"A cannot reach nodes 4 and 5. Nodes 1, 2 and 3 said yes, which is enough.", "A 连不上节点 4 和 5，但 1、2、3 都同意了，票数刚好够。"}
	theSameThree   = text{"The same three votes.", "同样是这三票。"}
	fencedOff      = text{"A's token is lower than the counter's, so its write is refused. B's update stands, and A knows that it failed.", "A 的 token 比计数器记下的小，写入被拒绝。B 的更新保住了，A 也知道自己失败了。"}
)
