-- Reports the marker that the next acquire would find or stamp, why the node would refuse
-- a write, and the commands that the user may not run. It writes nothing.
-- KEYS[2] is a lock key, KEYS[3] one that never exists, and ARGV[9] a wake-up channel.

local lock, line, channel = KEYS[2], META .. ':line:' .. KEYS[2], ARGV[9]
local needed = {
  {'evalsha', 'x', '0'}, {'eval', 'x', '0'}, {'time'},
  {'set', lock, 'x'}, {'get', lock}, {'mget', lock}, {'del', lock}, {'pexpire', lock, '1'}, {'pttl', lock},
  {'exists', line}, {'hmget', META, 'x'}, {'hset', META, 'x', 'x'}, {'hdel', META, 'x'}, {'hscan', META, '0'},
  {'zadd', line, '0', 'x'}, {'zrange', line, '0', '0'}, {'zrem', line, 'x'}, {'zremrangebyrank', line, '0', '0'},
  {'publish', channel, 'x'}, {'subscribe', channel},
}

local denied = {}
for _, command in ipairs(needed) do
  -- A server that only imitates Redis may have no acl_check_cmd; nothing is reported there.
  local known, allowed = pcall(function() return redis.acl_check_cmd(unpack(command)) end)
  if known and not allowed then
    denied[#denied + 1] = command[1]
  end
end

local message = use('operations').message
local ok, marker = pcall(function()
  use('marker').read()
  use('settings').check()
  return use('marker').describe()
end)
local writable, refusal = pcall(call, 'SET', KEYS[3], '', 'XX')
return table.concat({ok and marker or '!' .. message(marker), writable and '' or message(refusal), table.concat(denied, ' ')}, '\n')
