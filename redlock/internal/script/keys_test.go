package script

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The literals in this file are what released versions store. Add to them, and never change them.

func TestKeysOfFormat1(t *testing.T) {
	k := NewKeyspace("lock:")
	assert.Equal(t, "lock:order:7", k.Lock("lock:order:7"))
	assert.Equal(t, "lock:__redlock__", k.Meta())
	assert.Equal(t, "lock:__redlock__:done:lock:job", k.Record("lock:job"))
	assert.Equal(t, "lock:__redlock__:wake:0123456789abcdef", k.Channel("0123456789abcdef"))
	assert.EqualValues(t, 2965, MarkOf("lock:order:7"))

	var call Call
	renewal := &Request{Op: Renew, Key: "lock:order:7", Value: "000102030405060708090a0b0c0d0e0f:web-1:42"}
	(&Client{Keyspace: k}).Encode(&call, Batch{Requests: []*Request{renewal}})
	assert.Equal(t, "lock:__redlock__:revoked:5d4c1e62fd7c2986a3f4f596ea1888b5304511aa:lock:order:7", call.Keys[2])
}

func TestKeysInACluster(t *testing.T) {
	require.EqualValues(t, 0x31c3, crc16("123456789"), "the example of the Cluster specification")
	for slot, tag := range map[int]string{2730: "{21418}", 8192: "{8209}", 13653: "{16418}", 0: "{3560}", 16383: "{39296}"} {
		k := ClusterKeyspace("lock:", slot)
		assert.Equal(t, "lock:"+tag+"__redlock__", k.Meta())
		assert.Equal(t, "lock:"+tag+"{a}", k.Lock("lock:{a}"))
		assert.Equal(t, "lock:"+tag+"__redlock__:done:lock:"+tag+"job", k.Record("lock:job"))
	}
}

func TestAWakeUpNamesItsTicketAndKey(t *testing.T) {
	for payload, k := range map[string]Keyspace{
		"1798226400000000lock:job":       NewKeyspace("lock:"),
		"1798226400000000lock:{8209}job": ClusterKeyspace("lock:", 8192),
	} {
		key, called, ok := k.ParseWakeUp(payload)
		require.True(t, ok)
		assert.Equal(t, "lock:job", key)
		assert.EqualValues(t, 1798226400000000, called)
	}
	for _, payload := range []string{"", "1798226400000000", "179822640000000xlock:job", "1798226400000000other:job"} {
		_, _, ok := NewKeyspace("lock:").ParseWakeUp(payload)
		assert.False(t, ok, "%q", payload)
	}
}
