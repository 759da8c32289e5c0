package tour

import "github.com/quorumlock/quorumlock/failover/history"

// The lessons on a lock that lives on one Redis.

var noExpiry = lesson{
	ID: "expiry", Scenario: "holder-crash", Locks: [2]string{"naive", "single"},
	Title: text{"A key with no expiry", "永不过期的锁"},
	Intro: text{
		"Each client reads a counter and writes it back plus one, so only one may work at a time: whoever creates a key in Redis. The obvious way is SETNX, and then EXPIRE to give the key a time to live (TTL).",
		"每个客户端都要读出计数器，加一再写回，所以同一时刻只能有一个在干活：谁在 Redis 里建成了 key，就轮到谁。最容易想到的写法是先 SETNX，再用 EXPIRE 设置过期时间（TTL）。",
	},
	Moral: text{
		"Create the key and its expiry in one command. The price is that the lock is a lease, which can end without its holder's consent.",
		"加锁和设置过期时间必须是同一条命令。代价是锁从此成了租约：到期就失效，不会跟持有者商量。",
	},
	Answers: []answer{
		{"exclusive", text{"Redis sees A's connection close and frees the key, so B gets in", "Redis 发现 A 断开了连接，删掉 key，B 顺利加锁"}},
		{"stuck", text{"The key stays for good, and B never gets in", "key 一直留着，B 永远加不上锁"}},
		{"corrupted", text{"B's SETNX overwrites the key, and an update is lost", "B 的 SETNX 覆盖了 key，丢失一次更新"}},
	},
	Scenes: []scene{{
		Title:    text{"A sends its first command", "A 发出第一条命令"},
		Question: text{"A's process is about to be killed, and B wants the lock next. How does it end?", "A 的进程马上要被杀掉，接着 B 来加锁。结果会怎样？"},
		Asked:    shot{after("A", history.Note), "A  0", text{"SETNX has created the key. A has yet to hear the reply and send EXPIRE.", "SETNX 建好了 key。A 还没收到响应，EXPIRE 也还没发。"}},
		Beside:   shot{after("A", history.Note), "A  0", text{"One SET NX PX has created the key together with its expiry.", "一条 SET NX PX，key 和过期时间同时生效。"}},
	}, {
		Title:  text{"A is killed, and B asks", "A 被杀掉，B 来加锁"},
		Asked:  shot{after("B", history.Refused), "A  0", text{"EXPIRE will never come. Redis does not know that A is dead, so it refuses B.", "EXPIRE 永远不会来了。Redis 不知道 A 已经挂了，照样拒绝 B。"}},
		Beside: shot{after("B", history.Refused), ".  0", text{"B is refused here too, but this key is counting down.", "B 同样被拒绝，不过这个 key 正在倒计时。"}},
	}, {
		Title:  text{"B keeps trying", "B 不断重试"},
		Asked:  shot{after("B", history.GaveUp), "A  0", text{"Two TTLs later, the dead client's key is still there. Somebody has to delete it by hand.", "两个 TTL 过去了，A 留下的 key 还在，只能靠人工删除。"}},
		Beside: shot{after("B", history.Write), "B B 1", text{"A's key has expired. B has taken the lock and made its update.", "A 的 key 到期消失，B 拿到锁，完成了更新。"}},
	}},
}

