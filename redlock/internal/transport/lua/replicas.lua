-- Records in the hash KEYS[1] that the master whose master_replid is ARGV[1] has ARGV[2] replicas,
-- and returns the most that it has had. It always writes, so that a WAIT can follow.

local replid, most = string.match(redis.call('HMGET', KEYS[1], 'replicas')[1] or '', '^(%x+):(%d+)$')
most = math.max(tonumber(ARGV[2]), replid == ARGV[1] and tonumber(most) or 0)

-- KEYS[2] never exists. A server whose memory is full lets a script go on once it has begun to write.
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[1], 'replicas', ARGV[1] .. ':' .. most)
return tostring(most)
