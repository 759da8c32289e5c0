-- The ledger.
--
-- Redis can forget a key that has an expiry and leave no trace: it evicts the key, its clock
-- jumps, or somebody deletes it. So each such key that bears on safety also has an entry: the
-- field '=KEY' of a hash that has no expiry. An entry is these, with a space between them:
--
--   ends     when it is over by the node's clock, in ms
--   wall     the same by the time of day of the client that wrote it
--   ttl      the longest that it was to last, in ms
--   doubted  when the node's clock first said that it was over while a caller's did not, or 0
--   hops     how often the lease was handed over
--   token, value

local ledger = {DOUBT = true}

function ledger.parse(text)
  local ends, wall, ttl, doubted, hops, token, value = string.match(text or '', '^(%-?%d+) (%-?%d+) (%d+) (%d+) (%d+) (%d+) (.*)$')
  return ends and {ends = ends + 0, wall = wall + 0, ttl = ttl + 0, doubted = doubted + 0, hops = hops + 0, token = token, value = value}
end

local function format_times(e)
  return e.ends .. ' ' .. e.wall .. ' ' .. e.ttl .. ' ' .. e.doubted
end

function ledger.format(e)
  return format_times(e) .. ' ' .. e.hops .. ' ' .. e.token .. ' ' .. e.value
end

function ledger.read(hash, key)
  return ledger.parse(call('HMGET', hash, '=' .. key)[1])
end

function ledger.write(hash, key, entry)
  call('HSET', hash, '=' .. key, ledger.format(entry))
end

-- new returns an entry that lasts `ttl` ms from now, and ends no sooner than `earlier`, if given.
function ledger.new(ttl, value, earlier)
  read_clock()
  local e = {ends = node.ms + ttl, wall = WALL + ttl, ttl = ttl + 0, doubted = 0, hops = 0, token = '0', value = value}
  if earlier then
    e.ends, e.wall, e.ttl = math.max(e.ends, earlier.ends), math.max(e.wall, earlier.wall), math.max(e.ttl, earlier.ttl)
  end
  return e
end

-- renewer returns a function that gives the text of a lease's entry once it is renewed for `ttl` ms.
-- Reading and writing numbers would be most of a renewal's work. Leases that are renewed together
-- mostly had the same times before, so the new times are worked out once for each such group.
function ledger.renewer(ttl)
  local times_after = {}
  return function(text, value, token, hops)
    local before, holder = string.match(text or '', '^(%S+ %S+ %S+) %S+ %S+ %S+ (.*)$')
    if holder ~= value then
      before, text = '', nil
    end
    if not times_after[before] then
      times_after[before] = format_times(ledger.new(ttl, value, ledger.parse(text)))
    end
    return times_after[before] .. ' ' .. hops .. ' ' .. token .. ' ' .. value
  end
end

-- time_left is the rule of two clocks. An entry is over once the node's clock says so, and a
-- second witness agrees: the caller's time of day, or the passing of one more TTL since the node
-- first doubted. So one lying clock frees nothing. The result is in ms, and negative if it is over.
function ledger.time_left(e)
  read_clock()
  local by_caller = use('caller').vouches and e.wall - WALL or math.huge
  local by_waiting = (e.doubted > 0 and e.doubted or node.ms) + e.ttl - node.ms
  return math.max(e.ends - node.ms, math.min(by_caller, by_waiting))
end

-- begin_doubt notes in a live entry that the clocks disagree, and says whether that is new.
function ledger.begin_doubt(e)
  local new = e.doubted == 0 and e.ends < node.ms
  if new then
    e.doubted = node.ms
  end
  return new
end

-- lives says whether an entry stands for its key. With `may_doubt` it stores a new doubt.
function ledger.lives(hash, key, entry, may_doubt)
  local lives = entry and ledger.time_left(entry) >= 0
  if lives and may_doubt and ledger.begin_doubt(entry) then
    ledger.write(hash, key, entry)
  end
  return lives
end

-- exists is EXISTS for a key that has its entry in META.
function ledger.exists(key)
  return call('EXISTS', key) == 1 or ledger.lives(META, key, ledger.read(META, key))
end

function ledger.revocation_key(key, value)
  return META .. ':revoked:' .. redis.sha1hex(value) .. ':' .. key
end

-- holder returns the value that a lock's entry still stands for, once the key is gone. An entry
-- whose value is revoked is void: a client that knows no ledger has forced or resumed it.
function ledger.holder(key, entry, may_doubt)
  return ledger.lives(META, key, entry, may_doubt) and not ledger.exists(ledger.revocation_key(key, entry.value)) and entry.value
end

-- set_at_least sets a key, and shortens no expiry that it has.
function ledger.set_at_least(key, value, ttl)
  call('SET', key, value, 'PX', digits(math.max(ttl + 0, call('PTTL', key))))
end

-- note writes an entry in META that only says yes for `ttl` ms.
function ledger.note(key, ttl)
  ledger.write(META, key, ledger.new(ttl, '', ledger.read(META, key)))
end

-- blank stands in for HDEL where an ACL denies that.
function ledger.blank(hash, fields)
  for _, field in ipairs(fields) do
    redis.pcall('HSET', hash, field, '') -- a full server may refuse, and the entry then runs out
  end
end

function ledger.remove(hash, key)
  local field = '=' .. key
  if type(redis.pcall('HDEL', hash, field)) == 'table' and ledger.read(hash, key) then
    ledger.blank(hash, {field})
  end
end

function ledger.remove_own(key, value)
  local entry = ledger.read(META, key)
  if entry and entry.value == value then
    ledger.remove(META, key)
  end
end

return ledger
