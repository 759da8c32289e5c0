<?php

declare(strict_types=1);

/** The lock could not be asked for or kept. The message starts with the reply's code, such as NOQUORUM. */
class RedlockError extends RuntimeException
{
}

/**
 * One lock, held through `redlock serve`. It needs PHP 8 and no extension.
 *
 * The lock lasts as long as this object's own connection, which is never shared or made again.
 * So it is released when the object is destroyed, the request ends or the process dies.
 */
final class Redlock
{
    /** How much longer than its wait an answer may take. It must be well above the server's --node-timeout. */
    private const PATIENCE_MS = 30_000;

    /** The fencing token, once the lock has been taken. */
    public ?int $token = null;

    /** @var resource|null */
    private $connection = null;

    public function __construct(private string $socket, private string $name, private int $ttlMs = 10_000)
    {
    }

    /** Returns false if somebody else still has the lock after $waitMs. With $permits, so many may hold it. */
    public function acquire(int $waitMs = 0, ?int $permits = null): bool
    {
        $options = $permits === null ? [] : ['PERMITS', $permits];
        return $this->take(['LOCK', $this->name, ...$options], $waitMs) !== null;
    }

    /**
     * Takes the lock for a job that is to succeed once in $keepMs. Returns false if the job is
     * done, and throws if somebody else is still at it after $waitMs. Call done() after a success.
     */
    public function acquireOnce(int $keepMs, int $waitMs = 0): bool
    {
        $reply = $this->take(['ONCE', $this->name, $keepMs], $waitMs);
        if ($reply === null) {
            throw new RedlockError("HELD somebody else is running $this->name");
        }
        return $reply !== 0;
    }

    /** Returns for how many milliseconds the work may go on. At 0 it must stop. */
    public function validMs(): int
    {
        $start = hrtime(true);
        $validMs = $this->askOrZero('VALID');
        $elapsedMs = (int) ceil((hrtime(true) - $start) / 1e6);
        return max(0, $validMs - $elapsedMs);
    }

    /** Records the job of acquireOnce() and releases. Returns false if the lock was lost; throws if the record may be missing. */
    public function done(): bool
    {
        try {
            return $this->ask(['DONE', $this->name]) === 1;
        } finally {
            $this->close();
        }
    }

    /** Returns whether the lock was held until now. It never throws, so it suits a finally block. */
    public function release(): bool
    {
        $held = $this->askOrZero('UNLOCK') === 1;
        $this->close();
        return $held;
    }

    private function take(array $command, int $waitMs): ?int
    {
        if ($this->connection !== null) {
            throw new LogicException("release $this->name before taking it again");
        }
        $this->token = null;
        $this->connection = @stream_socket_client("unix://$this->socket", $errno, $error) ?: null;
        if ($this->connection === null) {
            throw new RedlockError("CONNECTION cannot reach $this->socket: $error");
        }
        $reply = $this->ask([...$command, 'TTL', $this->ttlMs, 'WAIT', $waitMs], $waitMs);
        if ($reply) {
            $this->token = $reply;
        } else {
            $this->close();
        }
        return $reply;
    }

    private function askOrZero(string $command): int
    {
        try {
            return $this->ask([$command, $this->name]);
        } catch (RedlockError) {
            return 0;
        }
    }

    /** Returns a number, or null for nil. Anything else closes the connection, so no late reply is taken for the next. */
    private function ask(array $words, int $waitMs = 0): ?int
    {
        if ($this->connection === null) {
            throw new RedlockError("CONNECTION $this->name is not held");
        }
        $request = '*' . count($words) . "\r\n";
        foreach ($words as $word) {
            $request .= '$' . strlen((string) $word) . "\r\n$word\r\n";
        }
        stream_set_timeout($this->connection, intdiv(max(0, $waitMs) + self::PATIENCE_MS, 1000));
        @fwrite($this->connection, $request); // if it fails, so does the read
        $line = (string) @fgets($this->connection);
        if ($line === "\$-1\r\n") {
            return null;
        }
        if (preg_match('/^:(\d+)\r\n$/', $line, $number)) {
            return (int) $number[1];
        }
        $this->close();
        throw new RedlockError(str_starts_with($line, '-') ? trim(substr($line, 1)) : "CONNECTION no answer from $this->socket");
    }

    private function close(): void
    {
        $this->connection = null; // PHP closes a stream with its last reference
    }
}