var lateRelease = lesson{
	ID: "release", Scenario: "late-release", Locks: [2]string{"naive", "single"},
	Title: text{"Releasing another's lock", "误删别人的锁"},
	Intro: text{
		"A key that expires can change hands. What does a release delete if it arrives late?",
		"key 会过期，也就会易主。解锁请求要是迟到了，删掉的是谁的锁？",
	},
	Moral: text{
		"Store a value that only you know, and delete the key only if it still has that value. Compare and delete in one Lua script.",
		"value 存一个只有自己知道的随机值，确认没变才删。比较和删除要放进同一个 Lua 脚本。",
	},
	Answers: []answer{
		{"corrupted", text{"The DEL removes B's key, and C gets in beside B", "DEL 删掉了 B 的 key，C 和 B 同时进入"}},
		{"exclusive", text{"Redis ignores the DEL, since the key is not A's", "key 已经不是 A 的，Redis 会忽略这条 DEL"}},
		{"stuck", text{"The DEL removes only the expiry, and C waits for good", "DEL 只清掉了过期时间，C 永远等下去"}},
	},
	Scenes: []scene{{
		Title:  text{"A finishes in time", "A 按时做完"},
		Asked:  shot{after("A", history.Fault), "A  1", text{"A has made its update and sent DEL. The network holds the DEL up, so the key is still there.", "A 更新完，发出了 DEL。可 DEL 堵在网络上，key 还在。"}},
		Beside: shot{after("A", history.Fault), "A  1", text{"A's release is held up too. It says: delete the key if it has my value.", "A 的解锁请求同样堵住了，它的内容是：value 是我的才删。"}},
	}, {
		Title:    text{"A's key expires, and B takes the lock", "A 的 key 过期，B 拿到锁"},
		Question: text{"A's DEL is about to arrive, and then C asks for the lock. How does it end?", "A 的 DEL 马上就到，随后 C 来加锁。结果会怎样？"},
		Asked:    shot{after("B", history.Read), "B B 1", text{"The key has the same name, but it is B's. B has read the counter and is at work.", "key 还叫这个名字，主人却已经是 B。B 读完计数器，正在干活。"}},
		Beside:   shot{after("B", history.Read), "B B 1", text{"The same so far: the key has B's value.", "到这里都一样：key 里存的是 B 的 value。"}},
	}, {
		Title:  text{"A's release arrives", "A 的解锁请求到了"},
		Asked:  shot{after("A", history.Repair), "- B 1", text{"DEL does not ask whose key it is. B's key is gone, and nobody tells B.", "DEL 不管 key 是谁的。B 的 key 没了，B 却毫不知情。"}},
		Beside: shot{after("A", history.Repair), "B B 1", text{"The script finds B's value, not A's, and deletes nothing.", "脚本发现 value 是 B 的，不是 A 的，于是什么也不删。"}},
	}, {
		Title:  text{"C asks", "C 来加锁"},
		Asked:  shot{after("C", history.Read), "C BC 1", text{"C finds no key and gets in. It reads the same number that B read.", "没有 key，C 加锁成功，读到的数和 B 一样。"}},
		Beside: shot{after("C", history.Refused), "B B 1", text{"B's key keeps C out.", "B 的 key 还在，C 进不来。"}},
	}, {
		Title:  text{"Everybody finishes", "各自做完"},
		Asked:  shot{theEnd, "-  2", text{"B and C both wrote 2. After three updates, the counter says 2.", "B 和 C 写的都是 2。三个客户端各加了一，计数器却只有 2。"}},
		Beside: shot{theEnd, "-  3", text{"C had its turn after B. After three updates, the counter says 3.", "C 等 B 做完才进去。三个客户端各加了一，计数器正好是 3。"}},
	}},
}

var renewal = lesson{
	ID: "renewal", Scenario: "slow-work", Locks: [2]string{"single", "redlock"},
	Title: text{"Work that outlasts the TTL", "锁提前过期"},
	Intro: text{
		"This lock has an expiry and a careful release. But its TTL is a guess at how long the work takes.",
		"现在锁会过期，解锁也会先比对 value 了。可 TTL 终究只是对业务耗时的猜测。",
	},
	Moral: text{
		"Renew the key while the holder lives, and stop the work if renewal fails. A unique value protects the next holder's key, not its work.",
		"持有者活着就续期，续不上就停手。唯一的 value 只能保住别人的 key，拦不住两边同时干活。",
	},
	Answers: []answer{
		{"exclusive", text{"A's unique value keeps B out until A is done", "A 的 value 是唯一的，A 做完之前 B 进不来"}},
		{"two-holders", text{"B gets in, but Redis refuses A's late write", "B 进来了，但 Redis 会拒绝 A 迟到的写入"}},
		{"corrupted", text{"B gets in, and both write the same number", "B 进来了，两边写入同一个数"}},
	},
	Scenes: []scene{{
		Title:    text{"A takes the lock", "A 拿到锁"},
		Question: text{"A's work is going to take two TTLs, while B keeps asking. How does it end?", "A 的业务要跑两个 TTL，B 一直在重试。结果会怎样？"},
		Asked:    shot{after("A", history.Read), "A A 0", text{"A has read the counter, and will write it back plus one. Watch the time left on its key.", "A 读了计数器，打算加一再写回去。留意 key 的剩余时间。"}},
		Beside:   shot{after("A", history.Read), "..... A 0", text{"quorumlock keeps its key on five nodes; lesson 5 says why. What matters here is that it renews.", "quorumlock 把 key 放在五个节点上，原因见第 5 课。这里只看一点：它会续期。"}},
	}, {
		Title:  text{"Time passes", "时间一点点过去"},
		Asked:  shot{before("B", history.Acquired), "[A-] A 0", text{"The key runs out while A is at work. Redis tells nobody.", "A 还在干活，key 却到期了。Redis 不会通知任何人。"}},
		Beside: shot{after("A", history.Renewed).second(), "..... A 0", text{"Every third of the TTL, a watchdog winds the time left up again.", "每过三分之一个 TTL，看门狗就把剩余时间重新续满。"}},
	}, {
		Title:  text{"B asks again", "B 再次加锁"},
		Asked:  shot{after("B", history.Read), "B AB 0", text{"B gets in, and reads the same number that A read.", "B 加锁成功，读到的数和 A 一样。"}},
		Beside: shot{before("A", history.Write), "..... A 0", text{"Two TTLs have passed, and the keys are still A's.", "两个 TTL 过去了，key 仍然是 A 的。"}},
	}, {
		Title:  bothFinish,
		Asked:  shot{theEnd, "-  1", bothWroteOne},
		Beside: shot{theEnd, ".....  2", tookTurns},
	}},
}

