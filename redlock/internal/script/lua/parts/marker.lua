-- The node's marker: who it is, and since when it can vouch for its keys.
--
-- A node that forgot its keys would vote for a second holder while the first one's lease still
-- runs. So the marker is compared with the running server, and stamped anew after a restart, a
-- flush or a promotion. That starts a quarantine, which outlasts every lease that it may have forgotten.

local FORMAT = 1
local caller, info, ledger = use('caller'), use('info'), use('ledger')
local marker = {}

-- Each rejoin delay has a field of its own for the end of the quarantine, so that a stray
-- client with a short one cannot end it for the rest.
local WAIT = 'wait:' .. digits(caller.rejoin_delay)
local OVER = 'over '

local function load()
  local f = call('HMGET', META, 'format', 'id', 'since', 'kind', 'run', 'replid', 'roster', 'size', 'admitted', 'followed', WAIT)
  if f[1] and (tonumber(f[1]) or math.huge) > FORMAT then
    error('NEWFORMAT the node stores format ' .. f[1] .. ' and this release reads format ' .. FORMAT .. ': upgrade the client', 0)
  end
  return {
    id = f[2], since = f[3], kind = f[4], run = f[5], replid = f[6], roster = f[7], size = f[8], admitted = f[9],
    followed = tonumber(f[10] or 0), wait = f[11] or '',
  }
end

-- forgetfulness returns why the marker must be stamped anew, if it must.
local function forgetfulness(m, run, replid)
  if not m.id then
    return 'blank'
  elseif run ~= '' and m.run ~= run then
    return 'stale' -- the data came from another process: a snapshot, a master, or a slot's last owner
  elseif replid ~= '' and m.replid ~= replid and info.was_replica(m.followed) then
    return 'stale'
  end
end

local function stamp(m, kind, run)
  if caller.slots == '' and info.in_cluster() then
    error('CLUSTERNODE cluster mode is on', 0)
  end
  m.id = string.sub(redis.sha1hex(LOCKER .. ARGV[3] .. run .. digits(node.now)), 1, 24)
  m.since, m.kind, m.run, m.followed = digits(node.now), kind, run, info.bytes_followed()
  m.roster, m.size, m.admitted = '', '0', '0'
  m.new, m.unsaved = true, true
end

-- quarantine_left returns the ms until the node votes, by the ledger's rule of two clocks.
local function quarantine_left(m)
  -- Admission vouches for one fleet. A locker with another number of nodes is not that fleet.
  local admitted = m.admitted == '1' and m.size + 0 == caller.nodes and not caller.strict
  if caller.quarantine == 0 or admitted or m.wait == OVER .. m.id then
    return 0
  end
  local earlier = ledger.parse(m.wait)
  local by_node = math.ceil(m.since / 1000) + caller.quarantine - node.ms
  local wait = ledger.new(by_node, m.id)
  wait.ttl = caller.quarantine
  if earlier and earlier.value == m.id then
    -- The latest time of day counts: whoever stamped it may sit on the machine whose clock is wrong.
    wait.wall = by_node >= 0 and math.max(wait.wall, earlier.wall) or earlier.wall
    wait.doubted = earlier.doubted
  elseif by_node < 0 then
    wait.ttl, wait.doubted = 0, 1 -- it ran out before any such caller came, so there is no second clock
  end
  local left = ledger.time_left(wait)
  ledger.begin_doubt(wait)
  m.wait, m.unsaved = left < 0 and OVER .. m.id or ledger.format(wait), true
  return math.max(left + 1, 0)
end

function marker.judge(m)
  m.left = quarantine_left(m)
  node.quarantined = m.left > 0
end

-- read returns the marker as it should be, and writes nothing. `unsaved` is set if it differs
-- from the stored one, and `new` if it has just been stamped.
function marker.read()
  if node.marker then
    return node.marker
  end
  read_clock()
  if info.field('replication', 'role') == 'slave' then
    error('READONLY the node is a replica', 0)
  end
  local m, run, replid = load(), info.field('server', 'run_id'), info.field('replication', 'master_replid')
  local kind = forgetfulness(m, run, replid)
  if kind then
    stamp(m, kind, run)
  elseif m.since + 0 > node.now then -- the clock stepped back
    m.since, m.unsaved = digits(node.now), true
  end
  if m.replid ~= replid and (kind or replid ~= '') then
    m.replid, m.unsaved = replid, true
  end
  if m.kind == 'blank' and m.roster == '' and caller.known_id ~= '' and caller.known_id ~= m.id then
    m.kind, m.unsaved = 'wiped', true -- empty, but not new
  end
  marker.judge(m)
  node.marker = m
  return m
end

function marker.save(m)
  call('HSET', META, 'format', digits(FORMAT), 'id', m.id, 'since', m.since, 'kind', m.kind, 'run', m.run, 'replid', m.replid,
    'roster', m.roster, 'size', m.size, 'admitted', m.admitted, 'followed', digits(m.followed), WAIT, m.wait)
  m.new, m.unsaved = false, false
end

-- check stores the marker, if this is the server that the caller has confirmed as the master.
-- A new master's quarantine must not start while an old one can still be confirmed, so a
-- stamp also needs a confirmation from after the last promotion.
function marker.check()
  local m, run = marker.read(), info.field('server', 'run_id')
  if caller.quarantine > 0 and run == '' then
    error('NOINFO scripts may not call INFO here, so a restart or a failover would go unseen: grant +info,'
      .. ' or use WithoutQuarantine (--no-quarantine), with which either can give two holders', 0)
  end
  local confirmed = run == caller.confirmed_run and (not m.new or m.replid == caller.confirmed_replid)
  if caller.quarantine > 0 and not confirmed then
    node.unconfirmed = true
  elseif m.unsaved then
    marker.save(m)
  end
end

-- is_new says whether the node may become part of a new fleet: it was empty, and has yet to vote.
function marker.is_new(m)
  return m.kind == 'blank' and m.roster == '' and node.now - m.since < caller.rejoin_delay
end

local function flag(letter, on)
  return on and letter or ''
end

-- describe is the last line of a reply. reply.go reads it.
function marker.describe()
  local m = node.marker
  local flags = flag('u', m.new) .. flag('n', marker.is_new(m)) .. flag('r', info.has_replicated())
    .. flag('k', m.kind == 'blank' and node.quarantined and info.has_kept_all(caller.quarantine))
    .. flag('s', node.settings_noted) .. flag('o', node.other_slots)
  return table.concat({
    node.time[1], node.time[2], digits(m.left), flags,
    m.id, m.kind, info.field('server', 'run_id'), m.replid, m.roster, m.size, m.admitted,
  }, ' ')
end

return marker
