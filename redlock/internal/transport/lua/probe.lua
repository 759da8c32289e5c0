-- Tries two things that the lock's scripts do and that some services refuse, and returns the
-- first refusal. It writes nothing.

local time = redis.pcall('TIME')
if time.err then
  return 'time ' .. time.err
end
local exists = redis.pcall('EXISTS', KEYS[1] .. ':check')
return type(exists) == 'table' and 'key ' .. exists.err or ''
