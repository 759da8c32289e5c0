-- Records in the hash KEYS[1] that the master whose master_replid is ARGV[1] has ARGV[2] replicas.
-- ARGV[3] lists those that are online. ARGV[4] is the address that a majority of the Sentinels give
-- for it, or empty if the caller cannot ask them. It always writes, so that a WAIT can follow.
--
-- It returns the most replicas that this master has had, and whether an earlier master may still be
-- in use. The field `named` is the record of the last master on which a client that goes by a majority
-- of the Sentinels asked for a lock. That majority may not have heard of the failover. The doubt
-- ends when such a client comes here, or when all the other servers of that record follow this one.

local function parse(record)
  local replid, most, address, replicas = string.match(record or '', '^(%x+):(%d+) ?(%S*) ?(.*)$')
  return replid and {replid = replid, most = tonumber(most), address = address, replicas = replicas}
end

-- count_among counts the addresses of one list that are in another.
local function count_among(list, others)
  local count = 0
  for address in string.gmatch(list, '%S+') do
    if string.find(' ' .. others .. ' ', ' ' .. address .. ' ', 1, true) then
      count = count + 1
    end
  end
  return count
end

local online = ARGV[3]
local stored = redis.call('HMGET', KEYS[1], 'replicas', 'named')
local own, named = parse(stored[1]), parse(stored[2])
if not own or own.replid ~= ARGV[1] then
  own = {replid = ARGV[1], most = 0, address = '', replicas = online}
end
own.most = math.max(own.most, tonumber(ARGV[2]))
if count_among(online, online) == own.most then -- otherwise one is away, and stays listed
  own.replicas = online
end
if ARGV[4] ~= '' then
  own.address = ARGV[4]
end
local record = own.replid .. ':' .. own.most .. ' ' .. own.address .. ' ' .. own.replicas

-- KEYS[2] never exists. A server whose memory is full lets a script go on once it has begun to write.
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[1], 'replicas', record)

if named and named.replid == own.replid then
  redis.call('HSET', KEYS[1], 'named', record)
elseif named and count_among(online, named.address .. ' ' .. named.replicas) < named.most then
  return own.most .. ' true'
elseif named then
  redis.call('HSET', KEYS[1], 'named', '')
end
return own.most .. ' false'
