-- Records in the hash KEYS[1] that the master whose master_replid is ARGV[1] has ARGV[2] replicas.
-- It always writes, so that a WAIT can follow.
--
-- It returns the most replicas that this master has had, and whether an earlier master may still be
-- in use. The field `named` is the record of the last master on which a client that goes by a majority
-- of the Sentinels asked for a lock. That majority may not have heard of the failover. The doubt
-- ends when such a client comes here, or when all the other servers follow this one.

local function parse(record)
  local replid, count = string.match(record or '', '^(%x+):(%d+)$')
  return replid, tonumber(count)
end

local own_replid, replicas = ARGV[1], tonumber(ARGV[2])
local stored = redis.call('HMGET', KEYS[1], 'replicas', 'named')
local replid, most = parse(stored[1])
most = math.max(replicas, replid == own_replid and most or 0)

-- KEYS[2] never exists. A server whose memory is full lets a script go on once it has begun to write.
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[1], 'replicas', own_replid .. ':' .. most)

local named_replid, named_replicas = parse(stored[2])
local succeeds_named = named_replid ~= nil and named_replid ~= own_replid
if succeeds_named and replicas >= math.max(named_replicas, 1) then
  redis.call('HSET', KEYS[1], 'named', '')
  succeeds_named = false
end
return most .. ' ' .. tostring(succeeds_named)
