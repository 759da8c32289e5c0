package course

// The levels on one node. In a hint, an indented line is code, and is printed as it stands.

var exclude = Level{
	Name: "exclude", Nodes: 1, Question: 24,
	title: text{"Keep a second client out", "挡住第二个客户端"},
	rounds: []round{{
		scenario: "no-fault",
		story: text{
			"A takes the lock, to read a counter and write it back plus one. B asks for the lock meanwhile, and again after A's release.",
			"A 加锁，准备读出计数器、加一再写回。这期间 B 来加锁；A 解锁之后，B 再来一次。",
		},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"B got the lock while A still had it.", "A 还拿着锁，B 却也加锁成功了。"},
			hint: text{
				"A plain SET always succeeds. In acquire, create the key only if it is not there:\n  SET key value NX\nThat answers \"OK\" if it created the key. Otherwise return 0.",
				"普通的 SET 永远成功。在 acquire 里，只有 key 不存在时才创建它：\n  SET key value NX\n创建成功会回复 \"OK\"；否则请返回 0。",
			},
		}, {
			shows:    lockedOut,
			happened: text{"A released the lock, but B still could not take it.", "A 已经解锁，B 却还是加不上。"},
			hint: text{
				"release must delete the key. If it compares first, it must compare with the very value that acquire stored.",
				"release 必须删掉 key。如果删之前要比较，比较的必须正是 acquire 存进去的那个 value。",
			},
		}},
	}, {
		scenario:  "two-step-acquire",
		lateWrite: text{"write in acquire", "加锁写命令"},
		story: text{
			"A asks for the lock, and its write is held up in the network. B takes the lock, and then A's write arrives.",
			"A 来加锁，它的写命令堵在网络上。B 拿到锁之后，A 的写命令才到。",
		},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"A saw no key, and so overwrote the one that B made a moment later.", "A 看的时候还没有 key，于是覆盖了 B 紧接着建好的 key。"},
			hint: text{
				"Looking and setting must be one command:\n  SET key value NX\nYou have the lock only if that answers \"OK\".",
				"检查和写入必须是同一条命令：\n  SET key value NX\n只有回复 \"OK\" 才算拿到锁。",
			},
		}},
	}},
}

var expire = Level{
	Name: "expire", Nodes: 1, Question: 2,
	title: text{"Outlive a dead holder", "持有者挂了怎么办"},
	rounds: []round{{
		scenario: "crash-at-work",
		story:    text{"A is killed while it holds the lock. Then B asks.", "A 持锁期间被杀掉，随后 B 来加锁。"},
		mistakes: []mistake{{
			shows:    lockedOut,
			happened: text{"A never released its key, and the key kept B out for good.", "A 再也不会解锁，它的 key 把 B 永远挡在了外面。"},
			hint: text{
				"Have Redis delete the key by itself. Your lock is given a time to live (TTL) in milliseconds. Once you have created the key, and only then, send:\n  PEXPIRE key ttl",
				"让 Redis 自己删掉 key。你的锁拿到了一个以毫秒计的过期时间（TTL）。创建 key 成功之后（也只在成功之后）发送：\n  PEXPIRE key ttl",
			},
		}},
	}},
}

var setAndExpire = Level{
	Name: "set-and-expire", Nodes: 1, Question: 2,
	title: text{"Set and expire in one step", "加锁和设置过期一步完成"},
	rounds: []round{{
		scenario: "short-holder-crash",
		story:    text{"A is killed right after the command that creates its key. Then B asks.", "创建 key 的命令刚执行完，A 就被杀掉了。随后 B 来加锁。"},
		note:     text{"sends the command that creates the key", "发出的命令建好了 key"},
		mistakes: []mistake{{
			shows:    lockedOut,
			happened: text{"A died before its next command, and left a key that never expires.", "A 没来得及发下一条命令就挂了，留下一个永不过期的 key。"},
			hint: text{
				"A client can die between any two commands. One SET can create the key together with its expiry:\n  SET key value NX PX ttl",
				"客户端可能死在任何两条命令之间。一条 SET 就能同时创建 key 并设置过期时间：\n  SET key value NX PX ttl",
			},
		}},
	}},
}

var releaseOwn = Level{
	Name: "release-own", Nodes: 1, Question: 3,
	title: text{"Release only your own lock", "只释放自己的锁"},
	rounds: []round{{
		scenario: "late-release",
		story: text{
			"A's release is held up in the network until its key has expired and B has the lock. Then it arrives, and C asks.",
			"A 的解锁请求堵在网络上，直到 key 过期、B 拿到锁才送达。随后 C 来加锁。",
		},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"A's late release deleted B's key, so C got in beside B.", "A 迟到的解锁删掉了 B 的 key，于是 C 和 B 同时进了临界区。"},
			hint: text{
				"A release has to know whose key it is. In acquire, store a random value in the key, and keep it in a field of your lock. The top of your file names the kit's function for such values. In release, GET the key, and delete it only if it still has your value.",
				"解锁时得知道 key 是谁的。在 acquire 里把一个随机值存进 key，并保存到锁对象的一个字段里（生成随机值的函数见文件开头）。在 release 里先 GET，value 还是自己的才删。",
			},
		}},
	}},
}

