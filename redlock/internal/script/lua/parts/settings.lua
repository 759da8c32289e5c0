-- The settings of the clients that have used this node lately. A client whose own do not fit
-- them is refused a new lease. Each is remembered until a time in µs of the node's clock:
--
--   lists     'SIZE:UNTIL' for each size of node list
--   settings  'DELAY SLOTS UNTIL': the rejoin delay in µs, and a Cluster's hash slots

local caller = use('caller')
local settings = {}

local function seconds(microseconds)
  return string.format('%g', microseconds / 1000000) .. 's'
end

-- Two lists, one inside the other, exclude each other only if their quorums add up to more
-- than the longer one. It returns the error, if any, and the lists of other sizes.
local function compare_lists(lists)
  local others, known, misfit = '', false, nil
  for size_text, until_text in string.gmatch(lists, '(%d+):(%d+)') do
    local size, in_use = size_text + 0, until_text + 0 > node.now
    if size == caller.nodes then
      known = in_use
    elseif in_use then
      others = others .. ' ' .. size_text .. ':' .. until_text
      if math.floor(size / 2) + math.floor(caller.nodes / 2) + 2 <= math.max(size, caller.nodes) then
        misfit = size_text
      end
    end
  end
  return misfit and not known and 'NODELIST this client lists ' .. caller.nodes .. ' nodes, but clients that list ' .. misfit
    .. ' use this one, so their quorums may not meet: give all clients the same list', others
end

local function compare_settings(text)
  local delay, slots, until_text = string.match(text, '^(%d+) (%S*) (%d+)$')
  if not delay or until_text + 0 <= node.now then
    return
  elseif slots ~= caller.slots then
    node.other_slots = true
    return 'NODELIST this client votes with the hash slots ' .. caller.slots .. ', but clients with ' .. slots
      .. ' use this one, so their quorums may not meet: give all clients the same list and slots'
  elseif delay + 0 ~= caller.rejoin_delay then
    return 'SETTINGS this client has a rejoin delay of ' .. seconds(caller.rejoin_delay) .. ', but clients with '
      .. seconds(delay) .. ' use this node: give all clients the same'
  end
end

local function compare()
  local stored = call('HMGET', META, 'lists', 'settings')
  local list_misfit, other_lists = compare_lists(stored[1] or '')
  return compare_settings(stored[2] or '') or list_misfit, other_lists
end

-- A client that names an unchanged marker has had its settings noted since it last confirmed
-- the master. Its leases end within a rejoin delay of that, so the memory outlasts them.
local function settled()
  return caller.quarantine == 0 or not node.marker or node.settings_noted
end

-- check fails for settings that do not fit.
function settings.check()
  local misfit = not settled() and compare()
  if misfit then
    error(misfit, 0)
  end
end

-- note_named_master marks this master as in use by a client that goes by a majority of the
-- Sentinels. A promoted replica then has the mark too: see transport/lua/replicas.lua.
local function note_named_master()
  local replicas = call('HMGET', META, 'replicas')[1]
  if replicas then
    redis.pcall('HSET', META, 'named', replicas)
  end
end

-- try_to_note remembers settings that fit, and otherwise returns the error.
function settings.try_to_note()
  if settled() then
    node.settings_noted = true
    return
  end
  local misfit, other_lists = compare()
  if misfit then
    return misfit
  end
  if caller.asks_sentinels then
    note_named_master()
  end
  local until_text = digits(node.now + caller.quarantine * 1000)
  local written = redis.pcall('HSET', META, 'lists', caller.nodes .. ':' .. until_text .. other_lists,
    'settings', digits(caller.rejoin_delay) .. ' ' .. caller.slots .. ' ' .. until_text)
  node.settings_noted = type(written) == 'number' -- a full server may refuse
end

-- note is for a request that may lead to a new lease.
function settings.note()
  local misfit = settings.try_to_note()
  if misfit then
    error(misfit, 0)
  end
end

return settings
