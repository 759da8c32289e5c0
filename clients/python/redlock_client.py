"""One lock, held through `redlock serve`. It needs Python 3.8 and no package."""

import math
import re
import socket
import time

# How much longer than its wait an answer may take. It must be well above the server's --node-timeout.
PATIENCE_MS = 30_000


class RedlockError(Exception):
    """The lock could not be asked for or kept. The message starts with the reply's code, such as NOQUORUM."""


class Redlock:
    """The lock lasts as long as this object's own connection, which is never shared or made again.

    So it is released when the object is destroyed or the process dies. Give each thread its own object.
    """

    def __init__(self, socket_path, name, ttl_ms=10_000):
        self.token = None  # the fencing token, once the lock has been taken
        self._path = socket_path
        self._name = name
        self._ttl_ms = ttl_ms
        self._connection = None

    def acquire(self, wait_ms=0, permits=None):
        """Returns False if somebody else still has the lock after wait_ms. With permits, so many may hold it."""
        options = [] if permits is None else ["PERMITS", permits]
        return self._take(["LOCK", self._name, *options], wait_ms) is not None

    def acquire_once(self, keep_ms, wait_ms=0):
        """Takes the lock for a job that is to succeed once in keep_ms. Call done() after a success.

        Returns False if the job is done, and raises if somebody else is still at it after wait_ms.
        """
        reply = self._take(["ONCE", self._name, keep_ms], wait_ms)
        if reply is None:
            raise RedlockError(f"HELD somebody else is running {self._name}")
        return reply != 0

    def valid_ms(self):
        """Returns for how many milliseconds the work may go on. At 0 it must stop."""
        start = time.monotonic()
        valid_ms = self._ask_or_zero("VALID")
        elapsed_ms = math.ceil((time.monotonic() - start) * 1000)
        return max(0, valid_ms - elapsed_ms)

    def done(self):
        """Records the job of acquire_once() and releases.

        Returns False if the lock was lost, and raises if the record may be missing.
        """
        try:
            return self._ask(["DONE", self._name]) == 1
        finally:
            self._close()

    def release(self):
        """Returns whether the lock was held until now. It never raises, so it suits a finally block."""
        held = self._ask_or_zero("UNLOCK") == 1
        self._close()
        return held

    def _take(self, command, wait_ms):
        if self._connection is not None:
            raise RuntimeError(f"release {self._name} before taking it again")
        self.token = None
        self._connection = socket.socket(socket.AF_UNIX)
        try:
            self._connection.connect(str(self._path))
        except OSError as error:
            self._close()
            raise RedlockError(f"CONNECTION cannot reach {self._path}: {error}") from error
        reply = self._ask([*command, "TTL", self._ttl_ms, "WAIT", wait_ms], wait_ms)
        if reply:
            self.token = reply
        else:
            self._close()
        return reply

    def _ask_or_zero(self, command):
        try:
            return self._ask([command, self._name])
        except RedlockError:
            return 0

    def _ask(self, words, wait_ms=0):
        """Returns a number, or None for nil. Anything else closes the connection, so no late reply is taken for the next."""
        if self._connection is None:
            raise RedlockError(f"CONNECTION {self._name} is not held")
        try:
            return _parse(self._exchange(words, wait_ms))
        except OSError as error:
            self._close()
            raise RedlockError(f"CONNECTION no answer from {self._path}: {error}") from error
        except BaseException:  # also Ctrl-C, or a timeout that a signal handler raises
            self._close()
            raise

    def _exchange(self, words, wait_ms):
        request = b"*%d\r\n" % len(words)
        for word in words:
            data = word if isinstance(word, bytes) else str(word).encode()
            request += b"$%d\r\n%s\r\n" % (len(data), data)
        self._connection.settimeout((max(0, wait_ms) + PATIENCE_MS) / 1000)
        self._connection.sendall(request)
        with self._connection.makefile("rb") as replies:
            return replies.readline()

    def _close(self):
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _parse(line):
    if line == b"$-1\r\n":
        return None
    if re.fullmatch(rb":\d+\r\n", line):
        return int(line[1:])
    if line.startswith(b"-"):
        raise RedlockError(line[1:].decode(errors="replace").strip())
    raise ConnectionError("the connection has ended")
