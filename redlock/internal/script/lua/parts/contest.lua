-- Acquires and releases that are more than a free lock that nobody waits for.

local contest = {}

-- take sets the key of request i, from 1, unless it returns the reply that refuses it.
-- The request may have run before, so finding its own value is a grant; then take also returns
-- its ledger entry, whose times must stay as they are.
function contest.take(run, i, objection)
  local key_at = run.key_at + (i - 1) * run.key_step
  local objected = objection and objection(key_at)
  if objected or node.quarantined then
    return objected or ABSTAIN
  end

  local key, line = KEYS[key_at], use('line')
  local held = call('GET', key)
  local entry_text = (not held or held == run.value) and call('HMGET', META, '=' .. key)[1]
  local ledger = entry_text and use('ledger') -- a free key mostly has no entry, and its waiter is in a hurry
  local entry = entry_text and ledger.parse(entry_text)
  local holder = held or entry and ledger.holder(key, entry, ledger.DOUBT)
  local own = holder == run.value
  if not own and (holder or not line.is_turn(key, run.ticket)) then
    if run.ticket then
      line.join(key, run.ticket)
    end
    return NO
  end
  call('SET', key, run.value, 'NX', 'PX', run.ttl)
  if run.ticket then
    line.leave(key, run.ticket)
  end
  return nil, own and entry and entry.value == run.value and entry
end

-- raise is acquire for the later rounds of a token, which the node's clock does not bound.
function contest.raise(run)
  grant(run, math.huge)
end

-- lift is raise for a lease that is held. It must not take back a key that was forced open.
function contest.lift(run)
  grant(run, math.huge, function(key_at)
    local key, ledger = KEYS[key_at], use('ledger')
    local holder = call('GET', key) or ledger.holder(key, ledger.read(META, key))
    return holder ~= run.value and not node.quarantined and NO
  end)
end

-- back_off ends a failed attempt of a waiter, which keeps its place.
function contest.back_off(run)
  release(run, function(_, key) use('line').join(KEYS[key], run.ticket) end)
end

-- pass_on also puts the locker's next waiter in line. Arguments: value, that waiter's arrival.
function contest.pass_on(run)
  release(run, function(_, key, arg) use('line').join(KEYS[key], ARGV[arg + 1] .. LOCKER) end)
end

return contest
