-- What happens to a lock once it is held. No request here shortens an expiry.
-- Each has two keys: the lock, and the revocation, which says that a value of it is void.

local ledger, each = use('ledger'), use('operations').each
local USED, RECLAIMED = '-1', '2'
local holding = {}

local function forced_key(key)
  return META .. ':forced:' .. key
end

local function was_forced(key)
  return ledger.lives(META, forced_key(key), ledger.read(META, forced_key(key)))
end

local function revoke_value(revocation, ttl)
  ledger.set_at_least(revocation, '', ttl)
  ledger.note(revocation, ttl)
end

-- may_reclaim says whether a node in quarantine can take a holder's word that it had the lock.
-- What it stores may be from a snapshot, or from a late request of an earlier holder.
local function may_reclaim(run, key_at, held, entry, claim)
  local key = KEYS[key_at]
  local forced = was_forced(key) or run.permits ~= '0' and was_forced(use('permits').stem_of(key))
  if ledger.exists(KEYS[key_at + 1]) or forced then
    return false
  elseif not entry or held and held ~= entry.value then
    return not held or held == claim.value -- a key without an entry is another library's
  end
  local token, own_token = entry.token + 0, claim.token + 0
  return entry.value == claim.value or token < own_token or token == own_token and entry.hops < claim.hops
end

-- renew_one returns the reply, and whether the key now has the request's value.
local function renew_one(run, key_at, arg, held, entry_text, reclaims)
  local key, value = KEYS[key_at], ARGV[arg]
  if reclaims then
    local claim = {value = value, token = ARGV[arg + 1], hops = ARGV[arg + 2] + 0}
    if not may_reclaim(run, key_at, held, ledger.parse(entry_text), claim) then
      return NO
    end
    ledger.set_at_least(key, value, run.ttl)
    return RECLAIMED, true
  elseif held == value then
    -- PEXPIRE, unlike SET, works on a full server, and lets the script go on writing.
    if call('PEXPIRE', key, run.ttl, 'GT') == 0 and call('PTTL', key) == -1 then
      call('PEXPIRE', key, run.ttl) -- somebody has taken its expiry away
    end
    return YES, true
  elseif held or ledger.exists(KEYS[key_at + 1]) then
    return NO
  end
  -- A missing key is taken again, so that a lease outlives a rolling restart. Without an entry
  -- that is no vote, since the node did not keep others out meanwhile. The next renewal can be.
  local holder = ledger.holder(key, ledger.parse(entry_text), ledger.DOUBT)
  if holder and holder ~= value then
    return NO
  end
  local taken = redis.pcall('SET', key, value, 'NX', 'PX', run.ttl)
  taken = taken and not taken.err
  return taken and holder and YES or NO, taken
end

-- Arguments: value, token, hops, and '1' if the holder may reclaim this node.
function holding.renew(run)
  if turned_away(run) then
    return
  end
  if node.marker then
    use('settings').try_to_note() -- a stray client's settings must not end a lease
  end
  local keys, fields, writes = lock_keys(run), {}, {}
  for i, key in ipairs(keys) do
    fields[i] = '=' .. key
  end
  local held, stored = call('MGET', unpack(keys)), call('HMGET', META, unpack(fields))
  -- After a failover an old master might still grant, so only a server on its own is reclaimed.
  local reclaimable = node.quarantined and not use('info').has_replicated()
  local done, renewed_entry = {}, ledger.renewer(run.ttl)
  for i, key in ipairs(keys) do
    local key_at, arg = run.key_at + (i - 1) * run.key_step, run.arg_at + (i - 1) * run.arg_step
    if done[key] then -- a second request for the key must see what the first did
      held[i], stored[i] = call('GET', key), done[key]
    end
    local reply, has_key = renew_one(run, key_at, arg, held[i], stored[i], reclaimable and ARGV[arg + 3] == '1')
    if has_key then
      done[key] = renewed_entry(stored[i], ARGV[arg], ARGV[arg + 1], ARGV[arg + 2])
      writes[#writes + 1] = fields[i]
      writes[#writes + 1] = done[key]
    end
    replies[run.reply_at + i - 1] = reply
  end
  if #writes > 0 then
    call('HSET', META, unpack(writes))
  end
end

-- resume swaps the sender's value for a new one, and answers with the number of hand-overs.
-- A late request of the sender can put the old value back, so it stays revoked for as long as
-- the handle could work. Arguments: value, token, the sender's value, ms to revoke it for.
function holding.resume(run)
  if turned_away(run) then
    return
  end
  use('settings').note()
  each(run, function(key_at, arg)
    local key, revocation, value, senders = KEYS[key_at], KEYS[key_at + 1], ARGV[arg], ARGV[arg + 2]
    if node.quarantined then
      return ABSTAIN
    end
    local entry = ledger.read(META, key)
    local holder = call('GET', key) or ledger.holder(key, entry)
    if entry and entry.value ~= holder then
      entry = nil
    end
    if holder == value then
      return digits(entry and entry.hops or 1)
    elseif ledger.exists(revocation) then
      return USED
    elseif holder ~= senders then
      return NO
    end
    revoke_value(revocation, ARGV[arg + 3])
    ledger.set_at_least(key, value, run.ttl)
    local claim = ledger.new(run.ttl, value, entry)
    claim.token, claim.hops = ARGV[arg + 1], (entry and entry.hops or 0) + 1
    ledger.write(META, key, claim)
    return digits(claim.hops)
  end)
end

-- revoke forces a lock open. A node in quarantine may have forgotten the holder, so it lets
-- nobody reclaim the name, and removes whoever has. Arguments: the SHA-1 of the value, or ''.
function holding.revoke(run)
  use('marker').read()
  each(run, function(key_at, arg)
    local key, digest = KEYS[key_at], ARGV[arg]
    local entry, left = ledger.read(META, key), call('PTTL', key)
    local holder = call('GET', key) or ledger.holder(key, entry)
    local reclaimed = node.quarantined and entry and entry.value == holder
    local hit = holder and (reclaimed or redis.sha1hex(holder) == digest)
    local ttl = math.max(left, run.ttl + 0)
    if hit then
      call('DEL', key) -- first: a full server lets a script go on once it has written
      ledger.remove_own(key, holder)
      revoke_value(ledger.revocation_key(key, holder), ttl)
    end
    if digest ~= '' then
      revoke_value(KEYS[key_at + 1], ttl)
    end
    if node.quarantined then
      ledger.note(forced_key(key), use('caller').quarantine)
    end
    return hit and use('line').call_next(key) or YES
  end)
end

return holding
