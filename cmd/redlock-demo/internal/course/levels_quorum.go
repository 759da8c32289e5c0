package course

// The levels on five nodes.

var majority = Level{
	Name: "majority", Nodes: 5, Question: 12,
	title: text{"Win a majority", "拿到多数派"},
	rounds: []round{{
		scenario: "minority-down",
		story:    text{"Nodes 1 and 2 die. Then A and B both want the lock.", "节点 1、2 宕机，随后 A 和 B 都来加锁。"},
		mistakes: []mistake{tooFewVotes, {
			shows:    lockedOut,
			happened: text{"Three nodes were up, but nobody could take the lock.", "还有三个节点活着，却谁也加不上锁。"},
			hint: text{
				"Send the same SET, with the same value, to every node, and count each yes. You have the lock if more than half of the nodes agree. Send release and renew to every node too; renew needs a majority as well. The earlier levels still give one node, so do not write 3.",
				"把同一条 SET（同一个 value）发给每个节点，数一数有几个同意，过半就算加锁成功。release 和 renew 也要发给每个节点，renew 同样要过半。前面的关卡仍然只给一个节点，所以别把 3 写死。",
			},
		}},
	}, {
		scenario: "short-two-of-five",
		story:    text{"A can reach only nodes 4 and 5, and B only the other three. Both ask.", "A 只连得上节点 4、5，B 只连得上另外三个。两边都来加锁。"},
		mistakes: []mistake{tooFewVotes},
	}, {
		scenario: "slow-work",
		story:    slowWorkStory,
		mistakes: []mistake{
			{twoHolders, text{"A's keys expired on most nodes while A went on working.", "A 还在干活，多数节点上的 key 却过期了。"}, renewEverywhere},
			{lostLease, text{"A's lease ended, although every node was up.", "节点全都正常，A 的租约却结束了。"}, renewEverywhere},
		},
	}, {
		scenario:  "late-renewal",
		story:     text{"A's keys on nodes 1, 2 and 3 are deleted, and B takes the lock there. Then A renews.", "A 在节点 1、2、3 上的 key 被删掉，B 在这三个节点上拿到了锁。随后 A 来续期。"},
		note:      renewOwn.rounds[0].note,
		lateWrite: renewOwn.rounds[0].lateWrite,
		mistakes:  []mistake{{twoHolders, text{"A went on working, although only two nodes had its key.", "只剩两个节点上有 A 的 key，A 却还在干活。"}, renewEverywhere}},
	}},
}

var tooFewVotes = mistake{
	shows:    twoHolders,
	happened: text{"A and B each thought that it had enough votes.", "A 和 B 都认为自己的票够了。"},
	hint: text{
		"You need more than half of all the nodes, whether they answer or not. Then any two winners share a node, and that node has only one value.",
		"要的是全部节点的半数以上，没有回复的节点也算在分母里。这样任何两个赢家都必有一个共同的节点，而一个节点只存得下一个 value。",
	},
}

var renewEverywhere = text{
	"A renewal is a vote too. Send it to every node, and go on only if more than half of them extended your key.",
	"续期也是一次投票：发给每个节点，过半节点续期成功才能继续。",
}

var cleanUp = Level{
	Name: "clean-up", Nodes: 5, Question: 10,
	title: text{"Clean up a failed attempt", "加锁失败要收拾干净"},
	rounds: []round{{
		scenario: "short-split-vote",
		story:    text{"A and B reach two nodes each, so both fail. Then C asks all five.", "A 和 B 各自只连得上两个节点，都加锁失败。随后 C 向五个节点加锁。"},
		mistakes: []mistake{tooFewVotes, {
			shows:    lockedOut,
			happened: text{"Nobody held the lock, but the keys of the failed attempts kept C out.", "没有人持有锁，失败的尝试留下的 key 却把 C 挡在了外面。"},
			hint: text{
				"Nobody calls release after an acquire that returned 0. Before you return 0, release on every node yourself.",
				"acquire 返回 0 之后，不会有人替你调用 release。返回 0 之前，自己先在每个节点上解锁。",
			},
		}},
	}},
}