var releaseInOneStep = Level{
	Name: "release-in-one-step", Nodes: 1, Question: 3,
	title: text{"Release in one step", "解锁一步完成"},
	rounds: []round{{
		scenario:  "two-step-release",
		lateWrite: text{"delete in release", "删除命令"},
		story: text{
			"A's release may read in time, but its delete is held up until the key has expired and B has the lock. Then C asks.",
			"A 解锁时读得很及时，删除命令却堵在路上，直到 key 过期、B 拿到锁才送达。随后 C 来加锁。",
		},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"The key was A's when A looked, and B's when A's DEL arrived.", "A 看的时候 key 还是自己的，等 DEL 送到，key 已经是 B 的了。"},
			hint: text{
				"Redis runs nothing else during a Lua script, so compare and delete in one:\n  EVAL script 1 key value\nThe 1 says that one key follows. The script is a string, in which the key is KEYS[1] and the value is ARGV[1]. It has this shape, with a call of DEL for the dots:\n  if redis.call('GET', KEYS[1]) == ARGV[1] then return ... end return 0",
				"Lua 脚本执行期间，Redis 不会处理别的命令，所以把比较和删除放进同一个脚本：\n  EVAL script 1 key value\n其中的 1 表示后面跟着一个 key。script 是一个字符串，在它里面 key 叫 KEYS[1]，value 叫 ARGV[1]。大致是这样，省略号处调用 DEL：\n  if redis.call('GET', KEYS[1]) == ARGV[1] then return ... end return 0",
			},
		}},
	}},
}

var countTime = Level{
	Name: "count-time", Nodes: 1, Question: 11,
	title: text{"Count the time that you spent", "扣掉加锁花的时间"},
	rounds: []round{{
		scenario: "late-grant",
		story: text{
			"The node's yes reaches A late. A then works for as long as acquire said that it may, and B asks near the end.",
			"节点的回复过了很久才到 A。acquire 说能干多久，A 就干多久；快结束时 B 来加锁。",
		},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"A's key expired while A believed that it had time left.", "A 以为自己还有时间，它的 key 却已经过期了。"},
			hint: text{
				"The TTL runs from when the node sets the key, not from when you hear of it. Read the kit's clock before you send, and return what is left:\n  ttl - (now - start) - margin\nA margin of 1% of the TTL allows for clocks that run at different rates.",
				"TTL 从节点写入 key 时就开始倒数，而不是从你收到回复时。发命令之前先读一下 kit 的时钟（见文件开头），最后返回剩下的时间：\n  ttl - (now - start) - margin\nmargin 取 TTL 的 1%，用来抵消各台机器时钟快慢的差别。",
			},
		}},
	}},
}

var slowWorkStory = text{"A's work takes two TTLs, while B keeps asking.", "A 的业务要跑两个 TTL，B 一直在重试。"}

var renew = Level{
	Name: "renew", Nodes: 1, Question: 5,
	title: text{"Renew the lease", "续期"},
	rounds: []round{{
		scenario: "slow-work",
		story:    slowWorkStory,
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"A's key expired while A went on working, and B got in.", "A 还在干活，key 却过期了，于是 B 也进来了。"},
			hint: text{
				"renew may promise more time only if it has really extended the key, by a whole TTL:\n  PEXPIRE key ttl",
				"只有真的把 key 续满一个 TTL，renew 才能答应更多时间：\n  PEXPIRE key ttl",
			},
		}, {
			shows:    lostLease,
			happened: text{"A's lease ended, so A had to give its work up.", "A 的租约（允许它干活的那段时间）结束了，只好放弃手里的活。"},
			hint: text{
				"While the holder works, the kit calls renew at each third of the TTL. Wind the key's expiry up again there:\n  PEXPIRE key ttl\nThat answers 1 if the key still exists. Then return the time that is left, counted as in acquire.",
				"持有者干活期间，kit 每过三分之一个 TTL 就调用一次 renew。在那里把过期时间重新续满：\n  PEXPIRE key ttl\nkey 还在就会回复 1。这时请返回剩余时间，算法和 acquire 一样。",
			},
		}},
	}},
}

var renewOwn = Level{
	Name: "renew-own", Nodes: 1, Question: 6,
	title: text{"Renew only your own lock", "只给自己的锁续期"},
	rounds: []round{{
		scenario: "late-renewal",
		story: text{
			"While A's renewal is held up in the network, an operator deletes the key, and B takes the lock. Then the renewal arrives.",
			"A 的续期请求堵在网络上，这时运维删掉了 key，B 拿到了锁。随后续期请求才送达。",
		},
		note:      text{"gets a yes from acquire; the course lets A's renewal arrive before B goes in", "的 acquire 返回了成功，先等 A 的续期有了结果再动手"},
		lateWrite: text{"renewal", "续期命令"},
		mistakes: []mistake{{
			shows:    twoHolders,
			happened: text{"A's renewal did not notice that the key was B's, so both went on working.", "A 续期时没发现 key 已经是 B 的，于是两边都在干活。"},
			hint: text{
				"Compare and extend in one Lua script, as release compares and deletes. A further argument becomes ARGV[2]:\n  EVAL script 1 key value ttl\nIf the key is not yours, renew must return 0, which stops the holder.",
				"像 release 那样，把比较和续期放进同一个 Lua 脚本。多传的参数在脚本里叫 ARGV[2]：\n  EVAL script 1 key value ttl\nkey 不是自己的，renew 就必须返回 0，持有者会随即停手。",
			},
		}},
	}},
}
