-- Returns what INFO tells a script of the server that has KEYS[1], or nothing if it is denied.
-- INFO from the client would not do, since a proxy may answer that itself.

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

return info('server') .. info('replication') .. info('stats')