var restart = Level{
	Name: "restart", Nodes: 5, Question: 13,
	title: text{"Survive a restart", "扛住节点重启"},
	rounds: []round{{
		scenario: "short-node-restart",
		story:    text{"A holds nodes 1, 2 and 3. Node 1 restarts without its data, and B asks all five.", "A 锁住了节点 1、2、3。节点 1 重启，数据全无；随后 B 向五个节点加锁。"},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"Node 1 forgot A and voted again, so B had a majority too.", "节点 1 忘了 A，又投了一票，于是 B 也过半了。"},
			hint: text{
				"Count a node's yes only once it has been up for a whole TTL. By then, every key that it has forgotten would have expired. This answers with lines of text, one of which is uptime_in_seconds:N\n  INFO server\nN can be up to a second too high. Ask after the SET, since the node can restart between the two. New servers will then make you wait as well, and the course allows for that.",
				"节点启动满一个 TTL 之后，它的票才算数：到那时，它忘掉的 key 本来也都过期了。下面的命令会回复多行文本，其中一行是 uptime_in_seconds:N\n  INFO server\nN 最多可能偏大一秒。要在 SET 之后再问，因为节点可能恰好在两条命令之间重启。这样一来新服务器也得等上一会儿，关卡已经留出了这段时间。",
			},
		}},
	}},
}

var fencing = Level{
	Name: "fencing", Nodes: 5, Question: 14,
	title: text{"Fence a paused holder off", "用 fencing token 拦住停顿的持有者"},
	rounds: []round{{
		scenario: "process-pause",
		story: text{
			"A is frozen just before its write, until its keys have expired and B has made an update. Then A wakes up and writes.",
			"A 正要写入时被冻住，直到 key 过期、B 完成更新才醒来，接着写入。",
		},
		note: text{"checks its lock, and sees no reason to stop", "检查了自己的锁，没发现问题"},
		mistakes: []mistake{
			{corrupted, text{"A overwrote B's update. No lock can stop that, but the counter can.", "A 覆盖了 B 的更新。锁拦不住它，只能由被写入的一方（这里是计数器）来拦。"}, drawToken},
			{tokensDoNotRise, tokenTooLow, drawToken},
		},
	}, {
		scenario: "shifting-majority",
		story: text{
			"B and A each take the lock once. C fails again and again on nodes 1 and 2, whose counts run ahead. Then A takes the lock on nodes 1, 2 and 3, and after it B on nodes 3, 4 and 5.",
			"B、A 先各加一次锁。C 在节点 1、2 上反复失败，这两个节点的计数因此跑到了前面。随后 A 在节点 1、2、3 上加锁，A 之后 B 在节点 3、4、5 上加锁。",
		},
		mistakes: []mistake{{
			shows:    tokensDoNotRise,
			happened: tokenTooLow,
			hint: text{
				"The nodes' counts drift apart, and the next majority may share only one node with yours. Once you have chosen your token, raise the count to it on a majority before you go in, or else release and return 0. A Lua script can do that without ever lowering a count:\n  if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then ... end return 1",
				"各节点的计数会越差越多，而下一个多数派可能只和你共有一个节点。选定 token 之后，先把过半节点的计数抬到这个值，再进临界区；做不到就解锁并返回 0。用 Lua 脚本可以保证计数只升不降：\n  if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then ... end return 1",
			},
		}},
	}},
}

var (
	tokenTooLow = text{"A later holder's token was no higher than an earlier one's.", "后来的持有者拿到的 token，并不比先前的大。"}
	drawToken   = text{
		"The counter refuses a token that is lower than one it has seen. In acquire, set your lock's token to a number that rises with every grant. Each node can count, in a key that never expires:\n  INCR fencing-token\nTake the highest count of the nodes that said yes.",
		"计数器会拒绝比它见过的更小的 token。在 acquire 里给锁的 token 赋一个每次加锁都递增的数。每个节点都可以用一个永不过期的 key 来计数：\n  INCR fencing-token\n在同意加锁的节点里取最大的那个计数。",
	}
)
