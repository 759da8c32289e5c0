# Edit acquire, release and renew. You need not open kit.py, which gives you:
# 要改的只有 acquire、release 和 renew。kit.py 不用看，它提供了：
#
#   node.call("SET", key, "x")  sends any Redis command. The reply is a str or an int,
#                               or None for Redis's nil and for a node that is down.
#                               发送任意 Redis 命令。回复是 str 或 int；nil 或节点宕机时是 None。
#   kit.now_ms()                milliseconds on a clock that never jumps
#                               不会跳变的时钟，单位是毫秒
#   kit.random_value()          a string that nobody else will draw
#                               一个不会和别人重复的随机字符串
#
# What you print is shown when a level fails.
# 关卡未通过时，会显示你 print 的内容。
import kit


class Lock:
    # Each attempt to take the lock gets a new Lock.
    # 每次尝试加锁，都会新建一个 Lock。nodes 里有一台 Redis，从第 9 关起有五台。token 到第 12 关才用。
    def __init__(self, nodes, key, ttl_ms):
        self.nodes = nodes  # one Redis server, or five from level 9 on
        self.key = key
        self.ttl_ms = ttl_ms
        self.token = 0  # for level 12

    # Try once. Return for how many milliseconds the holder may work, or 0 if it may not.
    # 只试一次。返回持有者可以工作多少毫秒；没拿到锁就返回 0。
    def acquire(self):
        self.nodes[0].call("SET", self.key, "locked")
        return self.ttl_ms

    # Called when the holder is done, or has lost the lock.
    # 持有者干完活或丢了锁之后调用。
    def release(self):
        self.nodes[0].call("DEL", self.key)

    # From level 7 on, called at each third of the TTL. Return what acquire would; 0 stops the holder.
    # 从第 7 关起，每过三分之一个 TTL 调用一次。返回值同 acquire；返回 0，持有者就停手。
    def renew(self):
        return 0


kit.run(Lock)
