-- Removes the ledger entries that are over: those of dead holders, and of records that have
-- run out. Each call looks at one page of each hash, and META's field `sweep` has the place.

local ledger = use('ledger')
local PAGE = '256'
local MORE = '2'
local sweep = {}

-- sweep_page returns the next cursor, and whether the next page is worth a call at once.
-- That is so unless this one had only live entries, so the cost follows the garbage.
local function sweep_page(hash, cursor)
  local page = redis.pcall('HSCAN', hash, cursor, 'MATCH', '=*', 'COUNT', PAGE)
  if page.err then
    return '0', false -- an ACL denies it, which doctor reports
  end
  local fields, over = page[2], {}
  for i = 1, #fields, 2 do
    if not ledger.lives(hash, string.sub(fields[i], 2), ledger.parse(fields[i + 1]), ledger.DOUBT) then
      over[#over + 1] = fields[i]
    end
  end
  local removed = #over > 0 and redis.pcall('HDEL', hash, unpack(over))
  return page[1], page[1] ~= '0' and (#fields == 0 or type(removed) == 'number')
end

-- sweep is a locker's regular visit, which also keeps its settings in the node's memory.
-- Its key is the hash of records. However many lockers visit, the node rests between two sweeps.
function sweep.sweep(run)
  if turned_away(run) then
    return
  end
  use('settings').note()
  use('operations').each(run, function(key_at)
    local rest = math.min(math.floor(use('caller').rejoin_delay / 8000), 1000)
    local meta_cursor, records_cursor, rested = string.match(call('HMGET', META, 'sweep')[1] or '0 0 0', '(%d+) (%d+) (%d+)')
    if math.abs(node.ms - rested) < rest then
      return YES
    end
    local meta_next, more_in_meta = sweep_page(META, meta_cursor)
    local records_next, more_records = sweep_page(KEYS[key_at], records_cursor)
    local more = more_in_meta or more_records
    -- A full server may refuse, and another sweep would then only see the same page.
    local saved = redis.pcall('HSET', META, 'sweep', meta_next .. ' ' .. records_next .. ' ' .. (more and 0 or node.ms))
    return more and type(saved) == 'number' and MORE or YES
  end)
end

return sweep
