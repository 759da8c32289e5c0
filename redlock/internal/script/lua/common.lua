-- What every call needs. encode.go describes KEYS and ARGV.
--
-- Redis builds a script's functions anew on each call. So only the path of a free lock is built
-- every time: this file, lock.lua and main.lua. A file in parts/ is built when use('NAME') first
-- asks for it, and returns its functions as a table. script.go puts the files together.
--
-- Growing a table costs a call with one request as much as a command does. So on that path a
-- table starts with as many places as one request fills.
--
-- What changes during a call lives in a table: after a caught error, the Lua of miniredis and of
-- the simulator stops sharing plain local variables with functions. That Lua also gets
-- `x = y and x` wrong, so write an `if`.

local KEYS, ARGV = KEYS, ARGV
local call, find, unpack = redis.call, string.find, unpack
local use

local META = KEYS[1] -- one hash: the marker, the token marks and the ledger
local LOCKER = ARGV[1]
local WALL = ARGV[3] + 0 -- the caller's time of day, in ms
local YES, NO, ABSTAIN = '1', '0', '-4'

-- An operation takes a run: `count` requests that share `ttl`, `ticket`, `value`, `proposal` and
-- `permits`. Request i, from 0, has its keys at KEYS[key_at + i * key_step], its arguments at
-- ARGV[arg_at + i * arg_step], and its reply at replies[reply_at + i].
-- Any request may run twice, and late.
local replies = {false, false}

-- node is what this call has learned of the server: `time`, `now` in µs and `ms` from read_clock,
-- `checked` from check_node, and from parts/marker.lua all that is unusual.
local node = {time = false, now = false, ms = false, checked = false}

local function read_clock()
  if not node.time then
    node.time = call('TIME')
    node.now = node.time[1] * 1000000 + node.time[2]
    node.ms = (node.now - node.now % 1000) / 1000
  end
end

-- Redis's Lua rounds 16-digit numbers in tostring and in concatenation.
local function digits(n)
  return string.format('%.0f', n)
end

-- check_node comes before every vote. A client that has lately seen this node vote names the
-- marker that it saw. Every restart and promotion changes master_replid, and every wipe the
-- marker's id, so while both are the same there is nothing new to learn.
local function check_node()
  if node.checked then
    return
  end
  read_clock()
  local seen_id, seen_replid = ARGV[7], ARGV[8]
  local replication = seen_id ~= '' and redis.pcall('INFO', 'replication')
  local same_master = type(replication) == 'string' and find(replication, 'role:master', 1, true)
    and find(replication, 'master_replid:' .. seen_replid, 1, true)
  local stored = same_master and call('HMGET', META, 'id', 'format')
  if not (stored and stored[1] == seen_id and stored[2] == '1') then
    use('marker').check()
  end
  node.checked = true
end

-- turned_away answers a whole run that must be sent again. Either the client has yet to confirm
-- this server, or the run was held up on its way and would start a TTL that nobody uses. If it
-- is this node's clock that jumped, the client sees so in the reply.
local function turned_away(run)
  check_node()
  local sent, node_timeout = ARGV[4] + 0, ARGV[5] + 0
  local late = run.ttl ~= '0' and sent > 0 and node.now - sent > math.min(node_timeout, run.ttl * 1000)
  local reply = node.unconfirmed and '-3' or late and '-2'
  for i = 0, reply and run.count - 1 or -1 do
    replies[run.reply_at + i] = reply
  end
  return reply
end

