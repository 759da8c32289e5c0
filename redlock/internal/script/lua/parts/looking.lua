-- Requests that write nothing, not even a marker.

local line = use('line')
local LINE, CALLED_LIFE, ticket_key = line.LINE, line.CALLED_LIFE, line.ticket_key
local looking = {}

local FRONT = 4 -- places
local AT_THE_FRONT, STALLED = '2', '3'
local SLOW = 100 -- ms after which a waiter that was woken should have come

-- glance tells a waiter whether an attempt is worth it: YES, or else where it stands, at
-- the front or NO. Arguments: its arrival, and '1' if it knows that it is at the front.
-- The waiter for a run-once job has the record as a second key.
function looking.glance(run)
  local stored = call('MGET', unpack(KEYS, run.key_at, run.key_at + run.count * run.key_step - 1))
  local function answer(key, ticket, free, at_the_front)
    if call('PTTL', ticket_key(key, ticket)) <= CALLED_LIFE then
      return YES -- it was called, or has lost its place
    elseif at_the_front and not free then
      return AT_THE_FRONT
    end
    local front, further_back = call('ZRANGE', LINE .. key, '0', digits(FRONT - 1)), NO
    if free then
      local life = front[1] and call('PTTL', ticket_key(key, front[1])) or -2
      if life == -2 or life > CALLED_LIFE or line.needs_roll_call(key, front[1], life) then
        return YES -- nobody is on the way to take it: an attempt takes it, or calls those ahead
      elseif life < CALLED_LIFE - SLOW then
        further_back = STALLED -- all who are ahead may be dead
      end
    end
    for _, other in ipairs(front) do
      if other == ticket then
        return AT_THE_FRONT
      end
    end
    return #front < FRONT and YES or further_back
  end
  for i = 0, run.count - 1 do
    local key, arg = i * run.key_step, run.arg_at + 2 * i
    replies[run.reply_at + i] = run.key_step > 1 and stored[key + 2] and YES
      or answer(KEYS[run.key_at + key], ARGV[arg] .. LOCKER, not stored[key + 1], ARGV[arg + 1] == '1')
  end
end

local function count_waiters(key)
  local tickets = call('ZRANGE', LINE .. key, '0', '-1')
  for i = 1, #tickets do
    tickets[i] = ticket_key(key, tickets[i])
  end
  return #tickets > 0 and call('EXISTS', unpack(tickets)) or 0
end

local OUR_VALUE = '^' .. string.rep('%x', 32) .. ':'
local REDSYNC_VALUE = '^' .. string.rep('[%w+/]', 22) .. '==$'

-- is_lock tells a lock from an application's own key. With a prefix, every key under it is one.
local function is_lock(value, left)
  local has_prefix = not (META == '__redlock__' or find(META, '^{%d+}__redlock__$'))
  return has_prefix or left >= 0 and (find(value, OUR_VALUE) or find(value, REDSYNC_VALUE))
end

-- inspect gives the value's SHA-1 and its label, but not the value, which is the holder's secret.
function looking.inspect(run)
  use('marker').read()
  use('operations').each(run, function(key_at)
    local key, ledger = KEYS[key_at], use('ledger')
    local value, left = call('GET', key), call('PTTL', key)
    if not value then
      local entry = ledger.read(META, key)
      value = ledger.holder(key, entry)
      left = value and ledger.time_left(entry) or -2
    end
    value = value or ''
    local done_left, done_at_most = use('once').time_left(key_at)
    local owner = find(value, OUR_VALUE) and string.sub(value, 34, 34 + 255) or ''
    return '?' .. table.concat({
      digits(left), digits(done_left or -2), digits(done_at_most or -2), digits(count_waiters(key)), is_lock(value, left) and '1' or '0',
      redis.sha1hex(value), (string.gsub(string.gsub(owner, '%%', '%%25'), '\n', '%%0A')),
    }, ' ')
  end)
end

return looking
