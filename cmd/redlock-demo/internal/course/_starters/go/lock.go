package main

// Edit Acquire, Release and Renew. You need not open kit.go, which gives you:
// 要改的只有 Acquire、Release 和 Renew。kit.go 不用看，它提供了：
//
//	node.Call("SET", key, "x")  sends any Redis command. The reply is a string, such as "OK"
//	                            or "1", or "" for Redis's nil and for a node that is down.
//	                            发送任意 Redis 命令。回复是字符串，如 "OK"、"1"；nil 或节点宕机时是 ""。
//	NowMs()                     milliseconds on a clock that never jumps
//	                            不会跳变的时钟，单位是毫秒
//	RandomValue()               a string that nobody else will draw
//	                            一个不会和别人重复的随机字符串
//
// What you print is shown when a level fails.
// 关卡未通过时，会显示你打印的内容。

// Lock is new for each attempt to take the lock. Add the fields that you need.
// 每次尝试加锁，都会新建一个 Lock。需要什么字段就自己加。
// Nodes 里有一台 Redis，从第 9 关起有五台。Token 到第 12 关才用。
type Lock struct {
	Nodes []*Node // one Redis server, or five from level 9 on
	Key   string
	TTLMs int
	Token int // for level 12
}

// Acquire tries once. It returns for how many milliseconds the holder may work, or 0 if it may not.
// 只试一次。返回持有者可以工作多少毫秒；没拿到锁就返回 0。
func (l *Lock) Acquire() int {
	l.Nodes[0].Call("SET", l.Key, "locked")
	return l.TTLMs
}

// Release is called when the holder is done, or has lost the lock.
// 持有者干完活或丢了锁之后调用。
func (l *Lock) Release() {
	l.Nodes[0].Call("DEL", l.Key)
}

// Renew is called at each third of the TTL, from level 7 on. It returns what Acquire would; 0 stops the holder.
// 从第 7 关起，每过三分之一个 TTL 调用一次。返回值同 Acquire；返回 0，持有者就停手。
func (l *Lock) Renew() int {
	return 0
}
