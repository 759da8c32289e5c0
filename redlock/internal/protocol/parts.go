package protocol

import (
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
)

// What the API needs to build DoAll, permits and List from plain locks.

// Peek is [Core.Inspect] that ends once a quorum has answered. What it sees is a hint.
func (c *Core) Peek(now Now, call *Call, key string) { c.inspect(now, call, key, tally.Delivery) }

// Survey is [Core.Inspect] for one name of many: it does not wait again for a node that is failing.
func (c *Core) Survey(now Now, call *Call, key string) {
	c.inspect(now, call, key, tally.Reachable)
}

// BeginHold is for a lease that was kept renewed while its caller waited for others. It
// counts as taken at its last renewal, and from there on has the caller's limits.
func (c *Core) BeginHold(now Now, s *Lease, noRenewal bool, maxHold time.Duration) {
	c.at(now)
	s.Start, s.NoRenewal, s.MaxHold = s.confirmed, noRenewal, maxHold
	if s.renew.IsSet() {
		c.planRenewal(s, s.renew.Due())
	}
}
