-- Permits. Each is a lock of its own, whose key is the name's stem and a number.
-- protocol/admission.go has the rule that keeps them apart; nothing here decides who holds one.
--
-- The stem's ledger entry remembers how many permits the name has. Only the holder of the name's
-- gate waits for one, so its place in line is a single key, which any permit's release deletes.

local ledger, each = use('ledger'), use('operations').each
local PLACE_LIFE = '6000' -- ms, as for a ticket
local PASSING = ' (waiting for a permit)' -- script.Passing
local permits = {}

local function stem_of(key)
  return (string.match(key, '^(.*:)%d*$'))
end

local function place_key(stem)
  return META .. ':next:' .. stem
end

-- held_permits returns the number and the value of each held permit among the first `count`, and
-- the ms until the first and the last of them runs out. It takes two commands, whatever the count.
local function held_permits(stem, count)
  local keys, fields, held, soonest, latest = {}, {}, {}, math.huge, 0
  if count == 0 then
    return held, soonest, latest
  end
  for i = 1, count do
    keys[i] = stem .. (i - 1)
    fields[i] = '=' .. keys[i]
  end
  read_clock()
  local values, entries = call('MGET', unpack(keys)), call('HMGET', META, unpack(fields))
  for i = 1, count do
    local value = values[i] or entries[i] and ledger.holder(keys[i], ledger.parse(entries[i]), node.checked)
    local ends = value and entries[i] and string.match(entries[i], '^%d+')
    if value then
      held[#held + 1] = {number = i - 1, value = value}
    end
    if ends then
      soonest, latest = math.min(soonest, ends - node.ms), math.max(latest, ends - node.ms)
    end
  end
  return held, soonest, latest
end

local function remembered_count(stem)
  local entry = ledger.read(META, stem)
  return entry and entry.value + 0 or 0
end

local function check_count(stem, count)
  local known = remembered_count(stem)
  if known ~= count + 0 and #held_permits(stem, known) > 0 then
    error('PERMITS this caller gives the name ' .. count .. ' permits, but those who hold one gave ' .. known .. ': give all callers the same number', 0)
  end
end

-- each_stem calls `visit` once for each stem of the run that has a request for which `wanted` holds.
local function each_stem(run, wanted, visit)
  local seen = {}
  for i, key in ipairs(lock_keys(run)) do
    local stem = stem_of(key)
    if not seen[stem] and wanted(i, key) then
      seen[stem] = true
      visit(stem)
    end
  end
end

local function remember_count(run)
  local function has_key(i)
    return not find(replies[run.reply_at + i - 1], '^[-0]')
  end
  each_stem(run, has_key, function(stem)
    ledger.write(META, stem, ledger.new(run.ttl, run.permits, ledger.read(META, stem)))
  end)
end

-- A waiter that leaves releases the stem itself.
local function release_and_call(run)
  local held = call('MGET', unpack(lock_keys(run)))
  local function frees(i, key)
    return held[i] == ARGV[run.arg_at + i - 1] or key == stem_of(key)
  end
  release(run)
  each_stem(run, frees, function(stem)
    local ticket = call('GET', place_key(stem))
    if ticket then
      call('DEL', place_key(stem))
      use('line').wake(stem, ticket)
    end
  end)
end

-- around runs an operation on permits' keys, and does what else they need.
function permits.around(run, perform)
  if run.name == 'release' then
    return release_and_call(run)
  elseif run.name ~= 'renew' then
    each_stem(run, function() return true end, function(stem) check_count(stem, run.permits) end)
  end
  perform(run)
  remember_count(run)
end

permits.stem_of = stem_of

local function describe(count, held, left, with_digests)
  local words = {'#' .. count, digits(math.min(left, 1e12))}
  for _, permit in ipairs(held) do
    words[#words + 1] = with_digests and permit.number .. ':' .. redis.sha1hex(permit.value) or permit.number .. ''
  end
  return table.concat(words, ' ')
end

-- census tells the gate's holder which permits are held, and when the first runs out. With a
-- ticket it takes the place in line, if it has to wait. Arguments: '1' if it wants all permits.
function permits.census(run)
  if turned_away(run) then
    return
  end
  each(run, function(key_at, arg)
    local stem, count = KEYS[key_at], run.permits + 0
    check_count(stem, count)
    local held, soonest = held_permits(stem, count)
    local must_wait = #held == count or ARGV[arg] == '1' and #held > 0
    if run.ticket and must_wait then
      call('SET', place_key(stem), run.ticket, 'PX', PLACE_LIFE)
    else
      call('DEL', place_key(stem))
    end
    return describe(count, held, soonest)
  end)
end

-- survey is the operator's census, which writes nothing. It looks at as many permits as the node
-- remembers, or as the run says, and tells when the last runs out.
function permits.survey(run)
  use('marker').read()
  each(run, function(key_at)
    local count = remembered_count(KEYS[key_at])
    local held, _, latest = held_permits(KEYS[key_at], math.max(count, run.permits + 0))
    return describe(count, held, latest, true)
  end)
end

-- was_called tells a waiter whether it has lost its place, as it does by a release.
function permits.was_called(run)
  each(run, function(key_at) return call('GET', place_key(KEYS[key_at])) == run.ticket and NO or YES end)
end

-- peek tells a caller that will not wait for a permit whether the gate is about to open: NO if its
-- holder is there to stay or waits for a permit, and otherwise a number that stands for the holder.
-- The keys are the gate and the stem.
function permits.peek(run)
  each(run, function(key_at)
    local holder = call('GET', KEYS[key_at])
    if not holder then
      return YES
    elseif string.sub(holder, -#PASSING) ~= PASSING or call('EXISTS', place_key(KEYS[key_at + 1])) == 1 then
      return NO
    end
    return digits(tonumber(string.sub(redis.sha1hex(holder), 1, 7), 16) + 2)
  end)
end

return permits