var masterFailover = lesson{
	ID: "failover", Scenario: "master-failover", Locks: [2]string{"single", "redlock"},
	Title: text{"A master fails over", "主从切换"},
	Intro: text{
		"One Redis can die, so it gets a replica. Redis answers the client first, and copies the write to the replica afterwards.",
		"单个 Redis 会宕机，于是加一个从节点。但复制是异步的：先响应客户端，再同步给从节点。",
	},
	Moral: text{
		"A replica brings the service back, but not the last writes. A lock survives only if a majority of independent nodes had it before the client went in.",
		"从节点恢复的是服务，不是最后那几条写入。客户端进临界区之前，锁已经写到过半的独立节点上，才经得起切换。",
	},
	Answers: []answer{
		{"exclusive", text{"The replica has A's key, and refuses B", "从节点上有 A 的 key，B 被拒绝"}},
		{"corrupted", text{"The replica grants the lock again, and an update is lost", "从节点把锁又发了一次，丢失一次更新"}},
		{"unavailable", text{"The replica knows that it is behind, and grants nothing", "从节点知道自己落后了，不给任何人加锁"}},
	},
	Scenes: []scene{{
		Title: text{"A takes the lock", "A 拿到锁"}, Pictured: true,
		Question: text{"The master is about to die, and the replica takes over. Then B asks. How does it end?", "主节点马上宕机，从节点接替，随后 B 来加锁。结果会怎样？"},
		Asked:    shot{before("master", history.Fault), "A- A 0", text{"The master has said yes, and A is at work. The key is still on its way to the replica.", "主节点已经答应，A 开始干活了。这时 key 还没复制到从节点。"}},
		Beside:   shot{before("node 1", history.Fault), "A-.... A 0", text{"A asked five independent masters. Node 1 has a replica that lags in the same way.", "A 问的是五个相互独立的主节点。节点 1 也有一个滞后的从节点。"}},
	}, {
		Title: text{"The master dies, and the replica is promoted", "主节点宕机，从节点升为主"}, Pictured: true,
		Asked:  shot{after("replica", history.Repair), "x- A 0", text{"The only copy of the key died with the master. A still believes that it holds the lock.", "唯一的那份 key 跟着主节点没了，A 却以为自己还拿着锁。"}},
		Beside: shot{after("replica", history.Repair), "xq.... A 0", text{"One copy of five is lost. The promoted node may have missed a key, so it has no vote for a while.", "五份只丢了一份。刚升主的节点可能漏了 key，所以暂时不能投票。"}},
	}, {
		Title: text{"B asks", "B 来加锁"}, Pictured: true,
		Asked:  shot{after("B", history.Read), "xB AB 0", text{"The new master has never heard of A, and says yes to B.", "新主节点根本不知道有 A，就把锁给了 B。"}},
		Beside: shot{after("B", history.Refused), "xq.... A 0", text{"B needs three votes, and the other nodes still have A's key.", "B 需要三票，可其余节点上都还是 A 的 key。"}},
	}, {
		Title:  bothFinish,
		Asked:  shot{theEnd, "x-  1", bothWroteOne},
		Beside: shot{theEnd, "xq....  2", tookTurns},
	}},
}

// How most lessons end.
var (
	bothFinish   = text{"Both finish", "各自做完"}
	bothWroteOne = text{"Both read 0, so both wrote 1. After two updates, the counter says 1.", "两边读到的都是 0，写回的都是 1。加了两次，计数器却只有 1。"}
	tookTurns    = text{"B had its turn after A's release. After two updates, the counter says 2.", "A 解锁之后才轮到 B。加了两次，计数器正好是 2。"}
)
