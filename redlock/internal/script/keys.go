package script

import (
	"hash/crc32"
	"strconv"
	"strings"
)

// Everything in this file is stored format: all clients, of any release, must agree on it.

// Reserved follows the prefix in every key that is not a user's lock.
const Reserved = "__redlock__"

// Marks is the number of token marks per node. Names share them, so nothing stays behind per name.
const Marks = 4096

// MarkOf says which token mark guards a key.
func MarkOf(key string) uint16 { return uint16(crc32.ChecksumIEEE([]byte(key)) % Marks) }

// PermitHead follows the prefix in the key of a permit. The name, a colon and the permit's number come next.
const PermitHead = Reserved + ":permit:"

// Stem is the key of a name's permits, but for the number.
func Stem(prefix, name string) string { return prefix + PermitHead + name + ":" }

// StemOf takes the number off the key of a permit.
func StemOf(key string) string { return key[:strings.LastIndexByte(key, ':')+1] }

// Keyspace names the keys of one vote.
type Keyspace struct {
	prefix string
	// base is the prefix and, in a Cluster, a hash tag.
	base, meta string
}

// NewKeyspace returns the keys of a server of its own.
func NewKeyspace(prefix string) Keyspace { return Keyspace{prefix, prefix, prefix + Reserved} }

// HashSlots is the number of hash slots in a Redis Cluster.
const HashSlots = 16384

// ClusterKeyspace returns keys that all lie in one hash slot. Their tag is the lowest
// decimal number that hashes to it.
func ClusterKeyspace(prefix string, hashSlot int) Keyspace {
	n := 0
	for int(crc16(strconv.Itoa(n)))%HashSlots != hashSlot {
		n++
	}
	base := prefix + "{" + strconv.Itoa(n) + "}"
	return Keyspace{prefix, base, base + Reserved}
}

// crc16 is the XMODEM variant, as in the Cluster specification.
func crc16(text string) uint16 {
	var sum uint16
	for i := range len(text) {
		sum ^= uint16(text[i]) << 8
		for range 8 {
			sum = sum<<1 ^ 0x1021*(sum>>15)
		}
	}
	return sum
}

func (k Keyspace) tagged() bool { return len(k.base) > len(k.prefix) }

// Meta is the hash that has the marker, the token marks and the ledger.
func (k Keyspace) Meta() string { return k.meta }

// Lock is what the node calls a request's key.
func (k Keyspace) Lock(key string) string { return k.base + key[len(k.prefix):] }

// Record is the key that says that the job under key is done.
func (k Keyspace) Record(key string) string { return k.meta + ":done:" + k.Lock(key) }

// Records is the hash that has the ledger entries of all records.
func (k Keyspace) Records() string { return k.meta + ":records" }

// EntryHead goes before a key to make the field of its ledger entry.
const EntryHead = "="

// Channel carries a locker's wake-ups.
func (k Keyspace) Channel(locker string) string { return k.meta + ":wake:" + locker }

// RequestKey undoes [Keyspace.Lock].
func (k Keyspace) RequestKey(stored string) (key string, ok bool) {
	name, ok := strings.CutPrefix(stored, k.base)
	return k.prefix + name, ok
}

// ParseWakeUp reads a message from [Keyspace.Channel].
func (k Keyspace) ParseWakeUp(payload string) (key string, called Ticket, ok bool) {
	const ticketDigits = 16
	if len(payload) <= ticketDigits {
		return "", 0, false
	}
	arrival, err := strconv.ParseInt(payload[:ticketDigits], 10, 64)
	key, ok = k.RequestKey(payload[ticketDigits:])
	return key, Ticket(arrival), ok && err == nil
}
