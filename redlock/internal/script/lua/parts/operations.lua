-- Finds each operation that main.lua does not, and deals with errors.

local PART_OF = {
  raise = 'contest', lift = 'contest', back_off = 'contest',
  renew = 'holding', resume = 'holding', revoke = 'holding',
  once = 'once', find = 'once', record = 'once', copy = 'once', forget = 'once',
  probe = 'founding', seal = 'founding', admit = 'founding',
  glance = 'looking', inspect = 'looking', sweep = 'sweep',
  census = 'permits', survey = 'permits', was_called = 'permits', peek = 'permits',
}

local operations = {}

function operations.perform(run)
  local part = PART_OF[run.name] or error('unknown operation ' .. run.name, 0)
  use(part)[run.name](run)
end

function operations.perform_on_permits(run, perform)
  if PART_OF[run.name] == 'permits' then
    perform(run)
  else
    use('permits').around(run, perform)
  end
end

-- each answers the requests of a run one by one. `answer` gets the indexes of a request's
-- first key and first argument.
function operations.each(run, answer)
  for i = 0, run.count - 1 do
    replies[run.reply_at + i] = answer(run.key_at + i * run.key_step, run.arg_at + i * run.arg_step)
  end
end

function operations.message(err)
  return (string.gsub(type(err) == 'table' and err.err or tostring(err), '\n', ' '))
end

local function single(run, i)
  local one = {}
  for name, field in pairs(run) do
    one[name] = field
  end
  one.count, one.reply_at = 1, run.reply_at + i
  one.key_at, one.arg_at = run.key_at + i * run.key_step, run.arg_at + i * run.arg_step
  return one
end

-- recover follows a run that failed. It returns an error if the whole call has to fail.
function operations.recover(perform, run, err)
  local message = operations.message(err)
  if find(message, 'READONLY', 1, true) then
    -- go-redis drops a connection on this error, and the next one may reach the new master.
    return 'READONLY the node is a replica'
  elseif run.count == 1 then
    replies[run.reply_at] = '!' .. message
    return
  end
  -- A bad request fails alone. The others may run twice, as any request may.
  for i = 0, run.count - 1 do
    local one = single(run, i)
    local ok, own_err = pcall(perform, one)
    local fatal = not ok and operations.recover(perform, one, own_err)
    if fatal then
      return fatal
    end
  end
end

return operations
