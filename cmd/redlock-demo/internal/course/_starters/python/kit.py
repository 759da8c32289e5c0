"""Connects lock.py to `redlock-demo learn`. No level needs a change here."""
# 这个文件把 lock.py 接到 `redlock-demo learn` 上，哪一关都不用改它。
import json
import os
import select
import socket
import sys
import time

NODE_TIMEOUT_S = 5

# The course reads stdout, so the lock's own printing goes to stderr.
_course, sys.stdout = sys.stdout, sys.stderr


def now_ms():
    return int(time.monotonic() * 1000)


def random_value():
    return os.urandom(16).hex()


class RedisError(Exception):
    pass


class Node:
    """One Redis server."""

    def __init__(self, address):
        host, port = address.rsplit(":", 1)
        self._address = (host, int(port))
        self._stream = None

    def call(self, *command):
        request = b"*%d\r\n" % len(command)
        for word in command:
            encoded = word if isinstance(word, bytes) else str(word).encode()
            request += b"$%d\r\n%s\r\n" % (len(encoded), encoded)
        try:
            if self._stream is None:
                self._stream = socket.create_connection(self._address, NODE_TIMEOUT_S).makefile("rwb")
            self._stream.write(request)
            self._stream.flush()
            return self._read(command)
        except OSError:
            self._stream = None
            return None

    def _read(self, command):
        line = self._stream.readline().decode()
        if not line:
            raise ConnectionError
        kind, rest = line[0], line[1:-2]
        if kind == "-":
            raise RedisError(
                f"Redis refused {command}: {rest}"
                "\nRedis 拒绝了这条命令，原因见上一行。"
            )
        if kind == "+":
            return rest
        number = int(rest)
        if kind == ":":
            return number
        if number < 0:
            return None
        if kind == "*":
            return [self._read(command) for _ in range(number)]
        return self._stream.read(number + 2)[:-2].decode(errors="replace")


def _send(**message):
    print(json.dumps(message), file=_course, flush=True)


def _milliseconds(method):
    result = method()
    if type(result) not in (int, float):
        sys.exit(
            f"{method.__name__} returned {result!r}. It must return a number of milliseconds, or 0."
            f"\n{method.__name__} 返回了 {result!r}。它必须返回毫秒数，或者 0。"
        )
    return result


def _watchdog(lock, interval_s):
    """Renews until the next request comes, or the lease is lost."""
    while not select.select([sys.stdin], [], [], interval_s)[0]:
        valid_ms = _milliseconds(lock.renew)
        if valid_ms <= 0:
            _send(event="lost")
            return
        _send(event="renewed", valid_ms=valid_ms)


def run(new_lock):
    if sys.stdin.isatty():
        sys.exit(
            f"Play this lock with: redlock-demo learn --exec 'python3 {sys.argv[0]}'"
            f"\n请用这条命令闯关：redlock-demo learn --exec 'python3 {sys.argv[0]}' --lang zh"
        )
    settings = json.loads(sys.stdin.readline())
    nodes = [Node(address) for address in settings["addrs"]]
    _send(id=settings["id"], ok=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] == "release":
            lock.release()
            _send(id=request["id"], ok=True)
            continue
        lock = new_lock(nodes, request["name"], settings["ttl_ms"])
        valid_ms = _milliseconds(lock.acquire)
        if valid_ms <= 0:
            _send(id=request["id"], held=True)
            continue
        _send(id=request["id"], ok=True, valid_ms=valid_ms, token=int(getattr(lock, "token", 0)))
        if settings["renew"]:
            _watchdog(lock, settings["ttl_ms"] / 1000 / 3)
