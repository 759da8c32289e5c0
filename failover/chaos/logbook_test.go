package chaos

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
)

func leaseFor(d time.Duration) *locks.Lease {
	return locks.NewLease(0, time.Now().Add(d), func(context.Context) error { return nil })
}

// In each case the first holder's goroutine is starved: it does nothing from its
// grant until long after a second holder has come and gone.
func TestOnlyValidLeasesOverlap(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(first *locks.Lease)
		second    time.Duration // after so long
		want      int
	}{
		"still valid":                    {func(*locks.Lease) {}, ttl - 1, 1},
		"ran out":                        {func(*locks.Lease) {}, ttl, 0},
		"told of its loss":               {func(l *locks.Lease) { l.End() }, ttl / 2, 0},
		"renewed":                        {func(l *locks.Lease) { l.Renewed(lock.Config{}, time.Now().Add(3*ttl)) }, 2 * ttl, 1},
		"keeps no track, within the TTL": {func(l *locks.Lease) { l.Renewed(lock.Config{}, time.Time{}) }, ttl - 1, 1},
		"keeps no track, past the TTL":   {func(l *locks.Lease) { l.Renewed(lock.Config{}, time.Time{}) }, ttl, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLogbook(Result{})
			first := leaseFor(ttl)
			l.enter(&holding{Lease: first, lane: "first", expiry: time.Now().Add(ttl)})
			l.enter(&holding{Lease: leaseFor(0), lane: "arrives dead"})
			c.meanwhile(first)
			time.Sleep(c.second)
			l.enter(&holding{Lease: leaseFor(ttl), lane: "second"})
			assert.Equal(t, c.want, l.result.Violations, name)
		})
	}
}
