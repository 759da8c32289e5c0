-- What INFO tells of the server. Where it is denied, every field is ''.

local info, sections = {}, {}

function info.field(section, name)
  if not sections[section] then
    local text = redis.pcall('INFO', section)
    sections[section] = type(text) == 'string' and '\n' .. text or ''
  end
  local text = sections[section]
  local _, last = find(text, '\n' .. name .. ':', 1, true)
  return last and string.sub(text, last + 1, find(text, '\r', last, true) - 1) or ''
end

local function number(section, name)
  return tonumber(info.field(section, name)) or 0
end

-- A master gets no replication stream, so this moves only while the node follows another.
function info.bytes_followed()
  return number('stats', 'total_net_repl_input_bytes')
end

-- master_replid changes with a promotion, but also with a harmless backup. master_replid2
-- tells them apart until the backlog is freed, and the count of bytes after that.
function info.was_replica(bytes_before)
  return find(info.field('replication', 'master_replid2'), '[^0]') ~= nil or info.bytes_followed() ~= bytes_before
end

-- has_replicated says whether another server may have been, or may become, this node's master.
function info.has_replicated()
  return number('replication', 'repl_backlog_active') > 0 or number('replication', 'connected_slaves') > 0 or info.was_replica(0)
end

function info.in_cluster()
  return info.field('server', 'redis_mode') == 'cluster' or info.field('server', 'server_mode') == 'cluster'
end

-- evicts_anything says whether even keys without an expiry are at risk. Some hosted servers hide their limit.
function info.evicts_anything()
  return find(info.field('memory', 'maxmemory_policy'), '^allkeys') ~= nil and info.field('memory', 'maxmemory') ~= '0'
end

-- has_kept_all says that the server has run for more than `ms`, and cannot have lost a marker.
-- The uptime is in whole seconds, and may be one too many.
function info.has_kept_all(ms)
  local flushed = info.field('commandstats', 'cmdstat_flushall') ~= '' or info.field('commandstats', 'cmdstat_flushdb') ~= ''
  local counts_commands = info.field('commandstats', 'cmdstat_info') ~= ''
  local evicted = find(info.field('memory', 'maxmemory_policy'), '^allkeys') and number('stats', 'evicted_keys') > 0
  local old = (number('server', 'uptime_in_seconds') - 1) * 1000 > ms
  return old and counts_commands and not (flushed or evicted or info.was_replica(0))
end

return info
