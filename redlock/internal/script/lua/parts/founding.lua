-- The steps that let a new fleet skip its quarantine. protocol/founding.go says why they are safe.

local marker, each = use('marker'), use('operations').each
local founding = {}

-- step answers each request from the node's whole marker.
local function step(run, answer)
  if turned_away(run) then
    return
  end
  each(run, function(_, arg) return answer(marker.read(), arg) end)
end

function founding.probe(run)
  if not turned_away(run) then
    use('settings').check()
    each(run, function() return YES end)
  end
end

-- Arguments: the roster, its marker ids, their number.
function founding.seal(run)
  step(run, function(m, arg)
    local roster, listed = ARGV[arg], find(ARGV[arg + 1], m.id, 1, true)
    if not (listed and (marker.is_new(m) or m.roster == roster)) then
      return NO
    end
    m.roster, m.size = roster, ARGV[arg + 2]
    marker.save(m)
    return YES
  end)
end

-- Arguments: the roster.
function founding.admit(run)
  step(run, function(m, arg)
    if m.roster ~= ARGV[arg] then
      return NO
    end
    m.admitted = '1'
    marker.judge(m)
    marker.save(m)
    return YES
  end)
end

return founding
