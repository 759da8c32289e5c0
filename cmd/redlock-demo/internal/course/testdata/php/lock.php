<?php
// A lock that passes every level.
require __DIR__ . '/kit.php';

class Lock
{
    private const RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";
    private const RENEW = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0";
    private const RAISE = "if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end return 1";

    public int $token = 0;
    private string $value;

    public function __construct(private array $nodes, private string $key, private int $ttlMs)
    {
        $this->value = random_value();
    }

    public function acquire()
    {
        $start = now_ms();
        $won = $this->majority(fn ($node) => $this->grants($node))
            && $this->majority(fn ($node) => $node->call('EVAL', self::RAISE, 1, 'fencing-token', $this->token));
        if ($won && $this->leftSince($start) > 0) {
            return $this->leftSince($start);
        }
        $this->release();
        return 0;
    }

    public function release()
    {
        $this->majority(fn ($node) => $node->call('EVAL', self::RELEASE, 1, $this->key, $this->value));
    }

    public function renew()
    {
        $start = now_ms();
        $won = $this->majority(fn ($node) => $node->call('EVAL', self::RENEW, 1, $this->key, $this->value, $this->ttlMs));
        return $won ? $this->leftSince($start) : 0;
    }

    private function grants(Node $node): bool
    {
        if (!$node->call('SET', $this->key, $this->value, 'NX', 'PX', $this->ttlMs) || !$this->isOld($node)) {
            return false;
        }
        $count = $node->call('INCR', 'fencing-token');
        $this->token = max($this->token, $count ?? 0);
        return $count !== null;
    }

    private function isOld(Node $node): bool
    {
        return preg_match('/uptime_in_seconds:(\d+)/', $node->call('INFO', 'server') ?? '', $uptime)
            && ($uptime[1] - 1) * 1000 >= $this->ttlMs;
    }

    private function majority(callable $ask): bool
    {
        return count(array_filter($this->nodes, $ask)) > count($this->nodes) / 2;
    }

    private function leftSince(int $start): int
    {
        return $this->ttlMs - (now_ms() - $start) - intdiv($this->ttlMs, 100);
    }
}

run(Lock::class);
