-- Runs a batch, in order, and replies with a line for each request and one for the node.

local function perform_plain(run)
  if run.name == 'acquire' then
    grant(run, ARGV[6] + 0)
  elseif run.name == 'release' then
    release(run)
  elseif run.name == 'pass_on' then -- a busy name waits for it
    use('contest').pass_on(run)
  else
    use('operations').perform(run)
  end
end

local function perform(run)
  if run.permits == '0' then
    perform_plain(run)
  else
    use('operations').perform_on_permits(run, perform_plain)
  end
end

local key, arg, reply = 2, 9, 1
while ARGV[arg] do
  local count, keys, args, arrival = ARGV[arg + 1] + 0, ARGV[arg + 2] + 0, ARGV[arg + 3] + 0, ARGV[arg + 5]
  local run = {
    name = ARGV[arg], count = count, ttl = ARGV[arg + 4], ticket = arrival ~= '0' and arrival .. LOCKER,
    value = ARGV[arg + 6], proposal = ARGV[arg + 7], permits = ARGV[arg + 8],
    key_at = key, key_step = keys, arg_at = arg + 9, arg_step = args, reply_at = reply,
  }
  local ok, err = pcall(perform, run)
  local fatal = not ok and use('operations').recover(perform, run, err)
  if fatal then
    return {err = fatal}
  end
  key, arg, reply = key + count * keys, arg + 9 + count * args, reply + count
end
if node.marker then
  replies[reply] = use('marker').describe()
elseif node.checked then
  replies[reply] = node.time[1] .. ' ' .. node.time[2]
else
  replies[reply] = ''
end
return table.concat(replies, '\n')
