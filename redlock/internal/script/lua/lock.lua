-- Taking the lock and giving it up. A whole run shares its commands, but for one SET each.

local MAX_TOKEN = 9007199254740992 -- 2^53: beyond it, Lua's numbers skip integers
local AS_PROPOSED = '+'

local function lock_keys(run)
  local first, step = run.key_at, run.key_step
  local keys = {unpack(KEYS, first, first + run.count - 1)}
  if step > 1 then -- each request has further keys after its lock
    for i = 2, run.count do
      keys[i] = KEYS[first + (i - 1) * step]
    end
  end
  return keys
end

-- anybody_waits asks about all keys at once, since mostly nobody does. If an ACL forbids one
-- of the lines, it says yes, and each request looks for itself.
local function anybody_waits(keys)
  local lines, head = {false}, META .. ':line:'
  for i = 1, #keys do
    lines[i] = head .. keys[i]
  end
  return redis.pcall('EXISTS', unpack(lines)) ~= 0
end

-- grant sets each key, writes its ledger entry (parts/ledger.lua), and answers with a fencing
-- token: a number above the key's token mark, which it raises. The proposal is first brought
-- within `window` of this node's clock. `objection` may give another reply for a request.
-- Arguments: the number of the token mark.
local function grant(run, window, objection)
  if turned_away(run) then
    return
  end
  if node.marker then
    use('settings').note()
  end
  local keys, fields, count = lock_keys(run), {false, false}, run.count
  local arg_base, reply_base = run.arg_at - 1, run.reply_at - 1
  for i = 1, count do
    fields[2 * i - 1], fields[2 * i] = '=' .. keys[i], ARGV[arg_base + i]
  end
  local plain = not (node.quarantined or objection or run.ticket or anybody_waits(keys))
  local stored = plain and call('HMGET', META, unpack(fields)) -- a waiter that is refused needs none of it

  local value, ttl, proposal = run.value, run.ttl, run.proposal + 0
  local offer = math.max(node.now - window, math.min(proposal, node.now + window))
  local entry_head = (node.ms + ttl) .. ' ' .. (WALL + ttl) .. ' ' .. ttl .. ' 0 0 '
  local usual_entry = entry_head .. run.proposal .. ' ' .. value
  local writes, n = {false, false, false, false}, 0
  for i = 1, count do
    local refusal, own_entry
    if not (plain and not stored[2 * i - 1] and call('SET', keys[i], value, 'NX', 'PX', ttl)) then
      refusal, own_entry = use('contest').take(run, i, objection)
    end
    local reply = refusal
    if not refusal then
      stored = stored or call('HMGET', META, unpack(fields))
      local token, text, entry = offer, run.proposal, usual_entry
      local mark = (stored[2 * i] or 0) + 0
      if token <= mark then
        token = mark + 1
      end
      if token >= MAX_TOKEN then
        error('TOKENLIMIT the fencing token would reach 2^53', 0)
      end
      reply = AS_PROPOSED
      if token ~= proposal then
        text = digits(token)
        reply, entry = text, entry_head .. text .. ' ' .. value
      end
      if own_entry then
        own_entry.token = text
        entry = use('ledger').format(own_entry)
      end
      writes[n + 1], writes[n + 2], writes[n + 3], writes[n + 4] = fields[2 * i - 1], entry, fields[2 * i], text
      n = n + 4
    end
    replies[reply_base + i] = reply
  end
  if n > 0 then
    call('HSET', META, unpack(writes))
  end
end

-- release deletes each key and ledger entry that has the request's value, lets `also` do what
-- else the request carries, and calls the next waiter. It needs no look at the marker:
-- deleting one's own value is safe on a node in any state.
-- Arguments: value, and those of `also`.
local function release(run, also)
  local keys, own, fields, n = lock_keys(run), {false}, {false}, 0
  local held, first, step = call('MGET', unpack(keys)), run.arg_at - run.arg_step, run.arg_step
  for i = 1, #keys do
    if held[i] == ARGV[first + i * step] then
      n = n + 1
      own[n], fields[n], held[i] = keys[i], '=' .. keys[i], false
    else
      use('ledger').remove_own(keys[i], ARGV[first + i * step])
    end
  end
  if n > 0 then
    call('DEL', unpack(own))
    if type(redis.pcall('HDEL', META, unpack(fields))) == 'table' then
      use('ledger').blank(META, fields)
    end
  end

  local ticket, reply_base = run.ticket, run.reply_at - 1
  local line = (also or ticket or anybody_waits(keys)) and use('line')
  for i = 1, #keys do
    if ticket then
      line.leave(keys[i], ticket)
    end
    if also then
      also(run, run.key_at + (i - 1) * run.key_step, first + i * step)
    end
    replies[reply_base + i] = line and not held[i] and line.call_next(keys[i], ticket) or YES
  end
end

