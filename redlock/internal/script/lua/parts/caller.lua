-- What a call says of its sender, besides what a free lock needs. encode.go writes it.

local delay, quarantine, nodes, strict, slots, asks_sentinels, vouches, run, replid, known =
  string.match(ARGV[2], '^(%d+) (%d+) (%d+) (%d) (%S*) (%d) (%d) (%S*) (%S*) (%S*)$')

return {
  rejoin_delay = delay + 0, -- µs
  quarantine = quarantine + 0, -- ms; 0 if the caller has turned it off
  nodes = nodes + 0, -- how many it lists
  strict = strict == '1',
  slots = slots, -- its hash slots, if this node is one of a Cluster
  asks_sentinels = asks_sentinels == '1',
  vouches = vouches == '1', -- false while it distrusts its own time of day
  confirmed_run = run,
  confirmed_replid = replid,
  known_id = known, -- the last marker that it saw here
}
