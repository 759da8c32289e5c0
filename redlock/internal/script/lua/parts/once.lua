-- Run-once records. Each request has three keys: the lock, the job's record, and the hash with
-- the ledger entries of all records. There can be millions, so they stay out of META.

local ledger, each = use('ledger'), use('operations').each
local once = {}

local function forgotten_key(key)
  return META .. ':forgotten:' .. key
end

-- time_left returns the ms that the record has by the node's clock, and by both clocks.
-- They are -1 if it has no expiry, and nil if there is none.
function once.time_left(key_at, may_doubt)
  local key, hash = KEYS[key_at], KEYS[key_at + 2]
  local left, entry = call('PTTL', KEYS[key_at + 1]), ledger.read(hash, key)
  if left ~= -1 and ledger.lives(hash, key, entry, may_doubt) then
    return math.max(left, entry.ends - node.ms, 0), math.max(left, ledger.time_left(entry))
  elseif left ~= -2 then
    return left, left
  end
end

-- objection is the reply for a job that is done. It fails where no record could be kept.
local function objection(key_at)
  local by_node, by_both = once.time_left(key_at, ledger.DOUBT)
  if by_node then
    return '=' .. digits(by_node) .. ' ' .. digits(by_both)
  elseif use('info').evicts_anything() then
    error('EVICTS maxmemory-policy ' .. use('info').field('memory', 'maxmemory_policy')
      .. ' can evict the record of a job, which would then run again: set a volatile policy or noeviction', 0)
  end
end

-- once is acquire, unless the job is done.
function once.once(run)
  grant(run, ARGV[6] + 0, objection)
end

-- find is a probe that also looks for the record.
function once.find(run)
  if not turned_away(run) then
    use('settings').check()
    each(run, function(key_at) return objection(key_at) or YES end)
  end
end

-- ms_until is for a deadline in µs on this node's clock. A duration alone would start when the
-- request arrives, however late.
local function ms_until(deadline)
  read_clock()
  return math.floor((deadline - node.now) / 1000)
end

-- store writes the entry even if the deadline has passed, as it may be the clock that jumped.
local function store(run, key_at, deadline)
  local key, hash = KEYS[key_at], KEYS[key_at + 2]
  local left = math.min(run.ttl + 0, ms_until(deadline))
  if left > 0 then
    ledger.set_at_least(KEYS[key_at + 1], '1', left)
  end
  local earlier = ledger.read(hash, key)
  if not ledger.lives(hash, key, earlier) then
    earlier = nil
  end
  local entry = ledger.new(run.ttl, '', earlier)
  entry.ends = math.max(node.ms + left, earlier and earlier.ends or 0)
  ledger.write(hash, key, entry)
end

-- record releases and stores the success in one step, so that no node is seen free and
-- without the record. Arguments: value, deadline.
function once.record(run)
  release(run, function(_, key_at, arg)
    if run.ttl ~= '0' then
      store(run, key_at, ARGV[arg + 1])
    end
  end)
end

-- copy releases, and stores a record that another node has, if it is missing here. Its sender
-- may have seen that record just before it was forgotten, so a copy has only a short time to
-- arrive, and a forget bars copies for longer. Arguments: value, deadline, the time to arrive by.
function once.copy(run)
  release(run, function(_, key_at, arg)
    local forgotten = forgotten_key(KEYS[key_at])
    local in_time = run.ttl ~= '0' and ms_until(ARGV[arg + 1]) > 0 and ms_until(ARGV[arg + 2]) > 0
    if in_time and call('EXISTS', KEYS[key_at + 1]) == 0 and not ledger.lives(META, forgotten, ledger.read(META, forgotten)) then
      store(run, key_at, ARGV[arg + 1])
    end
  end)
end

-- forget must not run late, when the record may be that of a later run.
-- Arguments: deadline, ms to bar copies for.
function once.forget(run)
  each(run, function(key_at, arg)
    if run.ttl == '0' or ms_until(ARGV[arg]) <= 0 then
      error('the request arrived too late', 0)
    end
    call('DEL', KEYS[key_at + 1])
    ledger.remove(KEYS[key_at + 2], KEYS[key_at])
    ledger.note(forgotten_key(KEYS[key_at]), ARGV[arg + 1])
    return YES
  end)
end

return once
