"""A solution for each level. Each is the one before it, with what the hint asks for.

Some other locks follow them. Its argument names the class to play; the default is the full solution.
"""
import re
import sys

import kit

RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0"
RENEW = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0"
RAISE = "if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end return 1"


class Level1:
    def __init__(self, nodes, key, ttl_ms):
        self.nodes, self.key, self.ttl_ms = nodes, key, ttl_ms
        self.value = "locked"

    def vote(self, ask):
        return self.ttl_ms if ask(self.nodes[0]) else 0

    def acquire(self):
        return self.vote(self.set)

    def release(self):
        self.vote(self.delete)

    def renew(self):
        return self.vote(self.extend)

    def set(self, node):
        return node.call("SET", self.key, self.value, "NX")

    def delete(self, node):
        return node.call("DEL", self.key)

    def extend(self, node):
        return False


class Level2(Level1):
    def set(self, node):
        return super().set(node) and node.call("PEXPIRE", self.key, self.ttl_ms)


class Level3(Level2):
    def set(self, node):
        return node.call("SET", self.key, self.value, "NX", "PX", self.ttl_ms)


class Level4(Level3):
    def acquire(self):
        self.value = kit.random_value()
        return super().acquire()

    def delete(self, node):
        return node.call("GET", self.key) == self.value and super().delete(node)


class Level5(Level4):
    def delete(self, node):
        return node.call("EVAL", RELEASE, 1, self.key, self.value)


class Level6(Level5):
    def vote(self, ask):
        start = kit.now_ms()
        return self.left_since(start) if self.agree(ask) else 0

    def agree(self, ask):
        return ask(self.nodes[0])

    def left_since(self, start):
        return self.ttl_ms - (kit.now_ms() - start) - self.ttl_ms // 100


class Level7(Level6):
    def extend(self, node):
        return node.call("PEXPIRE", self.key, self.ttl_ms)


class Level8(Level7):
    def extend(self, node):
        return node.call("EVAL", RENEW, 1, self.key, self.value, self.ttl_ms)


class Level9(Level8):
    def agree(self, ask):
        return sum(1 for node in self.nodes if ask(node)) > len(self.nodes) // 2


class Level10(Level9):
    def acquire(self):
        valid_ms = super().acquire()
        if valid_ms <= 0:
            self.release()
        return valid_ms


class Level11(Level10):
    def set(self, node):
        return super().set(node) and self.is_old(node)

    def is_old(self, node):
        uptime = re.search(r"uptime_in_seconds:(\d+)", node.call("INFO", "server") or "")
        return uptime and (int(uptime[1]) - 1) * 1000 >= self.ttl_ms


class HighestCount(Level11):
    """Has tokens, but does not pass them on to the next majority."""

    token = 0

    def set(self, node):
        count = super().set(node) and node.call("INCR", "fencing-token")
        self.token = max(self.token, count or 0)
        return count


class Level12(HighestCount):
    def acquire(self):
        start = kit.now_ms()
        if super().acquire() <= 0:
            return 0
        if self.agree(lambda node: node.call("EVAL", RAISE, 1, "fencing-token", self.token)):
            return self.left_since(start)
        self.release()
        return 0


class HeadStart(HighestCount):
    """Finds node 3's count ahead, as when that node came of age first and counted the failed attempts."""

    def set(self, node):
        if node is self.nodes[2]:
            node.call("SET", "fencing-token", 30, "NX")
        return super().set(node)


class LooksThenSets(Level1):
    def set(self, node):
        return node.call("GET", self.key) is None and node.call("SET", self.key, self.value)


class NeverReleases(Level3):
    def release(self):
        pass


class ReadsFirst(Level3):
    """Is right, although its first command sets no key."""

    def set(self, node):
        return node.call("PING") and node.call("GET", self.key) is None and super().set(node)


class ReadsFirstThenExpires(Level2):
    def set(self, node):
        return node.call("PING") and super().set(node)


class TwoIsEnough(Level9):
    def agree(self, ask):
        return sum(1 for node in self.nodes if ask(node)) >= min(2, len(self.nodes))


class OneRenewalIsEnough(Level9):
    def renew(self):
        start = kit.now_ms()
        return self.left_since(start) if sum(self.extend(node) or 0 for node in self.nodes) else 0


class ReturnsTrue(Level1):
    def acquire(self):
        return True


class MistypesACommand(Level1):
    def release(self):
        print("about to release")
        self.nodes[0].call("DELETE", self.key)


kit.run(globals()[sys.argv[1] if len(sys.argv) > 1 else "Level12"])
