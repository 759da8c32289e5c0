<?php
// Connects lock.php to `redlock-demo learn`. No level needs a change here.
// 这个文件把 lock.php 接到 `redlock-demo learn` 上，哪一关都不用改它。

const NODE_TIMEOUT_S = 5;

// The course reads stdout, so warnings and the lock's own output go to stderr.
ini_set('display_errors', 'stderr');
ini_set('log_errors', '0');
ob_start(function (string $output): string {
    fwrite(STDERR, $output);
    return '';
}, 1);

function now_ms(): int
{
    return intdiv(hrtime(true), 1_000_000);
}

function random_value(): string
{
    return bin2hex(random_bytes(16));
}

class NodeDown extends Exception
{
}

// One Redis server.
class Node
{
    /** @var resource|false */
    private $socket = false;

    public function __construct(private string $address)
    {
    }

    public function call(string|int|float ...$command): string|int|array|null
    {
        $request = '*' . count($command) . "\r\n";
        foreach ($command as $word) {
            $request .= '$' . strlen((string) $word) . "\r\n$word\r\n";
        }
        try {
            $this->socket = $this->socket ?: $this->connect();
            @fwrite($this->socket, $request); // if this fails, so does the read
            return $this->read($command);
        } catch (NodeDown) {
            $this->socket = false;
            return null;
        }
    }

    private function connect()
    {
        $socket = @stream_socket_client("tcp://$this->address", timeout: NODE_TIMEOUT_S) ?: throw new NodeDown();
        stream_set_timeout($socket, NODE_TIMEOUT_S);
        return $socket;
    }

    private function read(array $command): string|int|array|null
    {
        $line = @fgets($this->socket) ?: throw new NodeDown();
        $rest = substr($line, 1, -2);
        $number = (int) $rest;
        return match (true) {
            $line[0] === '-' => throw new RuntimeException(
                'Redis refused ' . json_encode($command) . ": $rest"
                . "\nRedis 拒绝了这条命令，原因见上一行。"
            ),
            $line[0] === '+' => $rest,
            $line[0] === ':' => $number,
            $number < 0 => null,
            $line[0] === '*' => array_map(fn () => $this->read($command), array_fill(0, $number, null)),
            default => substr(stream_get_contents($this->socket, $number + 2), 0, -2),
        };
    }
}

function kit_send(array $message): void
{
    fwrite(STDOUT, json_encode($message) . "\n");
}

function kit_quit(string ...$lines): void
{
    fwrite(STDERR, implode("\n", $lines) . "\n");
    exit(1);
}

function kit_milliseconds(object $lock, string $method): int|float
{
    $result = $lock->$method();
    if (!is_int($result) && !is_float($result)) {
        kit_quit(
            "$method returned " . var_export($result, true) . '. It must return a number of milliseconds, or 0.',
            "$method 返回了 " . var_export($result, true) . '。它必须返回毫秒数，或者 0。',
        );
    }
    return $result;
}

// Renews until the next request comes, or the lease is lost.
function kit_watchdog(object $lock, int $intervalMs): void
{
    while (true) {
        $input = [STDIN];
        $none = null;
        if (stream_select($input, $none, $none, intdiv($intervalMs, 1000), $intervalMs % 1000 * 1000) !== 0) {
            return;
        }
        $validMs = kit_milliseconds($lock, 'renew');
        if ($validMs <= 0) {
            kit_send(['event' => 'lost']);
            return;
        }
        kit_send(['event' => 'renewed', 'valid_ms' => $validMs]);
    }
}

function run(string $lockClass): void
{
    if (stream_isatty(STDIN)) {
        kit_quit(
            "Play this lock with: redlock-demo learn --exec 'php {$_SERVER['argv'][0]}'",
            "请用这条命令闯关：redlock-demo learn --exec 'php {$_SERVER['argv'][0]}' --lang zh",
        );
    }
    $settings = json_decode(fgets(STDIN), true);
    $nodes = array_map(fn (string $address) => new Node($address), $settings['addrs']);
    kit_send(['id' => $settings['id'], 'ok' => true]);
    while ($line = fgets(STDIN)) {
        $request = json_decode($line, true);
        if ($request['op'] === 'release') {
            $lock->release();
            kit_send(['id' => $request['id'], 'ok' => true]);
            continue;
        }
        $lock = new $lockClass($nodes, $request['name'], $settings['ttl_ms']);
        $validMs = kit_milliseconds($lock, 'acquire');
        if ($validMs <= 0) {
            kit_send(['id' => $request['id'], 'held' => true]);
            continue;
        }
        kit_send(['id' => $request['id'], 'ok' => true, 'valid_ms' => $validMs, 'token' => $lock->token ?? 0]);
        if ($settings['renew']) {
            kit_watchdog($lock, intdiv($settings['ttl_ms'], 3));
        }
    }
}
