<?php
// Edit acquire, release and renew. You need not open kit.php, which gives you:
// 要改的只有 acquire、release 和 renew。kit.php 不用看，它提供了：
//
//   $node->call('SET', $key, 'x')  sends any Redis command. The reply is a string or an int,
//                                  or null for Redis's nil and for a node that is down.
//                                  发送任意 Redis 命令。回复是字符串或整数；nil 或节点宕机时是 null。
//   now_ms()                       milliseconds on a clock that never jumps
//                                  不会跳变的时钟，单位是毫秒
//   random_value()                 a string that nobody else will draw
//                                  一个不会和别人重复的随机字符串
//
// What you echo is shown when a level fails.
// 关卡未通过时，会显示你 echo 的内容。
require __DIR__ . '/kit.php';

class Lock
{
    // For level 12.
    // 到第 12 关才用。
    public int $token = 0;

    // Each attempt to take the lock gets a new Lock. $nodes has one Redis server, or five from level 9 on.
    // 每次尝试加锁，都会新建一个 Lock。$nodes 里有一台 Redis，从第 9 关起有五台。
    public function __construct(private array $nodes, private string $key, private int $ttlMs)
    {
    }

    // Try once. Return for how many milliseconds the holder may work, or 0 if it may not.
    // 只试一次。返回持有者可以工作多少毫秒；没拿到锁就返回 0。
    public function acquire()
    {
        $this->nodes[0]->call('SET', $this->key, 'locked');
        return $this->ttlMs;
    }

    // Called when the holder is done, or has lost the lock.
    // 持有者干完活或丢了锁之后调用。
    public function release()
    {
        $this->nodes[0]->call('DEL', $this->key);
    }

    // From level 7 on, called at each third of the TTL. Return what acquire would; 0 stops the holder.
    // 从第 7 关起，每过三分之一个 TTL 调用一次。返回值同 acquire；返回 0，持有者就停手。
    public function renew()
    {
        return 0;
    }
}

run(Lock::class);
