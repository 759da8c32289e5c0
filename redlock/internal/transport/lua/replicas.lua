-- Records in the hash KEYS[1] that the master whose master_replid is ARGV[1] has ARGV[2] replicas.
-- ARGV[3] lists those that are online. ARGV[4] is the address that a majority of the Sentinels give
-- for it, or empty if the caller cannot ask them. It always writes, so that a WAIT can follow.
--
-- It returns the most replicas that this master has had, and whether an earlier master may still be
-- in use. The field `named` is the record of the last master on which a client that goes by a majority
-- of the Sentinels asked for a lock. That majority may not have heard of the failover. The doubt
-- ends when such a client comes here, or when all the other servers of that record follow this one.

-- parse returns a record's master_replid, its count of replicas, and the addresses of the whole group.
local function parse(record)
  local replid, count, members = string.match(record or '', '^(%x+):(%d+) ?(.*)$')
  return replid, tonumber(count), members
end

local own_replid, online, own_address = ARGV[1], ARGV[3], ARGV[4]
local stored = redis.call('HMGET', KEYS[1], 'replicas', 'named')
local replid, most, members = parse(stored[1])
if replid ~= own_replid then
  most, members = 0, ''
end
most = math.max(most, tonumber(ARGV[2]))
if own_address ~= '' then
  members = own_address .. ' ' .. online
end

-- KEYS[2] never exists. A server whose memory is full lets a script go on once it has begun to write.
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[1], 'replicas', own_replid .. ':' .. most .. ' ' .. members)

local named_replid, named_replicas, named_members = parse(stored[2])
if named_replid == nil or named_replid == own_replid then
  return most .. ' false'
end
local followers = 0
for address in string.gmatch(online, '%S+') do
  if string.find(' ' .. named_members .. ' ', ' ' .. address .. ' ', 1, true) then
    followers = followers + 1
  end
end
if followers < named_replicas then
  return most .. ' true'
end
redis.call('HSET', KEYS[1], 'named', '')
return most .. ' false'
