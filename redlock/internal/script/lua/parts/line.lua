-- The line of lockers that wait for a name. A ticket is 16 digits of arrival time followed
-- by the locker's id, so byte order is the order of arrival. Tickets can only refuse a
-- grant: nothing here bears on safety, and so these keys are not declared.
-- protocol/waiting.go is the waiter's side.

local LINE, TICKET = META .. ':line:', META .. ':ticket:'
local TICKET_LIFE = '6000' -- ms; a waiter refreshes its ticket twice as often
local CALLED_LIFE = 1000 -- ms that a waiter has to show up once it is called
local MAX_TICKETS = '4096' -- per name; later arrivals keep asking without a place
local OVERDUE = 300 -- ms in which even a waiter without a subscription sees that it is called
local ROLL_CALL, ROLL_CALL_LIFE = '63', 400 -- places, ms
local sub = string.sub

local function ticket_key(key, ticket)
  return TICKET .. ticket .. ':' .. key
end

local function join(key, ticket)
  local line = LINE .. key
  call('SET', ticket_key(key, ticket), '', 'PX', TICKET_LIFE)
  if call('ZADD', line, '0', ticket) == 1 then
    call('ZREMRANGEBYRANK', line, MAX_TICKETS, '-1')
  end
  call('PEXPIRE', line, TICKET_LIFE)
end

local function leave(key, ticket)
  call('DEL', ticket_key(key, ticket))
  call('ZREM', LINE .. key, ticket)
end

local function wake(key, ticket)
  redis.pcall('PUBLISH', META .. ':wake:' .. sub(ticket, 17), sub(ticket, 1, 16) .. key)
end

-- call_waiter wakes a waiter whose ticket has `life` left, and gives it `limit` to show up.
local function call_waiter(key, ticket, life, limit, quietly)
  if life > limit then
    call('PEXPIRE', ticket_key(key, ticket), digits(limit))
  end
  if not quietly then
    wake(key, ticket)
  end
end

-- first_in_line returns the first live ticket, its life, and whether dead ones were ahead of it.
local function first_in_line(key)
  local deaths = false
  while true do
    local ticket = call('ZRANGE', LINE .. key, '0', '0')[1]
    local life = ticket and call('PTTL', ticket_key(key, ticket))
    if life ~= -2 then
      return ticket, life, deaths
    end
    call('ZREM', LINE .. key, ticket)
    deaths = true
  end
end

-- Waiters tend to die together, and would cost a second each. So a first waiter that is
-- overdue has those behind it called too, once. So has one that an attempt finds dead.
local function needs_roll_call(key, head, life)
  return life < CALLED_LIFE - OVERDUE and call('GET', ticket_key(key, head)) == ''
end

local function call_roll(key, head, life)
  call('SET', ticket_key(key, head), 'overdue', 'PX', digits(math.min(life + 1, CALLED_LIFE)))
  for _, behind in ipairs(call('ZRANGE', LINE .. key, '1', ROLL_CALL)) do
    local left = call('PTTL', ticket_key(key, behind))
    call_waiter(key, behind, left, ROLL_CALL_LIFE, left <= ROLL_CALL_LIFE)
  end
end

-- is_turn says whether nobody is ahead for a free key. No ticket goes behind everybody.
local function is_turn(key, ticket)
  local head, life, deaths = first_in_line(key)
  if not head or ticket and ticket <= head then
    return true
  end
  call_waiter(key, head, life, CALLED_LIFE, life <= CALLED_LIFE) -- the lock may have ended without a release
  if deaths or needs_roll_call(key, head, life) then
    call_roll(key, head, life)
  end
  return false
end

-- call_next tells the first waiter that the key is free. The calling locker hears it in
-- the reply, which saves a message and works for users who may not publish.
local function call_next(key, except)
  local head, life = first_in_line(key)
  if not head or head == except then
    return YES
  end
  local own = sub(head, 17) == LOCKER
  call_waiter(key, head, life, CALLED_LIFE, own)
  return own and sub(head, 1, 16) or YES
end

return {
  LINE = LINE, CALLED_LIFE = CALLED_LIFE, ticket_key = ticket_key, needs_roll_call = needs_roll_call,
  join = join, leave = leave, is_turn = is_turn, call_next = call_next, wake = wake,
}
